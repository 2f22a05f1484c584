package wit

import (
	"fmt"
	"maps"
	"slices"

	"example.com/cordon/internal/value"
)

// Type returns the checked type that source spells, such as "list<address>". Its names are
// those of any interface or world of the package or, if there is none, of its dependencies.
func (a *API) Type(source string) (*value.Type, error) {
	p := parser{lexer: lexer{rest: source}}
	p.next()
	e := p.expr(0)
	if p.tok.kind != tokEnd {
		p.expected("the end of the type")
	}
	if p.err != nil {
		return nil, p.err
	}
	t, err := a.resolve(nil, e, 0)
	if err != nil {
		return nil, err
	}
	return t, value.Func{Result: t}.Check()
}

// anywhere resolves a name that is used outside every interface.
func (a *API) anywhere(e *expr, chain int) (*value.Type, error) {
	all := []*pkg{builtin}
	for _, name := range slices.Sorted(maps.Keys(a.packages)) {
		all = append(all, a.packages[name])
	}
	known := &scope{types: map[string]*definition{}}
	for _, packages := range [][]*pkg{{a.root}, all} {
		var found *value.Type
		var home string
		for _, p := range packages {
			for _, name := range slices.Sorted(maps.Keys(p.scopes)) {
				s := p.scopes[name]
				if maps.Copy(known.types, s.types); s.types[e.name] == nil {
					continue
				}
				t, err := a.named(s, e, chain)
				if err == nil {
					err = value.Func{Result: t}.Check() // which bounds the work of Equal
				}
				if err != nil {
					return nil, err
				}
				if found != nil && !found.Equal(t) {
					return nil, fmt.Errorf("the WIT has two types %q, in %q and in %q: rename one", e.name, home, name)
				}
				found, home = t, name
			}
		}
		if found != nil {
			return found, nil
		}
	}
	return nil, fmt.Errorf("the WIT has no type %.70q%s", e.name, typeHint(known, e.name))
}
