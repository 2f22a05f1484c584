package explain

import (
	"cmp"
	"strings"

	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

// A Field is one atom of a function's input.
type Field struct {
	Atom string
	Type string // of a leaf; a #case has its cases
}

// Fields returns every atom of f's input, in the order of its type.
func Fields(f *flow.Function) (fields []Field) {
	var walk func(string, *value.Type)
	walk = func(name string, t *value.Type) {
		switch {
		case t == nil:
		case t.Kind == value.List:
			fields = append(fields, Field{name + "#length", "a length"})
			walk(name+"[]", t.Elem)
		case t.Kind == value.Option:
			fields = append(fields, Field{name + "#case", "none or some"})
			walk(name+".some", t.Elem)
		case t.Kind == value.Variant || t.Kind == value.Result:
			fields = append(fields, Field{name + "#case", strings.Join(t.Names(), " or ")})
			fallthrough
		case t.Kind == value.Record || t.Kind == value.Tuple:
			for _, field := range t.Fields {
				walk(name+"."+field.Name, field.Type)
			}
		default:
			fields = append(fields, Field{name, t.String()})
		}
	}
	for _, param := range f.Type.Params {
		walk(param.Name, param.Type)
	}
	return fields
}

// beneath reports whether atom is the part of this name, or lies within it.
func beneath(atom, part string) bool {
	rest, ok := strings.CutPrefix(atom, part)
	return ok && (rest == "" || strings.ContainsAny(rest[:1], ".[#"))
}

// words lists atoms in a sentence.
func words(atoms []string) string { return cmp.Or(text.List(Parts(atoms)), "none of the input") }

// Parts names each of some atoms in words.
func Parts(atoms []string) []string {
	words := make([]string, len(atoms))
	for i, atom := range atoms {
		words[i] = Part(atom)
	}
	return words
}
