package engine

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"example.com/cordon/internal/contract"
	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/value"
	"example.com/cordon/internal/value/valuetest"
)

// A generator makes random functions and inputs. It has its own idea of paths
// and atoms, so that it can catch a mistake in those of contract and flow.
type generator struct{ *rand.Rand }

func newGenerator(seed uint64) generator { return generator{rand.New(rand.NewPCG(seed, 0))} }

func (g generator) value(t *value.Type) value.Value { return valuetest.Value(t).Example(g.Int()) }

func (g generator) typ(depth int) *value.Type { return valuetest.Type(depth).Example(g.Int()) }

// walk extends a path at random. cases reports whether it went through one.
func (g generator) walk(from ct.Arg, lists bool) (to ct.Arg, cases bool) {
	t := from.Type
	if t == nil || g.IntN(5) == 0 {
		return from, false
	}
	switch t.Kind {
	case value.List:
		if lists {
			if to, cases = g.walk(arg(from.Path+"[]", t.Elem), true); to.Type != nil {
				return arg(to.Path, ct.List(to.Type)), cases
			}
		}
	case value.Option:
		to, _ = g.walk(arg(from.Path+".some", t.Elem), lists)
		return to, true
	case value.Record, value.Tuple, value.Variant, value.Result:
		f := t.Fields[g.IntN(len(t.Fields))]
		to, cases = g.walk(arg(from.Path+"."+f.Name, f.Type), lists)
		return to, cases || t.Kind == value.Variant || t.Kind == value.Result
	}
	return from, false
}

func (g generator) function() contract.Spec {
	input := &value.Type{Kind: value.Record}
	var roots []ct.Arg
	for i, t := range []*value.Type{g.typ(3), g.typ(2), ct.List(g.typ(2)), ct.Bool} {
		name := fmt.Sprint("p", i)
		input.Fields, roots = append(input.Fields, value.Field{Name: name, Type: t}), append(roots, arg(name, t))
	}
	pick := func(roots []ct.Arg) ct.Arg { return roots[g.IntN(len(roots))] }
	var steps []ct.Step
	for _, n := range g.Perm(2 + g.IntN(4)) {
		s := ct.Step{Name: fmt.Sprint("s", n), Result: g.typ(1), Services: []string{"", "a", "b", "c", "a b"}[g.IntN(5)]}
		if when, cases := g.walk(pick(roots), false); g.IntN(2) == 0 && (cases || when.Path[0] == 's' || when.Type.Kind == value.Bool) {
			s.When = when.Path
		}
		sources, result := roots, s.Result
		if each, _ := g.walk(pick(roots), true); each.Type != nil && each.Type.Kind == value.List && g.IntN(3) > 0 {
			s.Each, result = each.Path, ct.List(result)
			sources = append(slices.Repeat([]ct.Arg{arg("item", each.Type.Elem)}, len(roots)), roots...)
		}
		for range g.IntN(3) {
			a, _ := g.walk(pick(sources), true)
			if a.Type == nil {
				continue
			}
			if g.IntN(3) == 0 {
				a = arg(a.Path+"?", ct.Option(a.Type))
			}
			s.Args = append(s.Args, a)
		}
		steps, roots = append(steps, s), append(roots, arg(s.Name, result))
	}
	return ct.Spec(input, ct.Arg{}, steps...)
}

// vary returns a value that agrees with v on the kept atoms, and is otherwise random.
func (g generator) vary(t *value.Type, v value.Value, at string, keep map[string]bool) value.Value {
	kept := func(suffix string) bool { return keep[strings.TrimPrefix(at, ".")+suffix] }
	var parts []value.Value
	switch {
	case t.Kind == value.Record || t.Kind == value.Tuple:
		for i, member := range v.Members(t) {
			parts = append(parts, g.vary(t.Fields[i].Type, member, at+"."+t.Fields[i].Name, keep))
		}
		if t.Kind == value.Record {
			return value.NewRecord(t.Fields, parts)
		}
		tuple, _ := value.NewList(ct.List(t), slices.Values(parts))
		return tuple
	case kept("#length"):
		for element := range v.Elements(t) {
			parts = append(parts, g.vary(t.Elem, element, at+"[]", keep))
		}
		list, _ := value.NewList(t, slices.Values(parts))
		return list
	case kept("#case"):
		name, payload := v.Case(t)
		if t.Kind == value.Option && name == "some" {
			return value.Some(t, g.vary(t.Elem, payload, at+".some", keep))
		}
		if i := t.Index(name); i >= 0 && t.Fields[i].Type != nil {
			return value.NewRecord(t.Fields[i:i+1], []value.Value{g.vary(t.Fields[i].Type, payload, at+"."+name, keep)})
		}
		return v
	case kept(""):
		return v
	default:
		return g.value(t)
	}
}
