package explain

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/view"
)

// Later returns what services can get of f's input through a store, when other functions
// call them. A service that f's own exposure accounts for is left out.
func Later(a *flow.Analysis, f *flow.Function) (later []flow.Exposure) {
	if len(f.Accounts) == 0 {
		return nil
	}
	prefix := flow.Atom{StoredBy: f.Name}.String()
	fromF := func(names []string) []string {
		return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !strings.HasPrefix(name, prefix) })
	}
	byURL := map[string]flow.Exposure{}
	for _, g := range a.Functions {
		for _, e := range g.Exposures {
			if i, _ := slices.BinarySearch(e.Atoms, prefix); i < len(e.Atoms) && strings.HasPrefix(e.Atoms[i], prefix) {
				sum := byURL[e.URL]
				byURL[e.URL] = flow.Exposure{Endpoint: e.Endpoint, Atoms: distinct(sum.Atoms, fromF(e.Atoms)), Folded: distinct(sum.Folded, fromF(e.Folded))}
			}
		}
	}
	for _, e := range f.Exposures {
		if len(without(byURL[e.URL].Atoms, e.Atoms)) == 0 {
			delete(byURL, e.URL)
		}
	}
	for _, url := range slices.Sorted(maps.Keys(byURL)) {
		later = append(later, byURL[url])
	}
	return later
}

func distinct(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

// Shown returns the fields of f's input that e has anything of: true for all of one, and false for less.
func Shown(f *flow.Function, e flow.Exposure) map[string]bool {
	whole := map[string]bool{}
	for _, name := range e.Atoms {
		atom := flow.ParseAtom(name)
		if atom.Field == flow.Called || atom.StoredBy != "" && atom.StoredBy != f.Name {
			continue
		}
		for _, field := range append(atom.View.Paths(), atom.Field) {
			whole[field] = whole[field] || atom.View.Whole()
		}
	}
	return whole
}

// A Total is what one service can get from all of a contract's functions.
type Total struct {
	URL   string
	Atoms []string // sorted
	Parts []string // the same in words, folded, each with the functions that send it
}

// Totals returns the Total of each service, sorted by URL.
func Totals(a *flow.Analysis) (totals []Total) {
	atoms, senders := map[string][]string{}, map[string]map[string][]string{}
	for _, f := range a.Functions {
		for _, e := range f.Exposures {
			if atoms[e.URL] = append(atoms[e.URL], e.Atoms...); senders[e.URL] == nil {
				senders[e.URL] = map[string][]string{}
			}
			for _, part := range e.Folded {
				senders[e.URL][part] = append(senders[e.URL][part], f.Name)
			}
		}
	}
	for _, url := range slices.Sorted(maps.Keys(senders)) {
		total := Total{URL: url, Atoms: append([]string{}, distinct(atoms[url])...)}
		for _, part := range slices.Sorted(maps.Keys(senders[url])) {
			total.Parts = append(total.Parts, Part(part)+" [sent by "+text.List(senders[url][part])+"]")
		}
		totals = append(totals, total)
	}
	return totals
}

// Cautions says what the views that services get give away, beyond what their names suggest.
func Cautions(totals []Total) (cautions []string) {
	views, kinds := map[string]map[view.View]bool{}, map[view.Kind]bool{}
	pseudonym := view.View{Kind: view.Pseudonym}
	var both []string
	for _, total := range totals {
		own := map[flow.Atom]bool{}
		for _, name := range total.Atoms {
			atom := flow.ParseAtom(name)
			if views[atom.Field] == nil {
				views[atom.Field] = map[view.View]bool{}
			}
			views[atom.Field][atom.View], kinds[atom.View.Kind], own[flow.Atom{Field: atom.Field, View: atom.View}] = true, true, true
		}
		for atom := range own {
			if atom.View == pseudonym && own[flow.Atom{Field: atom.Field}] {
				both = append(both, fmt.Sprintf("%s gets both %s and its pseudonym.", total.URL, atom.Field))
			}
		}
	}
	if kinds[view.Pseudonym] {
		cautions = append(cautions, "Equal values have equal pseudonyms, in every field and call. A service that gets a value and its pseudonym can recognise that value in every field.")
		cautions = append(cautions, distinct(both)...)
	}
	if kinds[view.Redact] {
		cautions = append(cautions, "Redaction catches only what matches: a misspelt name, or a fact in other words, stays. Its tags show where the words stood, so a service that knows the text learns them.")
	}
	for _, field := range slices.Sorted(maps.Keys(views)) {
		var several []string
		for v := range views[field] {
			if !v.Whole() {
				several = append(several, v.String())
			} else if views[field][pseudonym] { // any other view adds nothing to the whole
				several = append(several, "all of it")
			}
		}
		if slices.Sort(several); len(several) > 1 {
			cautions = append(cautions, fmt.Sprintf("Services that collude can put together their views of %s: %s.", field, text.List(several)))
		}
	}
	return cautions
}
