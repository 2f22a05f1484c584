package run

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"syscall"
	"time"

	"example.com/cordon/internal/event"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/release"
	"example.com/cordon/internal/text"
)

// A gate takes the output of one execution through the screen, quarantine or both.
type gate struct {
	*execution
	held                *release.Held
	screener, converter program
	arguments           []byte // a function's JSON input, which the screen compares output with
	notes               capped // under the screen, the events that a task has a say in
}

func (g *gate) note(e event.Event) {
	fmt.Fprintln(&g.notes, strings.TrimPrefix(e.String(), "cordon: "))
}

// prepareGate readies the gate's programs and their machines.
func (x *execution) prepareGate(ctx context.Context) (err error) {
	g, output, opts := x.gate, x.plan.Output, x.plan.Gate
	if output.Quarantines() {
		g.converter, err = g.prepare(ctx, "", "", "quarantine")
	}
	if err == nil && output.Screens() {
		g.screener, err = g.prepare(ctx, opts.Screener, opts.ScreenerImage, "screen")
	}
	return err
}

// openGate claims the output folder and debits the ledger.
func (x *execution) openGate(context.Context) (err error) {
	g, output, opts := x.gate, x.plan.Output, x.plan.Gate
	if g == nil {
		return nil
	}
	if g.held, err = output.Claim(x.plan.Out, x.id, opts.Caps, time.Now()); err != nil {
		return err
	}
	x.onClose(g.held.Abandon) // which leaves a folder that has anything in it
	if !output.Screens() {
		return nil
	}
	switch number, err := g.held.Debit(x.Host.Home, opts.Label, time.Now()); {
	case err != nil:
		return err
	case number > 0:
		x.say.Notice("screened run %d of %d today, for the label %q", number, opts.Caps.Runs, opts.Label)
	default:
		x.say.Notice("warning: all output will be held: the label %q has had its %s today (--max-releases-per-day)", opts.Label, text.Count(opts.Caps.Runs, "run"))
	}
	x.say.Notice("the screen catches accidents; code that hides data in clean-looking files can still release %s", opts.Caps.Bound())
	return nil
}

// pass takes what is held through the gate, and tells the caller what came out.
// failure is the steps' own, which the audit records, and lost any error in holding their output.
// Under the screen, it leaves in the receipt and the error only what no task has a say in.
func (g *gate) pass(ctx context.Context, failure, lost error) error {
	err := g.examineAll(ctx, failure, lost)
	if err == nil {
		g.summarize()
	}
	if !g.plan.Output.Screens() {
		return err
	}
	g.record = g.record.Screened()
	unsaved, _ := errors.AsType[unsavedAudit](err)
	if ctx.Err() != nil {
		return fault.Failed("the run was cancelled: %w", ctx.Err())
	} else if errno, ok := errors.AsType[syscall.Errno](unsaved.error); ok { // the system's own words
		return fmt.Errorf("the screen could not finish, nor write %s: %w", g.held.AuditPath(), errno)
	} else if err != nil {
		return fmt.Errorf("the screen could not finish; see %s", g.held.AuditPath())
	}
	return nil
}

type unsavedAudit struct{ error }

// examineAll releases what passes, and writes the audit whatever happens.
func (g *gate) examineAll(ctx context.Context, failure, lost error) error {
	o, record := g.held, &receipt.Release{RunID: g.id, Released: []receipt.Released{}}
	if g.plan.Output.Screens() {
		record.Label, record.Bound = g.plan.Gate.Label, g.plan.Gate.Caps.Bound()
	}
	if g.record.Release, o.Receipt, o.Attempts = record, g.record, g.space.NoteAttempts(); failure != nil {
		o.Error = failure.Error()
	}
	err := errors.Join(lost, o.SaveAudit(), o.Record(g.Host.Home))
	if err == nil {
		err = g.release(ctx, record)
	}
	for line := range strings.Lines(string(g.notes.bytes())) {
		o.Notices = append(o.Notices, strings.TrimSpace(line))
	}
	if err != nil {
		o.HoldRest("the gate did not finish")
		o.Notices = append(o.Notices, "the gate did not finish: "+text.Escape(err.Error()))
	}
	if problem := o.SaveAudit(); problem != nil {
		return errors.Join(err, unsavedAudit{problem})
	}
	return err
}

func (g *gate) release(ctx context.Context, record *receipt.Release) (err error) {
	var verdicts []byte
	if g.plan.Output.Quarantines() {
		record.Quarantine, err = g.rebuild(ctx)
	}
	if err == nil && g.plan.Output.Screens() {
		verdicts, record.Screen, err = g.screen(ctx)
	}
	if err != nil {
		return err
	}
	if g.held.Confirm(func() bool { return g.confirm(ctx) }); ctx.Err() != nil {
		return ctx.Err()
	}
	released, err := g.held.Publish(verdicts)
	record.Released = append(record.Released, released...)
	return err
}
