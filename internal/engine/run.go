package engine

import (
	"context"
	"time"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
)

// An Outcome is what became of a step.
type Outcome struct {
	Skipped bool
	Err     error // with a fault.Cause, if it failed
	Padded  bool
	Overrun time.Duration // how far it went past its slot
}

var errCancelled = fault.Cancelled.Errorf("cancelled")

// work is the steps of a call or of a batch, by their place in the function's order.
type work interface {
	// slot is the time that the step takes if it is padded, or 0 if it has nothing left to do.
	slot(i int) time.Duration
	do(ctx context.Context, i int, slotEnd time.Time) Outcome
	// end follows do, within the step's grace. It is called even if do was not.
	end(ctx context.Context, i int)
}

// run does each step in order, whatever became of those before it.
func (t Timing) run(ctx context.Context, f *flow.Function, w work, waiting func(string, time.Duration)) []Outcome {
	outcomes := make([]Outcome, len(f.Order))
	for i, step := range f.Order {
		out, slot := &outcomes[i], w.slot(i)
		if slot == 0 {
			out.Padded = t.Pads(step)
			continue
		}
		end := time.Now().Add(slot)
		if out.Err = errCancelled; ctx.Err() == nil {
			*out = w.do(ctx, i, end)
		}
		t.settle(ctx, step, end, func(ctx context.Context) { w.end(ctx, i) })
		if out.Overrun = max(time.Since(end), 0); t.Pads(step) {
			out.Padded, out.Overrun = true, pad(ctx, step.Name, end, waiting)
		}
	}
	return outcomes
}
