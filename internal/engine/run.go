package engine

import (
	"context"
	"sync"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/turns"
)

// An Outcome is what became of a step.
type Outcome struct {
	Skipped   bool
	Err       error // with a fault.Cause, if it failed
	Padded    bool
	Overrun   time.Duration // how far it went past its slot
	FullTurns int64
}

var errCancelled = fault.Cancelled.Errorf("cancelled")

// work is the steps of a call or of a batch, by their place in the function's order.
type work interface {
	// await returns once a step that overlaps others can start, given a channel that
	// is closed at the end of each step that it reads.
	await(sources []chan struct{})
	// slot is the time that the step takes if it is padded, or 0 if it has nothing left to do.
	slot(i int) time.Duration
	do(ctx context.Context, i int, slotEnd time.Time) (skipped bool, err error)
	// end follows do, within the step's grace. It is called even if do was not.
	end(ctx context.Context, i int)
}

// A schedule is how the steps of one call or batch run.
type schedule struct {
	*flow.Function
	timing  Timing
	batch   bool
	clock   func() turns.Clock
	waiting func(step string, wait time.Duration)
}

// run does every step, whatever became of the others: first those that overlap, then the rest in order.
func (s schedule) run(ctx context.Context, w work) []Outcome {
	outcomes, overlap := make([]Outcome, len(s.Order)), s.timing.Overlap(s.Function)
	if overlap == 1 { // with nothing
		overlap = 0
	} else if overlap > 0 {
		s.together(ctx, w, outcomes[:overlap])
	}
	for i := overlap; i < len(s.Order); i++ {
		outcomes[i] = s.step(ctx, w, i)
	}
	return outcomes
}

// together starts each step when what it reads is ready. So its start depends
// only on steps whose labels are within its own.
func (s schedule) together(ctx context.Context, w work, outcomes []Outcome) {
	var table *turns.Table
	if lanes := s.timing.Lanes(s.Function, s.batch); lanes > 0 {
		table = turns.Start(lanes, s.batch, s.clock)
		defer table.Close()
	}
	var steps sync.WaitGroup
	defer steps.Wait()
	done := map[*contract.Node]chan struct{}{}
	for i, step := range s.Order[:len(outcomes)] {
		var seat *turns.Seat
		if table != nil {
			seat = table.Seat(step.Lane)
		}
		var sources []chan struct{}
		for _, source := range flow.Sources(step.Node) {
			sources = append(sources, done[source])
		}
		ended := make(chan struct{})
		done[step.Node] = ended
		steps.Go(func() {
			defer close(ended)
			w.await(sources)
			outcomes[i] = s.step(turns.With(ctx, seat), w, i)
			outcomes[i].Overrun, outcomes[i].FullTurns = 0, seat.FullTurns() // it has no slot
		})
	}
}

func (s schedule) step(ctx context.Context, w work, i int) Outcome {
	step, slot := s.Order[i], w.slot(i)
	out := Outcome{Padded: s.timing.Pads(step)}
	if slot == 0 {
		return out
	}
	end := time.Now().Add(slot)
	if out.Err = errCancelled; ctx.Err() == nil {
		out.Skipped, out.Err = w.do(ctx, i, end)
	}
	s.timing.settle(ctx, step, end, func(ctx context.Context) { w.end(ctx, i) })
	if out.Overrun = max(time.Since(end), 0); out.Padded {
		out.Overrun = pad(ctx, step.Name, end, s.waiting)
	}
	return out
}
