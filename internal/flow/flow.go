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
}

// A Function is what follows from one function.
type Function struct {
	*contract.Func
	Shape     digest.Digest
	Order     []Step      // the steps, as they run
	Exposures []Exposure  // sorted by URL
	Relays    [][2]string // from URL and to URL, sorted
	Private   []string    // the parts of the input that reach no service, folded

	// In a parallel function, the first InLanes steps are those that may call a service or
	// feed one that may. They are in Lanes lanes, and Contended is whether two can run at once.
	InLanes, Lanes int
	Contended      bool

	atoms *atoms
}

// An Exposure is what one service can learn of the input.
type Exposure struct {
	contract.Endpoint
	Atoms  []string // sorted
	Folded []string // the same, with each whole part folded to its name

	set *set
}

// A Step is a step in its place in the order.
type Step struct {
	*contract.Node
	// Padded is whether a later step may call a service that is not exposed to
	// this step's whole label. PaddedInLoop is the same when another call follows.
	Padded, PaddedInLoop bool

	Lane int // from 0, if it is in one

	label *set
}

// Analyze derives the Analysis of c. It fails only past MaxReport.
func Analyze(c *contract.Contract) (*Analysis, error) {
	a := &Analysis{Contract: c}
	budget := MaxReport
	shapes := map[string]digest.Digest{}
	for _, fn := range c.Funcs() {
		f := &Function{Func: fn, atoms: newAtoms(fn.Input)}
		f.expose()
		f.pad()
		f.relay()
		f.lanes()
		if budget -= f.size(); budget < 0 {
			return nil, fmt.Errorf("function %q: the contract's exposure would take more than the limit of %s to write out", f.Name, text.Size(MaxReport))
		}
		f.name()
		a.Functions, shapes[f.Name] = append(a.Functions, f), f.Shape
	}
	a.Shape = digest.Of(contract.Canonical([]any{"cordon shape", shapeVersion, shapes}))
	return a, nil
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

// expose orders and labels the steps, and gives each service the labels of
// the steps that may call it.
func (f *Function) expose() {
	labels := make([]*set, len(f.Steps))
	exposures := map[string]Exposure{}
	for _, n := range order(f.Steps) {
		labels[n.Index] = f.atoms.label(n, labels)
		f.Order = append(f.Order, Step{Node: n, label: labels[n.Index]})
		for _, service := range n.Services {
			if exposures[service.URL].set == nil {
				exposures[service.URL] = Exposure{Endpoint: service, set: &set{}}
			}
			exposures[service.URL].set.union(labels[n.Index])
		}
	}
	for _, url := range slices.Sorted(maps.Keys(exposures)) {
		f.Exposures = append(f.Exposures, exposures[url])
	}
}

// service returns the index in f.Exposures of one of f's services.
func (f *Function) service(e contract.Endpoint) int {
	i, _ := slices.BinarySearchFunc(f.Exposures, e.URL, func(x Exposure, url string) int { return strings.Compare(x.URL, url) })
	return i
}

// pad walks the steps backwards, keeping what every later service may know.
func (f *Function) pad() {
	known := &set{}
	known.addBeneath(f.atoms.root)
	for i, step := range slices.Backward(f.Order) {
		f.Order[i].Padded = !step.label.within(known)
		for _, service := range step.Services {
			known.restrict(f.Exposures[f.service(service)].set)
		}
	}
	for i, step := range f.Order {
		f.Order[i].PaddedInLoop = !step.label.within(known)
	}
}

// relay finds the pairs of services where a response from the first can reach the second.
func (f *Function) relay() {
	heard := make([]set, len(f.Steps))     // by step: the services whose responses reach it
	reach := make([]set, len(f.Exposures)) // by service: the same
	for _, step := range f.Order {
		for _, source := range Sources(step.Node) {
			heard[step.Index].union(&heard[source.Index])
		}
		for _, service := range step.Services {
			heard[step.Index].add(f.service(service))
		}
		for _, service := range step.Services {
			reach[f.service(service)].union(&heard[step.Index])
		}
	}
	f.Relays = [][2]string{}
	for from := range f.Exposures {
		for to := range f.Exposures {
			if from != to && reach[to].has(from) {
				f.Relays = append(f.Relays, [2]string{f.Exposures[from].URL, f.Exposures[to].URL})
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

// name writes the sets out as atoms, and hashes the shape.
func (f *Function) name() {
	private := &set{}
	private.addBeneath(f.atoms.root)
	services := []any{}
	for i := range f.Exposures {
		e := &f.Exposures[i]
		e.Atoms, e.Folded = f.atoms.names(e.set), f.atoms.fold(e.set)
		private.AndNot(&private.Int, &e.set.Int)
		services = append(services, []any{e.URL, append([]string{}, e.Methods...), e.Atoms})
	}
	f.Private = f.atoms.fold(private)
	f.Shape = digest.Of(contract.Canonical([]any{"cordon function shape", shapeVersion, f.Name, f.Type, services}))
}

// TimingReveals returns what each service could learn beyond its exposure if
// no step were padded: sorted atoms, by URL.
func (f *Function) TimingReveals() map[string][]string {
	extra := make([]set, len(f.Exposures))
	earlier := &set{}
	for _, step := range f.Order[:f.Overlapping()] {
		earlier.union(step.label)
	}
	for _, step := range f.Order {
		for _, service := range step.Services {
			i := f.service(service)
			extra[i].AndNot(&earlier.Int, &f.Exposures[i].set.Int)
		}
		earlier.union(step.label)
	}
	reveals := map[string][]string{}
	for i, e := range f.Exposures {
		if extra[i].Sign() != 0 {
			reveals[e.URL] = f.atoms.names(&extra[i])
		}
	}
	return reveals
}
