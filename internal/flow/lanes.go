package flow

import "example.com/cordon/internal/contract"

// MaxOverlap is the most steps of a function that can run at once.
const MaxOverlap = 32

// lanes gives the steps that a service or a store could time one lane for each distinct label.
func (f *Function) lanes() {
	count := 0
	for i, step := range f.Order {
		if step.Outward() {
			count = i + 1 // the order has those that feed it before it
		}
	}
	if !f.Parallel || count > MaxOverlap {
		return
	}
	f.InLanes = count
	after := make(map[*contract.Node]*set) // by step: the places of all those that it waits for
	for i := range count {
		step := &f.Order[i]
		step.Lane, after[step.Node] = f.Lanes, &set{}
		for _, source := range Sources(step.Node) {
			after[step.Node].union(after[source])
		}
		for j, other := range f.Order[:i] {
			if step.knows.Cmp(&other.knows.Int) == 0 {
				step.Lane = other.Lane
			} else if !after[step.Node].has(j) {
				f.Contended = true
			}
		}
		after[step.Node].add(i)
		f.Lanes = max(f.Lanes, step.Lane+1)
	}
}

// Overlapping returns how many of the first steps overlap if their timing is not hidden.
func (f *Function) Overlapping() int {
	if f.Parallel && len(f.Order) <= MaxOverlap {
		return len(f.Order)
	}
	return f.InLanes
}
