package flow

import (
	"fmt"
	"slices"

	"example.com/cordon/internal/contract"
)

// MaxStored is the most atoms that a contract's functions may put in stores.
const MaxStored = 10_000

// A Store is what follows for one store, from every function of its contract.
type Store struct {
	*contract.NamedStore
	Account Account
	Folded  []string // Account.Label, folded as in an Exposure

	label *set // of stored atoms
	heard *set // the services whose responses can reach it
	fed   *set // the stores whose content reaches one of its puts
}

// store returns the index of s in a.Stores.
func (a *Analysis) store(s *contract.NamedStore) int {
	return slices.IndexFunc(a.Stores, func(t *Store) bool { return t.NamedStore == s })
}

// fillStores gives each store all that reaches any put to it, through any number of calls.
func (a *Analysis) fillStores(shared *stored) error {
	for _, f := range a.Functions {
		puts := map[*Store]*set{} // of f's own atoms
		all := &set{}
		for _, step := range f.Order {
			if step.Task.Kind != contract.Put {
				continue
			}
			store := a.Stores[a.store(step.Store)]
			if puts[store] == nil {
				puts[store] = &set{}
			}
			puts[store].union(step.label)
			all.union(step.label)
			store.heard.union(step.heard)
			store.fed.union(step.stores)
		}
		if len(puts) == 0 {
			continue
		}
		first := len(shared.all)
		if shared.add(f.atoms, all); len(shared.all) > MaxStored {
			return fmt.Errorf("function %q: the contract puts more than the limit of %d atoms in stores", f.Name, MaxStored)
		}
		for store, own := range puts {
			store.label.add(first) // #called
			for i := range own.each {
				store.label.add(f.atoms.puts[i])
			}
		}
	}
	// Warshall's closure: after each round, every store has what comes by way of the stores so far.
	for i, via := range a.Stores {
		for _, store := range a.Stores {
			if store.fed.has(i) {
				store.label.union(via.label)
				store.heard.union(via.heard)
				store.fed.union(via.fed)
			}
		}
	}
	return nil
}

// name writes the store's sets out.
func (s *Store) name(shared *stored, urls []string) {
	s.Account = Account{s.Key, s.Value, shared.names(s.label), pick(urls, s.heard)}
	slices.Sort(s.Account.Label)
	s.Folded = shared.fold(s.label)
}

// stored numbers the stored atoms of a contract: for each function that puts, its #called and then what it puts.
type stored struct {
	all      []storedAtom
	written  []string // the names of all
	covering covering
}

// A storedAtom is an atom of some function, in any of its calls.
type storedAtom struct {
	by  *atoms
	own int // its number there, or called
}

const called = -1

func (s *stored) add(by *atoms, own *set) {
	s.all = append(s.all, storedAtom{by, called})
	by.puts = map[int]int{}
	for i := range own.each {
		by.puts[i], s.all = len(s.all), append(s.all, storedAtom{by, i})
	}
}

// relate names the atoms, and works out which cover which.
func (s *stored) relate() {
	for _, atom := range s.all {
		name := Called
		if atom.own != called {
			name = atom.by.all[atom.own].name()
		}
		s.written = append(s.written, Atom{StoredBy: atom.by.function, Field: name}.String())
	}
	s.covering = newCovering(s.written)
}

func (s *stored) names(some *set) []string { return pick(s.written, s.covering.reduce(some)) }

func (s *stored) fold(some *set) (names []string) {
	for i := range some.each {
		atom := s.all[i]
		if atom.own != called { // no set has an atom of a function without its #called
			continue
		}
		for _, name := range atom.by.fold(atom.by.from(some)) {
			names = append(names, Atom{StoredBy: atom.by.function, Field: name}.String())
		}
		names = append(names, s.written[i])
	}
	return names
}

// size returns about how many bytes the names of some stored atoms take.
func (s *stored) size(some *set) (n int) {
	for i := range some.each {
		atom, length := s.all[i], len(Called)
		if atom.own != called {
			length = atom.by.all[atom.own].length
		}
		n += len("stored::") + len(atom.by.function) + length
	}
	return n
}
