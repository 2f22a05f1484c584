package flow

import (
	"math/big"
	"math/bits"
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
	reads      *set    // of a view: the atoms that it is computed from
}

// atoms numbers the atoms of a function's labels: those of its input, then
// its views, and after all of these the stored atoms of the contract.
type atoms struct {
	root     *part
	all      []*part
	views    []*part  // the last of all
	covering covering // among all
	function string
	stored   *stored
	puts     map[int]int // for each of all that a put stores, its number in stored
}

func newAtoms(fn *contract.Func, shared *stored) *atoms {
	a := &atoms{function: fn.Name, stored: shared}
	a.root = a.add(nil, "", fn.Input)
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

// each yields the members in order.
func (s *set) each(yield func(int) bool) {
	for i, word := range s.Bits() {
		for ; word != 0; word &= word - 1 {
			if !yield(i*bits.UintSize + bits.TrailingZeros(uint(word))) {
				return
			}
		}
	}
}

// without returns the members of s that are not in t.
func (s *set) without(t *set) *set {
	rest := &set{}
	rest.AndNot(&s.Int, &t.Int)
	return rest
}

// shifted returns s with n added to each member. Those that fall below 0 are dropped.
func (s *set) shifted(n int) *set {
	moved := &set{}
	moved.Lsh(&s.Int, uint(max(n, 0))).Rsh(&moved.Int, uint(max(-n, 0)))
	return moved
}

func (s *set) within(t *set) bool { return s.without(t).Sign() == 0 }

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

// storedIn returns the stored atoms in s, as the contract numbers them.
func (a *atoms) storedIn(s *set) *set { return s.shifted(-len(a.all)) }

// from returns those of some stored atoms that come from this function, as it numbers its own.
func (a *atoms) from(stored *set) *set {
	own := &set{}
	for i, number := range a.puts {
		if stored.has(number) {
			own.add(i)
		}
	}
	return own
}

// relate works out which atoms cover which, once every view is numbered.
func (a *atoms) relate() {
	if len(a.views) == 0 {
		return
	}
	names := make([]string, len(a.all))
	for i, atom := range a.all {
		names[i] = atom.name()
	}
	a.covering = newCovering(names)
}

// closure returns s with all that it covers. What this function has
// stored in any call so far includes what it has in this one.
func (a *atoms) closure(s *set) *set {
	stored := a.storedIn(s)
	closed := a.from(stored)
	closed.union(s)
	closed.union(a.covering.covered(closed))
	closed.union(a.stored.covering.covered(stored).shifted(len(a.all)))
	return closed
}

// names returns the atoms in s that no others there cover, sorted.
func (a *atoms) names(s *set) []string {
	names := a.stored.names(a.storedIn(s))
	s = a.covering.reduce(s)
	for i, atom := range a.all {
		if s.has(i) {
			names = append(names, atom.name())
		}
	}
	slices.Sort(names)
	return names
}

// fold returns the same in the order of the type, with each part that is wholly
// in s folded to its name. Views follow, and then stored atoms.
func (a *atoms) fold(s *set) []string {
	stored := a.stored.fold(a.storedIn(s))
	s = a.covering.reduce(s)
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
	for _, view := range a.views {
		visit(view)
	}
	return append(names, stored...)
}

// size returns how many bytes the names of the atoms in s take.
func (a *atoms) size(s *set) (n int) {
	for i, atom := range a.all {
		n += int(s.Bit(i)) * atom.length
	}
	return n + a.stored.size(a.storedIn(s))
}
