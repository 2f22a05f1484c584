// Package flow derives, from a checked contract alone, what each service can
// learn of the input, the order of the steps, which of them are padded, and
// the shape digest. It does no I/O.
package flow

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/text"
)

// MaxReport is the most text that a contract's atoms, exposures and relays may
// come to. A few wide types and many services could otherwise make gigabytes.
const MaxReport = 64 << 20

// An Analysis is what follows from a contract. Nothing in it may be changed.
type Analysis struct {
	Contract  *contract.Contract
	Shape     digest.Digest
	Functions []*Function // sorted by name
	Stores    []*Store    // sorted by name
}

// A Function is what follows from one function.
type Function struct {
	*contract.Func
	Shape     digest.Digest
	Order     []Step      // the steps, as they run
	Exposures []Exposure  // sorted by URL
	Relays    [][2]string // from URL and to URL, sorted; through a store, the first may be another function's
	Private   []string    // the parts of the input that reach no service, in any view or through any store; folded
	Accounts  []*Store    // of the stores that it uses, sorted by name

	// In a parallel function, the first InLanes steps are those that are outward or
	// feed one that is. They are in Lanes lanes, and Contended is whether two can run at once.
	InLanes, Lanes int
	Contended      bool

	atoms *atoms
}

// An Exposure is what one service can learn of the input.
type Exposure struct {
	contract.Endpoint
	Atoms  []string // sorted, without the views that others of them cover
	Folded []string // the same, with each whole part folded to its name

	set   *set
	knows *set // set, with all that it covers
}

// A Step is a step in its place in the order.
type Step struct {
	*contract.Node
	// Padded is whether a later step may call a service that is not exposed to
	// this step's whole label, or puts to a store whose label does not cover it. PaddedInLoop is the same when another call follows.
	Padded, PaddedInLoop bool

	Lane int // from 0, if it is in one

	label  *set
	knows  *set // label, with all that it covers
	stores *set // those whose content reaches it
	heard  *set // the services whose responses reach it
}

// Analyze derives the Analysis of c. It fails only past MaxReport or MaxStored.
func Analyze(c *contract.Contract) (*Analysis, error) {
	a, shared := &Analysis{Contract: c}, &stored{}
	urls := a.declare()
	for _, fn := range c.Funcs() {
		f := &Function{Func: fn, atoms: newAtoms(fn, shared)}
		f.trace(a, urls)
		a.Functions = append(a.Functions, f)
	}
	if err := a.fillStores(shared); err != nil {
		return nil, err
	}
	budget, sent := MaxReport, &set{} // sent has the stored atoms that reach a service
	for _, store := range a.Stores {
		budget -= shared.size(store.label)
	}
	for _, f := range a.Functions {
		f.expose(a.Stores)
		f.relay(urls)
		if budget -= f.size(); budget < 0 {
			return nil, fmt.Errorf("function %q: the contract's exposure would take more than the limit of %s to write out", f.Name, text.Size(MaxReport))
		}
		f.atoms.relate()
		for _, e := range f.Exposures {
			sent.union(f.atoms.storedIn(e.set))
		}
	}
	shared.relate()
	for _, store := range a.Stores {
		store.name(shared, urls)
	}
	shapes := map[string]digest.Digest{}
	for _, f := range a.Functions {
		f.cover()
		f.pad()
		f.lanes()
		f.name(sent)
		shapes[f.Name] = f.Shape
	}
	a.Shape = digest.Of(contract.Canonical([]any{"cordon shape", shapeVersion, shapes}))
	return a, nil
}

