package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

// attempt runs one step within its time limit. A skipped step returns nil and no error.
func attempt(ctx context.Context, n *contract.Node, task Task, b *binding, values []value.Value) (v value.Value, err error) {
	limited, cancel := context.WithTimeout(ctx, n.Task.Limits.Timeout)
	defer cancel()
	b.fill(limited, n, contract.FromStep, stepSource(values))
	switch {
	case b.Skip:
		return nil, nil
	case b.err != nil:
		err = b.err
	case n.Each == nil:
		v, err = task.Call(limited, b.Args)
	default:
		v, err = each(limited, n, task, b)
	}
	switch {
	case err == nil:
		return v, nil
	case ctx.Err() != nil:
		return nil, errCancelled
	case errors.Is(limited.Err(), context.DeadlineExceeded) && fault.CauseOf(err) != fault.Seal:
		return nil, fault.Timeout.Errorf("it passed its time limit of %v", n.Task.Limits.Timeout)
	default:
		return nil, err
	}
}

// each calls the task for every element, a few at a time, under the step's one
// time limit and one output cap.
func each(ctx context.Context, n *contract.Node, task Task, b *binding) (value.Value, error) {
	results := make([]value.Value, b.Count)
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(task.Width())
	var output atomic.Int64
	for i := 0; i < b.Count && running.Err() == nil; i++ {
		args, ok := b.element(i)
		if !ok {
			continue
		}
		group.Go(func() (err error) {
			if running.Err() != nil {
				return nil
			}
			if results[i], err = task.Call(running, args); err != nil {
				return fmt.Errorf("element %d: %w", i, err)
			}
			if most := n.Task.Limits.MaxOutput; output.Add(int64(len(results[i]))) > most {
				return fault.Cap.Errorf("its results passed max-output of %s", text.Size(most))
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil || n.Type == nil {
		return value.Null, err
	}
	return value.NewList(n.Type, slices.Values(slices.DeleteFunc(results, func(v value.Value) bool { return v == nil })))
}

// sleepUntil waits for a moment, or for ctx to end.
func sleepUntil(ctx context.Context, moment time.Time) {
	timer := time.NewTimer(time.Until(moment))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
}
