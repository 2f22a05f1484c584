package run

import (
	"context"
	"testing"
	"time"

	"example.com/cordon/internal/sandbox"
	"example.com/cordon/internal/turns"
)

// loadLanes makes the runner of twoServices, as a parallel contract.
func (w *world) loadLanes() {
	spec := twoServices()
	spec.Parallel, w.request.Timing = true, ""
	spec.Format = spec.NeededFormat()
	w.load(spec)
	w.runner.clock = nil
}

// busy is a task that is always computing.
type busy struct{}

func (busy) Pause()        {}
func (busy) Resume()       {}
func (busy) Refresh() bool { return false }
func (busy) Commit()       {}

func TestALanesSandboxesAreReleasedAfterTheLastLane(t *testing.T) {
	in(t, func(w *world) {
		w.loadLanes()
		w.tasks["b"].first(func(ctx context.Context, _ sandbox.Job) {
			actor, _ := turns.From(ctx).Attach(ctx, busy{})
			defer actor.Detach()
			time.Sleep(3 * 2 * turns.Length)
			w.equal([]int{w.count("unseal a"), w.count("release")}, "[1 0]")
		})
		w.tasks["c"].first(func(context.Context, sandbox.Job) { w.equal(w.count("release"), 2) })
		r, err := w.call(xy)
		w.must(err)
		w.equal([]any{r.Timing, r.Steps[0].FullTurns, r.Steps[1].FullTurns, r.Steps[0].Padded}, "[turns 0 3 false]")
	})
}

func TestInABatchALaneReleasesEachRowsSandboxes(t *testing.T) {
	in(t, func(w *world) {
		w.request.Jobs = 1
		w.loadLanes()
		w.tasks["a"].first(func(context.Context, sandbox.Job) { w.equal(w.count("reserve a")-w.count("release a"), 1) })
		_, _, err := w.batch(&Batch{}, xy, xy, xy)
		w.must(err)
		w.equal(w.count("release a"), 3)
	})
}
