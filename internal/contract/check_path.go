package contract

import (
	"errors"
	"fmt"
	"strings"

	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

// item names the current element in a step with each.
const item = "item"

func (s *scope) operand(arg Arg, what string, want *value.Type, each *Path) (Operand, error) {
	if (arg.Path == "") == (arg.Const == "") {
		return Operand{}, fmt.Errorf("%s must be either a path or a constant", what)
	}
	if arg.Path != "" {
		p, err := s.typed(arg.Path, each, what, want)
		return Operand{Path: p}, err
	}
	if len(arg.Const) > MaxConst {
		return Operand{}, fmt.Errorf("%s is larger than the limit of %s for a constant", what, text.Size(MaxConst))
	}
	v, err := constant(want, arg.Const)
	if err != nil {
		return Operand{}, fmt.Errorf("%s: %w", what, err)
	}
	return Operand{Const: v}, nil
}

// typed resolves a path whose value is given to what, which must be a want.
func (s *scope) typed(source string, each *Path, what string, want *value.Type) (*Path, error) {
	p, err := s.path(source, each)
	switch {
	case err != nil:
		return nil, err
	case p.Type == nil:
		return nil, fmt.Errorf("%s has no value to pass on; it can only be a condition, in when", source)
	case p.Type.Equal(want):
		return p, nil
	}
	hint := ""
	if want.Kind == value.Option && p.Type.Equal(want.Elem) {
		hint = fmt.Sprintf(" (did you mean %q?)", NormalPath(source+"?"))
	} else if p.Type.Kind == value.Option && !p.Optional && p.Type.Elem.Equal(want) {
		hint = fmt.Sprintf(" (did you mean %q?)", source+".some")
	}
	return nil, fmt.Errorf("%s must be %.300s, but %s is %.300s%s", what, want, source, p.Type, hint)
}

func (s *scope) when(source string) (*Path, error) {
	p, err := s.plain(source)
	switch {
	case err != nil:
		return nil, err
	case p.Optional || p.Count(Every) > 0:
		return nil, fmt.Errorf("when cannot use ? or []: %s would always have a value", source)
	case p.IsBool() || p.Root == FromStep || p.Count(Case) > 0:
		return p, nil
	}
	return nil, fmt.Errorf("when needs a bool, a case (such as .some) or a step, but %s is %.200s", source, p.Type)
}

func (s *scope) each(source string) (*Path, error) {
	if s.nodes[item] != nil || s.index(s.fn.Input, item) >= 0 {
		return nil, errors.New(`each names its element "item", and so does a parameter or step; rename that`)
	}
	p, err := s.plain(source)
	if err == nil && (p.Type == nil || p.Type.Kind != value.List) {
		return nil, fmt.Errorf("each needs a list, but %s is %.200s", source, p.Type)
	}
	return p, err
}

// path resolves source. each is the step's each, where item is in scope.
func (s *scope) path(source string, each *Path) (*Path, error) {
	p, words, err := splitPath(source)
	if err != nil {
		return nil, err
	}
	t, walked := s.fn.Input, ""
	switch root := words[0]; {
	case root == item && each != nil:
		p.Root, t, walked, words = FromItem, each.Type.Elem, root, words[1:]
	case s.nodes[root] != nil:
		p.Root, p.Step, t, walked, words = FromStep, s.nodes[root], s.nodes[root].Type, root, words[1:]
	case s.index(t, root) >= 0:
		p.Root = FromInput
	case root == item:
		return nil, errors.New(`"item" is only for the args of a step that has each`)
	default:
		return nil, fmt.Errorf("there is no parameter or step %q%s", root, text.Suggest(root, append(t.Names(), sortedKeys(s.nodes)...)))
	}
	for _, word := range words {
		hop, next, err := s.hop(t, word)
		if err != nil {
			return nil, fmt.Errorf("%s %w", strings.TrimSuffix(walked, every), err)
		}
		p.Hops, t = append(p.Hops, hop), next
		if word != every && walked != "" {
			walked += "."
		}
		walked += word
	}
	if p.Leaf = t; !p.View.Whole() {
		if t, err = s.view(p, each, walked, t); err != nil {
			return nil, err
		}
	}
	if t == nil && (p.Optional || p.Count(Every) > 0) {
		return nil, fmt.Errorf("%s has no value to read with ? or []", walked)
	}
	for i := len(p.Hops) - 1; i >= 0; i-- {
		if p.Hops[i].Op == Every {
			t = &value.Type{Kind: value.List, Elem: t}
			p.Hops[i].Yields = t
		}
	}
	if p.Optional {
		t = &value.Type{Kind: value.Option, Elem: t}
	}
	p.Type = t
	return p, nil
}

// hop takes one word of a path from a value of type t, and returns the type it reaches.
func (s *scope) hop(t *value.Type, word string) (Hop, *value.Type, error) {
	hop := Hop{Op: Case, Name: word, On: t}
	switch {
	case t == nil:
		return hop, nil, fmt.Errorf("has no value, so it has no %q", word)
	case t.Kind == value.List && word == every:
		hop.Op = Every
		return hop, t.Elem, nil
	case t.Kind == value.List:
		return hop, nil, fmt.Errorf("is a list: write [].%s for that part of every element", word)
	case t.Kind == value.Option && word == "some":
		return hop, t.Elem, nil
	case t.Kind == value.Option && word == "none":
		return hop, nil, nil
	case t.Kind == value.Option:
		return hop, nil, fmt.Errorf("is an option: go through .some before %q", word)
	case word == every:
		return hop, nil, fmt.Errorf("is a %s, not a list", t.Kind)
	}
	noun := "case"
	switch t.Kind {
	case value.Record, value.Tuple:
		hop.Op, noun = Field, "field"
	case value.Variant, value.Result:
	default:
		return hop, nil, fmt.Errorf("is a leaf (%s), so it has no %q", t.Kind, word)
	}
	if hop.Index = s.index(t, word); hop.Index < 0 {
		return hop, nil, fmt.Errorf("has no %s %q%s", noun, word, text.Suggest(word, t.Names()))
	}
	return hop, t.Fields[hop.Index].Type, nil
}

// index is t.Index, in constant time however wide t is.
func (s *scope) index(t *value.Type, name string) int {
	if s.indexes[t] == nil {
		s.indexes[t] = t.Indexes()
	}
	if i, ok := s.indexes[t][name]; ok {
		return i
	}
	return -1
}
