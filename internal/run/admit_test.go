package run

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/plan"
	"example.com/cordon/internal/sandbox"
)

// occupy takes part of the budget, as another call would.
func (w *world) occupy(share plan.Resources) *lease {
	other := &lease{budget: w.runner.budget}
	w.must(other.take(w.ctx, share, nil))
	return other
}

// start makes a call, and returns once that waits. The function waits for its end.
func (w *world) start() func() error {
	done := make(chan error, 1)
	go func() {
		_, err := w.call(xy)
		done <- err
	}()
	synctest.Wait()
	return func() error { return <-done }
}

func TestACallWaitsForItsWholeShare(t *testing.T) {
	in(t, func(w *world) {
		w.load(oneStep())
		all := w.Plan.Budget
		for _, taken := range []plan.Resources{{Memory: all.Memory - 1}, {Sandboxes: all.Sandboxes}, {Descriptors: all.Descriptors - 1}, {Processors: all.Processors - 1}} {
			w.trail, w.events = nil, nil
			other := w.occupy(taken)
			finish := w.start()
			time.Sleep(time.Minute) // far past its time limit
			w.equal(w.count(""), 0)
			other.release()
			w.must(finish())
			w.has(w.said(), "waiting for other calls")
		}
	})
}

func TestACallLargerThanTheBudgetRunsAlone(t *testing.T) {
	for memory, want := range map[int64]time.Duration{300 << 20: time.Second, 1 << 30: time.Second / 2} {
		in(t, func(w *world) {
			w.size.Memory = memory
			w.load(oneStep())
			w.tasks["a"].first(func(context.Context, sandbox.Job) { time.Sleep(time.Second / 2) })
			began := time.Now()
			first, second := w.start(), w.start()
			w.must(first(), second())
			w.equal(time.Since(began), want)
		})
	}
}

func TestWaitingCanBeCancelled(t *testing.T) {
	in(t, func(w *world) {
		w.load(oneStep())
		defer w.occupy(plan.Resources{Processors: w.Plan.Budget.Processors}).release()
		finish := w.start()
		w.cancel()
		w.is(finish(), fault.ErrFailed, "cancelled")
		w.equal(w.count(""), 0)
	})
}

func TestADetachedCallCanBeDroppedOnlyWhileItWaits(t *testing.T) {
	in(t, func(w *world) {
		w.load(oneStep())
		w.ctx = Detach(w.ctx)
		other := w.occupy(plan.Resources{Processors: w.Plan.Budget.Processors})
		finish := w.start()
		w.cancel()
		w.is(finish(), ErrDropped)
		w.equal(w.count(""), 0)
		other.release()
		w.tasks["a"].first(func(ctx context.Context, _ sandbox.Job) { w.equal([]any{ctx.Err(), w.allFree()}, "[<nil> false]") })
		_, err := w.call(xy)
		w.must(err)
		w.equal(w.count("seal"), 1)
	})
}

func TestAStepThatNoServiceCanTimeWaitsForItsOwnProcessor(t *testing.T) {
	for _, cancelled := range []bool{false, true} {
		in(t, func(w *world) {
			w.size.Processors = 1
			w.load(function(reads("b", "x", "one"), reads("c", "y", "")))
			w.tasks["b"].first(func(context.Context, sandbox.Job) { time.Sleep(time.Millisecond) })
			other := w.occupy(plan.Resources{Processors: w.Plan.Budget.Processors - w.Plan.Share.Processors})
			finish := w.start()
			// One that waits for the call's memory must not be in the way of its processor.
			var behind sync.WaitGroup
			defer behind.Wait()
			behind.Go(func() {
				next := &lease{budget: w.runner.budget}
				_ = next.take(w.ctx, plan.Resources{Memory: w.Plan.Budget.Memory}, nil)
				next.release()
			})
			time.Sleep(time.Minute)
			w.equal([]int{w.count("seal b"), w.count("seal c")}, "[1 0]")
			if cancelled {
				defer other.release()
				w.cancel()
				w.is(finish(), context.Canceled)
				w.equal(w.count("seal c"), 0)
				return
			}
			other.release()
			w.must(finish())
		})
	}
}

// Or a service would see how long another call took.
func TestNoStepWaitsForRoomBeforeTheLastService(t *testing.T) {
	in(t, func(w *world) {
		w.load(twoServices())
		finish := w.start()
		other := w.occupy(plan.Resources{Processors: w.Plan.Budget.Processors})
		w.equal([]int{w.count("seal b"), w.count("seal c")}, "[1 0]")
		other.release()
		w.must(finish())
	})
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestTheReaderOfABatchMayMakeCalls(t *testing.T) {
	in(t, func(w *world) {
		w.load(oneStep())
		_, _, err := w.batch(&Batch{Output: writerFunc(func(p []byte) (int, error) {
			_, err := w.call(xy)
			return len(p), err
		})}, xy)
		w.must(err)
		w.equal(w.count("seal"), 2)
	})
}
