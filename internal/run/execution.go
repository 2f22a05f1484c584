package run

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/cordon/internal/event"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/plan"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/runid"
	"example.com/cordon/internal/sandbox"
)

// An execution is the state of one Execute.
type execution struct {
	*Runner
	plan  plan.Plan
	tasks []sandbox.Task
	id    string
	ref   string // the caller's
	// sandbox names the one that this starts, if any. begun is whether the log has the first entry.
	sandbox string
	begun   bool
	onBegun func(run string)
	// events is for all that a task has a say in. Under the screen, that goes to the audit and not to the caller.
	events event.Sink
	space  *sandbox.Space
	lease  *lease
	steps  []*step
	gate   *gate // nil if the output is not gated
	record *receipt.Receipt
	undo   []func()
}

func (r *Runner) begin() *execution {
	x := &execution{Runner: r, plan: r.Plan, tasks: r.tasks, events: r.say, id: runid.New()}
	if r.Plan.Output.Pass() == nil {
		x.gate = &gate{execution: x}
	}
	if r.Plan.Output.Screens() {
		x.events = x.gate.note
	}
	x.space = &sandbox.Space{Home: r.Host.Home, Scratch: r.Host.Scratch(), Images: r.Host.Images(r.say), Filter: r.Plan.Files, Events: x.events}
	x.space.Filter.Notice = x.events.Notice
	x.onClose(r.flush)
	x.onClose(func() { x.space.Close(r.say) })
	return x
}

// onClose registers clean-up, which is done in reverse.
func (x *execution) onClose(undo func()) { x.undo = append(x.undo, undo) }

func (x *execution) close() {
	for _, undo := range slices.Backward(x.undo) {
		undo()
	}
}

func (x *execution) endorsed(context.Context) error { return x.plan.Endorsed.Recheck() }

// seal prepares every step, and starts and measures the executors of the resident ones.
// A VM is measured when its step has its arguments, which are on its disks.
func (x *execution) seal(ctx context.Context) error {
	for i, s := range x.plan.Steps {
		x.steps = append(x.steps, newStep(x, s, x.tasks[i]))
	}
	x.onClose(func() {
		for _, s := range x.steps {
			s.first.End(ctx)
		}
	})
	if len(x.steps) == 1 {
		return x.steps[0].prepare(ctx)
	}
	var group errgroup.Group
	group.SetLimit(2 * runtime.GOMAXPROCS(0))
	for _, s := range x.steps {
		group.Go(func() error { return s.prepare(ctx) })
	}
	return group.Wait()
}

func (x *execution) checkDeadline(ctx context.Context) error {
	if deadline, ok := ctx.Deadline(); ok && ctx.Err() == nil {
		return x.plan.Timing.CheckDeadline(x.plan.Function, time.Until(deadline))
	}
	return ctx.Err()
}

// turnAway returns err, unless ctx has ended: then neither the input nor a seal is to blame.
func (x *execution) turnAway(ctx context.Context, err error) error {
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fault.Refused("the deadline passed before the first step of %s: %w", x.plan.Function.Name, ctx.Err())
	case ctx.Err() != nil:
		return fault.Failed("the call was cancelled: %w", ctx.Err())
	}
	return err
}

func (x *execution) waiting(step string, wait time.Duration) {
	x.events.Send(event.Event{Kind: event.Wait, Step: step, Wait: wait})
}

func (x *execution) out() files.Out { return files.Out{Dir: x.plan.Out, Filter: x.space.Filter} }

// rescue takes a folder that could not be stored out of the scratch space, where
// it would be lost, and adds its place to that failure. A rename needs no room. dir may be "".
func (x *execution) rescue(failure error, dir, suffix, what string) error {
	if failure == nil || os.Rename(dir, x.unsaved(suffix)) != nil {
		return failure
	}
	return fmt.Errorf("%w; %s are in %s until you move or delete that", failure, what, x.unsaved(suffix))
}

func (x *execution) unsaved(suffix string) string {
	return filepath.Join(x.Host.Scratch(), "unsaved-"+x.id+suffix)
}
