package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/turns"
	"example.com/cordon/internal/value"
)

// attempt runs one step within its time limit. A skipped step returns nil and no error.
// earlier gives the value of a step that n reads. b is used up.
func attempt(ctx context.Context, n *contract.Node, task Task, b *binding, earlier func(*contract.Node) value.Value) (v value.Value, err error) {
	seat := turns.From(ctx)
	seat.Await(ctx)
	if err := task.Ready(ctx); err != nil {
		return nil, err
	}
	limited, cancel := seat.Limit(ctx, n.Task.Limits.Timeout)
	defer cancel()
	fill := func() (value.Value, error) {
		b.fill(limited, n, contract.FromStep, stepSource(earlier))
		return nil, nil
	}
	switch {
	case b.Skip:
	case slices.ContainsFunc(n.Paths(), func(p *contract.Path) bool { return p.Root == contract.FromStep }):
		_, err = within(limited, fill)
	default:
		_, err = fill() // only constants are left
	}
	switch {
	case err != nil:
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
	case errors.Is(context.Cause(limited), context.DeadlineExceeded) && fault.CauseOf(err) != fault.Seal:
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
			if err := running.Err(); err != nil {
				return err // an earlier failure, or the end of ctx, is what gets reported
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
	return within(ctx, func() (value.Value, error) {
		return value.NewList(n.Type, slices.Values(slices.DeleteFunc(results, func(v value.Value) bool { return v == nil })))
	})
}

// within waits for work only as long as ctx lasts. One pass over a large value
// can outlast a step's grace, and a task chooses how large its value is.
func within(ctx context.Context, work func() (value.Value, error)) (value.Value, error) {
	var v value.Value
	done := make(chan error, 1)
	go func() {
		var err error
		turns.From(ctx).Await(ctx)
		v, err = work()
		done <- err
	}()
	select {
	case err := <-done:
		return v, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
