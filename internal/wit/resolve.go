package wit

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

// builtin is the package cordon:fs. A copy in deps/, kept for other tools, is ignored.
var builtin = &pkg{name: "cordon:fs", scopes: map[string]*scope{
	"types": {name: "types", types: map[string]*definition{
		"file": {expr: &expr{form: string(value.File)}},
		"dir":  {expr: &expr{form: string(value.Dir)}},
	}},
}}

// remedies has the forms of type that a signature cannot use.
var remedies = map[string]string{
	"resource":      "use a record",
	"own":           "pass the data itself",
	"borrow":        "pass the data itself",
	"stream":        "use a list",
	"future":        "use the type that it yields",
	"error-context": "use a string",
	"map":           "use list<tuple<K, V>>",
	fixedList:       "use list<T> or a tuple",
}

// Func returns the checked type of the function of that name, in any interface
// or world of the package or, if there is none, of its dependencies. The
// types that it returns share parts, and must not be changed.
func (a *API) Func(name string) (value.Func, error) {
	found := a.own[name]
	if len(found) == 0 {
		found = a.foreign[name]
	}
	if len(found) == 0 {
		return value.Func{}, fmt.Errorf("the WIT has no function %.70q%s", name, suggest(name, a.own))
	}
	f := found[0]
	if len(found) > 1 {
		return value.Func{}, fmt.Errorf("the WIT has two functions %q, in %q at %s and in %q at %s: rename one",
			name, f.scope.name, f.pos, found[1].scope.name, found[1].pos)
	}
	if sig, ok := a.signatures[f]; ok {
		return sig, nil
	}
	params, err := a.fields(f.scope, f.params, 0)
	if err != nil {
		return value.Func{}, err
	}
	result, err := a.resolve(f.scope, f.result, 0)
	if err != nil {
		return value.Func{}, err
	}
	// Each definition was resolved once, however often it is used. Check is
	// what writes the uses out, and it stops at its limits.
	sig := value.Func{Params: params, Result: result}
	if err := sig.Check(); err != nil {
		return value.Func{}, f.pos.errorf("%w", err)
	}
	a.signatures[f] = sig
	return sig, nil
}

// resolve returns the type that e means in s. Chain counts the names followed to reach e.
func (a *API) resolve(s *scope, e *expr, chain int) (*value.Type, error) {
	if e == nil {
		return nil, nil
	}
	if e.form == "" {
		return a.named(s, e, chain+1)
	}
	if remedy, ok := remedies[e.form]; ok {
		return nil, e.pos.errorf("%s is not a value type that a signature can use: %s", e.form, remedy)
	}
	fields, err := a.fields(s, e.parts, chain)
	if err != nil {
		return nil, err
	}
	t := &value.Type{Kind: value.Kind(e.form)}
	switch t.Kind {
	case value.List, value.Option:
		t.Elem = fields[0].Type
	case value.Result:
		t.Fields = []value.Field{{Name: "ok"}, {Name: "err"}}
		for i, f := range fields {
			t.Fields[i].Type = f.Type
		}
	default:
		t.Fields = fields
	}
	return t, nil
}

// fields resolves parts, and names by its position each that has no name.
func (a *API) fields(s *scope, parts []part, chain int) ([]value.Field, error) {
	var fields []value.Field
	seen := map[string]bool{}
	for i, p := range parts {
		if p.name == "" {
			p.name = strconv.Itoa(i)
		}
		if seen[p.name] {
			return nil, p.pos.errorf("the name %q is repeated", p.name)
		}
		seen[p.name] = true
		t, err := a.resolve(s, p.expr, chain)
		if err != nil {
			return nil, err
		}
		fields = append(fields, value.Field{Name: p.name, Type: t})
	}
	return fields, nil
}

func (a *API) named(s *scope, e *expr, chain int) (*value.Type, error) {
	if s == nil {
		return a.anywhere(e, chain)
	}
	d := s.types[e.name]
	if d == nil {
		return nil, e.pos.errorf("%q has no type %q%s", s.name, e.name, typeHint(s, e.name))
	}
	switch t, started := a.resolved[d]; {
	case t != nil:
		return t, nil
	case started:
		return nil, e.pos.errorf("type %q contains itself, which WIT does not allow", e.name)
	case chain > maxChain:
		return nil, e.pos.errorf("type %q is at the end of a chain of more than %d names", e.name, maxChain)
	}
	if d.from != nil {
		var err error
		if s, err = a.findInterface(s.section, *d.from); err != nil {
			return nil, err
		}
	}
	a.resolved[d] = nil
	t, err := a.resolve(s, d.expr, chain)
	if err != nil {
		delete(a.resolved, d)
		return nil, err
	}
	a.resolved[d] = t
	return t, nil
}

func (a *API) findInterface(from *section, r ref) (*scope, error) {
	if target, ok := from.uses[r.name]; ok && r.pkg == "" {
		r = target
	}
	p := from.pkg
	if name, _, _ := strings.Cut(r.pkg, "@"); name == builtin.name {
		p = builtin
	} else if r.pkg != "" {
		if p = a.packages[r.pkg]; p == nil {
			return nil, r.pos.errorf("package %.200s is missing%s: set wit to a folder, and put the package in its deps/", r.pkg, a.packageHint(name))
		}
	}
	s := p.scopes[r.name]
	if s == nil {
		return nil, r.pos.errorf("there is no interface %.200q%s", r.name, suggest(r.name, p.scopes))
	}
	if s.world {
		return nil, r.pos.errorf("%q is a world: only an interface's types can be used", r.name)
	}
	return s, nil
}

func (a *API) packageHint(unversioned string) string {
	names := append(slices.Sorted(maps.Keys(a.packages)), builtin.name)
	for _, name := range names {
		if base, _, _ := strings.Cut(name, "@"); base == unversioned {
			return fmt.Sprintf(" (did you mean %q?)", name)
		}
	}
	return text.Suggest(unversioned, names)
}

// foreignSpellings are what other languages, and early WIT, call its types.
var foreignSpellings = map[string]string{
	"i8": "s8", "i16": "s16", "i32": "s32", "i64": "s64", "int": "s64", "float": "f64",
	"float32": "f32", "float64": "f64", "str": "string", "boolean": "bool", "bytes": "list<u8>",
}

func typeHint(s *scope, name string) string {
	if spelling, ok := foreignSpellings[name]; ok {
		return fmt.Sprintf(" (did you mean %q?)", spelling)
	}
	if builtin.scopes["types"].types[name] != nil && s.section != nil {
		return fmt.Sprintf(": add `use cordon:fs/types.{%s};`", name)
	}
	return text.Suggest(name, append(slices.Sorted(maps.Keys(s.types)), slices.Sorted(maps.Keys(primitives))...))
}

func suggest[V any](typed string, known map[string]V) string {
	return text.Suggest(typed, slices.Sorted(maps.Keys(known)))
}