// declare lists the stores, and returns the URLs of all services, sorted. Sets number both by their place.
func (a *Analysis) declare() []string {
	urls, stores := map[string]bool{}, map[string]*Store{}
	for _, fn := range a.Contract.Funcs() {
		for _, n := range fn.Steps {
			for _, service := range n.Services {
				urls[service.URL] = true
			}
		}
		for _, store := range fn.Stores {
			stores[store.Name] = &Store{NamedStore: store, label: &set{}, heard: &set{}, fed: &set{}}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(stores)) {
		a.Stores = append(a.Stores, stores[name])
	}
	return slices.Sorted(maps.Keys(urls))
}

// Function returns the function of this name.
func (a *Analysis) Function(name string) (*Function, error) {
	if i := slices.IndexFunc(a.Functions, func(f *Function) bool { return f.Name == name }); i >= 0 {
		return a.Functions[i], nil
	}
	var names []string
	for _, f := range a.Functions {
		names = append(names, f.Name)
	}
	hint := text.Suggest(name, names)
	if hint == "" {
		hint = fmt.Sprintf("; it has %.300s", text.List(names))
	}
	return nil, fmt.Errorf("%s has no function %.70q%s", a.Contract.Name(), name, hint)
}

// trace orders the steps, and finds what reaches each within one call.
func (f *Function) trace(a *Analysis, urls []string) {
	labels, steps := make([]*set, len(f.Steps)), make([]Step, len(f.Steps))
	for _, n := range order(f.Steps) {
		step := Step{Node: n, label: f.atoms.label(n, labels), stores: &set{}, heard: &set{}}
		for _, source := range Sources(n) {
			step.stores.union(steps[source.Index].stores)
			step.heard.union(steps[source.Index].heard)
		}
		for _, service := range n.Services {
			i, _ := slices.BinarySearch(urls, service.URL)
			step.heard.add(i)
		}
		if n.Store != nil {
			step.stores.add(a.store(n.Store))
		}
		labels[n.Index], steps[n.Index], f.Order = step.label, step, append(f.Order, step)
	}
	for _, store := range f.Stores {
		f.Accounts = append(f.Accounts, a.Stores[a.store(store)])
	}
}

// expose adds to each step what reaches it through stores, and gives each
// service the labels of the steps that may call it.
func (f *Function) expose(stores []*Store) {
	exposures := map[string]Exposure{}
	for _, step := range f.Order {
		for i, store := range stores {
			if step.stores.has(i) {
				step.label.union(store.label.shifted(len(f.atoms.all)))
				step.heard.union(store.heard)
			}
		}
		for _, service := range step.Services {
			if exposures[service.URL].set == nil {
				exposures[service.URL] = Exposure{Endpoint: service, set: &set{}}
			}
			exposures[service.URL].set.union(step.label)
		}
	}
	for _, url := range slices.Sorted(maps.Keys(exposures)) {
		f.Exposures = append(f.Exposures, exposures[url])
	}
}

// cover works out all that each step and service knows, which is what time must not add to.
func (f *Function) cover() {
	for i, step := range f.Order {
		f.Order[i].knows = f.atoms.closure(step.label)
	}
	for i, e := range f.Exposures {
		f.Exposures[i].knows = f.atoms.closure(e.set)
	}
}

// service returns the index in f.Exposures of one of f's services.
func (f *Function) service(e contract.Endpoint) int {
	i, _ := slices.BinarySearchFunc(f.Exposures, e.URL, func(x Exposure, url string) int { return strings.Compare(x.URL, url) })
	return i
}

// observers returns those outside the call who can tell when a step runs, with all that each may know:
// its services by URL, or the store that it puts to. A put knows just what its store does.
func (f *Function) observers(step Step) map[string]*set {
	observers := map[string]*set{}
	for _, service := range step.Services {
		observers[service.URL] = f.Exposures[f.service(service)].knows
	}
	if step.Task.Kind == contract.Put {
		observers["store:"+step.Store.Name] = step.knows
	}
	return observers
}

// pad walks the steps backwards, keeping what every later observer may know.
func (f *Function) pad() {
	known := &set{}
	known.SetInt64(-1) // everything
	for i, step := range slices.Backward(f.Order) {
		f.Order[i].Padded = !step.label.within(known)
		for _, knows := range f.observers(step) {
			known.restrict(knows)
		}
	}
	for i, step := range f.Order {
		f.Order[i].PaddedInLoop = !step.label.within(known)
	}
}

// relay finds the pairs of services where a response from the first can reach the second.
func (f *Function) relay(urls []string) {
	reach := make([]set, len(f.Exposures)) // by service: those whose responses reach it
	for _, step := range f.Order {
		for _, service := range step.Services {
			reach[f.service(service)].union(step.heard)
		}
	}
	f.Relays = [][2]string{}
	for i, from := range urls {
		for j, to := range f.Exposures {
			if reach[j].has(i) && from != to.URL {
				f.Relays = append(f.Relays, [2]string{from, to.URL})
			}
		}
	}
}

// size returns how much text it takes to report on f.
func (f *Function) size() (n int) {
	for _, atom := range f.atoms.all {
		n += atom.length
	}
	for _, e := range f.Exposures {
		n += f.atoms.size(e.set)
	}
	for _, relay := range f.Relays {
		n += len(relay[0]) + len(relay[1])
	}
	return n
}

// shapeVersion is apart from contract.Format: a shape outlives the encoding of its contract.
const shapeVersion = 1

// name writes the sets out as atoms, and hashes the shape. sent has the stored atoms that reach any service.
func (f *Function) name(sent *set) {
	shown := f.atoms.from(sent)
	services := []any{}
	for i := range f.Exposures {
		e := &f.Exposures[i]
		e.Atoms, e.Folded = f.atoms.names(e.set), f.atoms.fold(e.set)
		shown.union(e.set)
		services = append(services, []any{e.URL, append([]string{}, e.Methods...), e.Atoms})
	}
	for _, view := range f.atoms.views {
		if shown.has(view.first) {
			shown.union(view.reads)
		}
	}
	input := &set{}
	input.addBeneath(f.atoms.root)
	f.Private = f.atoms.fold(input.without(shown))
	f.Shape = digest.Of(contract.Canonical([]any{"cordon function shape", shapeVersion, f.Name, f.Type, services}))
}

// TimingReveals returns what each service could learn beyond its exposure if no step were padded:
// sorted atoms, by URL. Under "store:NAME" is what the time of a put could add to that store's label.
func (f *Function) TimingReveals() map[string][]string {
	extra, earlier := map[string]*set{}, &set{}
	for _, step := range f.Order[:f.Overlapping()] {
		earlier.union(step.label)
	}
	for _, step := range f.Order {
		for observer, knows := range f.observers(step) {
			extra[observer] = earlier.without(knows)
		}
		earlier.union(step.label)
	}
	reveals := map[string][]string{}
	for observer, atoms := range extra {
		if atoms.Sign() != 0 {
			reveals[observer] = f.atoms.names(atoms)
		}
	}
	return reveals
}
