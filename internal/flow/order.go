package flow

import (
	"slices"

	"example.com/cordon/internal/contract"
)

// order returns a function's steps in the order in which they run: first those
// that are outward or feed one that is, then the rest, and within each
// group the first by name of those whose inputs are ready.
func order(steps []*contract.Node) []*contract.Node {
	early := make([]bool, len(steps))
	waits := make([]int, len(steps))
	readers := make([][]int, len(steps))
	var mark func(*contract.Node)
	mark = func(n *contract.Node) {
		if !early[n.Index] {
			early[n.Index] = true
			for _, source := range Sources(n) {
				mark(source)
			}
		}
	}
	for _, n := range steps {
		if n.Outward() {
			mark(n)
		}
		for _, source := range Sources(n) {
			waits[n.Index]++
			readers[source.Index] = append(readers[source.Index], n.Index)
		}
	}

	var ready []int // ranks, sorted; steps are indexed by name
	push := func(i int) {
		rank := i
		if !early[i] {
			rank += len(steps)
		}
		at, _ := slices.BinarySearch(ready, rank)
		ready = slices.Insert(ready, at, rank)
	}
	for i := range steps {
		if waits[i] == 0 {
			push(i)
		}
	}
	ordered := make([]*contract.Node, 0, len(steps))
	for len(ready) > 0 {
		i := ready[0] % len(steps)
		ready, ordered = ready[1:], append(ordered, steps[i])
		for _, reader := range readers[i] {
			if waits[reader]--; waits[reader] == 0 {
				push(reader)
			}
		}
	}
	return ordered
}

// Sources returns the steps that n reads, once for each path.
func Sources(n *contract.Node) (steps []*contract.Node) {
	for _, p := range n.Paths() {
		if p.Root == contract.FromStep {
			steps = append(steps, p.Step)
		}
	}
	return steps
}
