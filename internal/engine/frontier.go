package engine

import (
	"slices"
	"sync"
)

// A frontier hands out a step's rows in order, and lets its readers wait for one.
// The step never waits for them.
type frontier struct {
	mu       sync.Mutex
	moved    sync.Cond
	next     int
	current  []int // the row of each job
	finished bool
}

func newFrontier(jobs int) *frontier {
	f := &frontier{current: slices.Repeat([]int{-1}, jobs)}
	f.moved.L = &f.mu
	return f
}

// take ends a job's row, and gives it the next.
func (f *frontier) take(job int) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.current[job], f.next = f.next, f.next+1
	f.moved.Broadcast()
	return f.current[job]
}

func (f *frontier) finish() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.finished = true
	f.moved.Broadcast()
}

// await returns once the step has done all that it will with row.
func (f *frontier) await(row int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for !f.finished && (row >= f.next || slices.Contains(f.current, row)) {
		f.moved.Wait()
	}
}
