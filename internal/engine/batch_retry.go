package engine

import (
	"context"
	"slices"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/flow"
)

// ForgetFailures has the next Run repeat, in each row, every step that failed and every
// step that reads one that is repeated, except a put that succeeded. changing precedes each such row.
//
// It never asks whether the row failed: that depends on all its steps, and would show
// one step's failure in another's requests. For the same reason no step stays
// finished, so a padded one takes its whole slot even if it has nothing to repeat.
func (b *Batch) ForgetFailures(ctx context.Context, changing func(row int) error) error {
	for i := range b.Steps {
		if err := b.Finished.Put(i, nil); err != nil {
			return err
		}
	}
	for row := 0; row < b.rows && ctx.Err() == nil; row++ {
		stale, err := b.toRepeat(row)
		if stale != nil {
			err = changing(row)
		}
		if err != nil {
			return err
		}
		// Readers go first, so that a crash leaves none with the value of a step that is gone.
		for _, i := range slices.Backward(stale) {
			if err := b.Steps[i].Results.Put(row, nil); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// toRepeat returns the steps of a row that a retry repeats, in order.
func (b *Batch) toRepeat(row int) (stale []int, err error) {
	repeated := map[*contract.Node]bool{}
	for i, step := range b.Function.Order {
		record, err := b.Steps[i].Results.Get(row)
		if err != nil {
			return nil, err
		}
		if record == nil { // it runs in any case
			continue
		}
		r := decodeResult(record)
		stored := step.Task.Kind == contract.Put && r.value != nil
		if r.Err != nil || !stored && slices.ContainsFunc(flow.Sources(step.Node), func(n *contract.Node) bool { return repeated[n] }) {
			repeated[step.Node], stale = true, append(stale, i)
		}
	}
	return stale, nil
}
