package flow

import (
	"slices"
	"strings"

	"example.com/cordon/internal/view"
)

// Called is the Field of the stored atom that says whether and when a function was called.
const Called = "#called"

// An Atom is the name of an atom or of a folded part, taken apart: [stored:FUNCTION:]FIELD[|VIEW].
type Atom struct {
	StoredBy string // the function in any of whose calls so far; empty for this call's input
	Field    string // "order.items[].sku", "tip#case" or Called
	View     view.View
}

// ParseAtom takes a name apart. A view that this release does not know stays in the Field, where nothing else covers it.
func ParseAtom(name string) Atom {
	a := Atom{Field: name}
	if rest, ok := strings.CutPrefix(name, "stored:"); ok {
		a.StoredBy, a.Field, _ = strings.Cut(rest, ":")
	}
	field, rest, _ := strings.Cut(a.Field, "|")
	if v, err := view.Parse(rest); err == nil {
		a.Field, a.View = field, v
	}
	return a
}

// String returns the atom's name.
func (a Atom) String() string {
	name := a.Field
	if a.StoredBy != "" {
		name = "stored:" + a.StoredBy + ":" + name
	}
	if !a.View.Whole() {
		name += "|" + a.View.String()
	}
	return name
}

// Uncovered returns those of the atoms in want that cannot be worked out from those in have.
// Neither list may be folded. A stored atom and one of this call never cover each other.
func Uncovered(have, want []string) []string {
	names := sortedSet(have, want)
	known := members(names, have)
	known.union(newCovering(names).covered(known))
	return pick(names, members(names, want).without(known))
}

// Union returns the atoms of all the lists, sorted, without those that others cover.
func Union(lists ...[]string) []string {
	names := sortedSet(lists...)
	return pick(names, newCovering(names).reduce(members(names, names)))
}

func sortedSet(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

// members numbers some of the sorted names by their place.
func members(names, some []string) *set {
	s := &set{}
	for _, name := range some {
		i, _ := slices.BinarySearch(names, name)
		s.add(i)
	}
	return s
}

// pick returns the names whose places are in s.
func pick(names []string, s *set) []string {
	picked := []string{}
	for i := range s.each {
		picked = append(picked, names[i])
	}
	return picked
}

// A covering has, for each view among some numbered atoms, every way in which others of them cover it.
type covering []way

// A way says that atom can be worked out from all of from together.
type way struct {
	atom int
	from []int
}

func newCovering(names []string) (c covering) {
	atoms, byField := make([]Atom, len(names)), map[Atom][]int{}
	for i, name := range names {
		atoms[i] = ParseAtom(name)
		field := Atom{StoredBy: atoms[i].StoredBy, Field: atoms[i].Field}
		byField[field] = append(byField[field], i)
	}
	for i, a := range atoms {
		for _, j := range byField[Atom{StoredBy: a.StoredBy, Field: a.Field}] {
			if j != i && atoms[j].View.Covers(a.View) {
				c = append(c, way{i, []int{j}})
			}
		}
		paths := a.View.Paths()
		var whole []int
		for _, field := range append(paths, a.Field) {
			for _, j := range byField[Atom{StoredBy: a.StoredBy, Field: field}] {
				if atoms[j].View.Whole() {
					whole = append(whole, j)
				}
			}
		}
		if paths != nil && len(whole) == len(paths)+1 { // a redact, from its field and all its paths
			c = append(c, way{i, whole})
		}
	}
	return c
}

// covered returns the atoms that others in s cover.
func (c covering) covered(s *set) *set {
	covered := &set{}
	for _, w := range c {
		if !slices.ContainsFunc(w.from, func(i int) bool { return !s.has(i) }) {
			covered.add(w.atom)
		}
	}
	return covered
}

// reduce returns the least part of s that covers it.
func (c covering) reduce(s *set) *set { return s.without(c.covered(s)) }
