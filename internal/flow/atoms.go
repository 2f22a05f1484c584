package flow

import (
	"math/big"
	"slices"
	"strings"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/value"
)

// A part is a place in a function's input type. Atoms are numbered depth
// first, so those beneath a part are the range from first up to end.
type part struct {
	parent     *part
	word       string // what it adds to its parent's name: ".street", "[]", "#length"
	length     int    // of its whole name
	first, end int
	marker     *part   // its #length or #case atom, if it has one
	children   []*part // by field or case index; a list or option has one
}

// atoms numbers the atoms of a function's input.
type atoms struct {
	root *part
	all  []*part
}

func newAtoms(input *value.Type) *atoms {
	a := &atoms{}
	a.root = a.add(nil, "", input)
	return a
}

func (a *atoms) add(parent *part, word string, t *value.Type) *part {
	p := &part{parent: parent, word: word, length: len(word), first: len(a.all)}
	if parent != nil {
		p.length += parent.length
	}
	leaf := &value.Type{}
	switch {
	case t == nil: // a case without a payload has no atoms of its own
	case t.Kind == value.List:
		p.marker = a.add(p, "#length", leaf)
		p.children = []*part{a.add(p, "[]", t.Elem)}
	case t.Kind == value.Option:
		p.marker = a.add(p, "#case", leaf)
		p.children = []*part{a.add(p, ".some", t.Elem)}
	case t.Kind == value.Variant || t.Kind == value.Result:
		p.marker = a.add(p, "#case", leaf)
		fallthrough
	case t.Kind == value.Record || t.Kind == value.Tuple:
		for _, f := range t.Fields {
			p.children = append(p.children, a.add(p, "."+f.Name, f.Type))
		}
	default:
		a.all = append(a.all, p)
	}
	p.end = len(a.all)
	return p
}

func (p *part) name() string {
	var words []string
	for ; p != nil; p = p.parent {
		words = append(words, p.word)
	}
	slices.Reverse(words)
	return strings.TrimPrefix(strings.Join(words, ""), ".")
}

// A set has a bit for each of its members: atoms, or services.
type set struct{ big.Int }

func (s *set) add(i int)       { s.SetBit(&s.Int, i, 1) }
func (s *set) has(i int) bool  { return s.Bit(i) == 1 }
func (s *set) union(t *set)    { s.Or(&s.Int, &t.Int) }
func (s *set) restrict(t *set) { s.And(&s.Int, &t.Int) }

func (s *set) within(t *set) bool { return new(big.Int).AndNot(&s.Int, &t.Int).Sign() == 0 }

// addBeneath adds every atom beneath p.
func (s *set) addBeneath(p *part) {
	if p == nil {
		return
	}
	one := big.NewInt(1)
	run := new(big.Int).Lsh(one, uint(p.end-p.first))
	s.Or(&s.Int, run.Lsh(run.Sub(run, one), uint(p.first)))
}

// addAlong adds the #length and #case of each list and case that hops pass
// through from p, and returns the part they reach. An option's none has no
// value to read, and counts as reaching its some.
func (s *set) addAlong(p *part, hops []contract.Hop) *part {
	for _, hop := range hops {
		s.addBeneath(p.marker)
		p = p.children[hop.Index]
	}
	return p
}

// names returns the atoms in s, sorted.
func (a *atoms) names(s *set) []string {
	names := []string{}
	for i, atom := range a.all {
		if s.has(i) {
			names = append(names, atom.name())
		}
	}
	slices.Sort(names)
	return names
}

// fold returns the atoms in s in the order of the type, with each part that is
// wholly in s folded to its name.
func (a *atoms) fold(s *set) []string {
	before := make([]int, len(a.all)+1) // how many members precede each atom
	for i := range a.all {
		before[i+1] = before[i] + int(s.Bit(i))
	}
	var names []string
	var visit func(*part)
	visit = func(p *part) {
		switch {
		case p == nil || before[p.end] == before[p.first]:
		case p != a.root && before[p.end]-before[p.first] == p.end-p.first:
			names = append(names, p.name())
		default:
			visit(p.marker)
			for _, child := range p.children {
				visit(child)
			}
		}
	}
	visit(a.root)
	return names
}

// size returns how many bytes the names of the atoms in s take.
func (a *atoms) size(s *set) (n int) {
	for i, atom := range a.all {
		n += int(s.Bit(i)) * atom.length
	}
	return n
}
