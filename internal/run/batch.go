package run

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/event"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/release"
	"example.com/cordon/internal/rows"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/turns"
)

// A Batch is a call of the function for each of many rows. If only some rows fail,
// the others' lines are still written, and the error counts the failures.
type Batch struct {
	Name   string    // of the rows' file, for messages
	Rows   io.Reader // JSON Lines or CSV
	Output io.Writer // gets a line for each row, in order
	Rates  map[string]float64
	Routes []string // as typed: a batch resumes only with the same
	Resume bool

	Encoding, Format string   // of Rows, and of Output
	Keep             []string // columns of Rows that go to Output
	RetryFailed      bool
	// StartOver, if set, is asked before saved progress is discarded.
	StartOver func(ctx context.Context, question string) bool

	*execution
	engine     engine.Batch
	tables     []*rows.Table
	saver      saver
	outcomes   []engine.Outcome
	writer     *rows.Writer
	inputs     *rows.Spool  // each row with its canonical input, or why it is bad
	delivered  *rows.Table  // the result of each row whose files are in the output folder
	shown      atomic.Int64 // when progress last was, in Unix milliseconds
	count, bad int
	key        digest.Digest // of the function, its routes, the rows, and any pseudonym key and stores' signer
}

func (b *Batch) read(ctx context.Context, x *execution) error {
	batch, err := x.plan.Batch(b.Rates)
	if err != nil {
		return err
	}
	b.execution, x.plan = x, batch
	b.engine = engine.Batch{Function: batch.Function, Timing: batch.Timing, Clock: x.clock, PseudonymKey: x.pseudonymKey, Waiting: x.waiting}
	for _, s := range batch.Steps {
		if b.engine.Steps = append(b.engine.Steps, engine.BatchStep{Jobs: s.Jobs, Rate: s.Rate}); s.Jobs < batch.Jobs {
			x.say.Notice("step %q runs %s at once, not %d, since this machine has no room for more", s.Name, text.Count(s.Jobs, "row"), batch.Jobs)
		}
	}
	if b.writer, err = rows.NewWriter(b.Output, b.Format, b.Keep, batch.Function.Type.Result); err != nil {
		return err
	}
	x.onClose(b.closeTables)
	_ = b.Host.ExpireBatches() // prune reports what cannot be removed
	if err := b.load(ctx); err != nil {
		return err
	}
	lock, err := store.LockContext(ctx, x.say.Notice, b.stateDir(), "the same batch")
	if err != nil {
		return err
	}
	x.onClose(func() { _ = lock.Remove() }) // or prune will
	return b.checkState(ctx)
}

func (b *Batch) run(ctx context.Context, x *execution) ([]engine.Outcome, error) {
	if err := b.openState(ctx); err != nil {
		return nil, err
	}
	if b.makesFiles() { // they are saved with the results that name them
		x.space.KeepIn(b.filesDir())
	}
	for i, s := range x.steps {
		defer s.log.Close()
		b.engine.Steps[i].Open = func(row int) engine.Task { return &use{step: s, rowLog: b.rowLog(s, row)} }
	}
	// Only the text of a row's error is saved, so the advice goes into it at once.
	b.engine.Advise = func(task engine.Task, err error) error { return task.(*use).advise(err) }
	b.engine.Progress = b.progress()
	b.estimate()
	ctx, stop := b.whileEndorsed(ctx)
	defer stop(nil)
	outcomes, err := b.engine.Run(ctx)
	if cause := context.Cause(ctx); err != nil && errors.Is(cause, fault.ErrRefused) {
		err = fmt.Errorf("the batch was stopped: %w", cause)
	}
	b.outcomes = outcomes
	return outcomes, err
}

func (b *Batch) deliver(ctx context.Context, x *execution, pass release.Pass, err error) error {
	if err == nil {
		err = b.write(ctx, pass)
	}
	if x.record.Rows = b.count; err == nil {
		x.noteHandled(b.outcomes)
	} else if x.record.Outcome = receipt.Failed; !errors.Is(err, errRowsFailed) {
		return fmt.Errorf("%w; finished rows are kept, and the same command with --resume continues", err)
	}
	b.closeTables()
	if !slices.ContainsFunc(b.outcomes, func(o engine.Outcome) bool { return o.Err != nil }) {
		return errors.Join(err, os.RemoveAll(b.stateDir()))
	}
	b.say.Notice("for %d days, the same command with --retry-failed repeats only the steps that failed and those that read them", host.BatchDays)
	return errors.Join(err, b.Host.EndBatch(b.stateDir()))
}

// rowLog passes each line that a row's task writes to the step's log, after the row's place in its file.
func (b *Batch) rowLog(s *step, row int) *event.TaskLog {
	return &event.TaskLog{To: func(e event.Event) { fmt.Fprintf(&s.log, "%s:%d: %s\n", b.Name, b.inputs.Line(row), e.Text) }}
}

func (*Batch) hold(context.Context, *execution, error) error {
	return errors.New("a batch has no gate") // as its plan has checked
}

// progress returns what tells the caller, a few times a second, how many rows a step is done with.
func (b *Batch) progress() func(step int) {
	done := make([]atomic.Int64, len(b.steps))
	return func(i int) { b.tell(b.steps[i].Name, int(done[i].Add(1)), b.count) }
}

// tell shows progress, unless some was just shown. The last row of a step always is.
func (b *Batch) tell(step string, done, total int) {
	now, last := time.Now().UnixMilli(), b.shown.Load()
	if done == total || now-last >= 200 && b.shown.CompareAndSwap(last, now) {
		b.say.Send(event.Event{Kind: event.Progress, Step: step, Done: done, Total: total})
	}
}

// whileEndorsed returns a context that ends with the endorsement. That is
// checked before each row starts, and now and then for rows and slots that last.
func (b *Batch) whileEndorsed(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, stop := context.WithCancelCause(ctx)
	check := func() {
		if err := b.plan.Endorsed.Recheck(); err != nil {
			stop(err)
		}
	}
	b.engine.Starting = check
	go func() {
		for ticks := time.Tick(250 * time.Millisecond); ; {
			select {
			case <-ticks:
				check()
			case <-ctx.Done():
				return
			}
		}
	}()
	return ctx, stop
}

// estimate says how long the batch will take, as far as its rates and padding fix that.
func (b *Batch) estimate() {
	overlap := b.plan.Timing.Overlap(b.plan.Function)
	least, most := b.estimateTogether(overlap)
	hint := ""
	for i := overlap; i < len(b.engine.Steps); i++ {
		s := b.engine.Steps[i]
		most += b.engine.Slot(i)
		if step := b.plan.Function.Order[i]; b.plan.Timing.Pads(step) {
			if least += b.engine.Slot(i); s.Rate == 0 && len(step.Services) > 0 && b.engine.Slot(i) > time.Minute {
				hint = fmt.Sprintf("; with --rate %s=N/s, step %q would take rows/N", step.Services[0].Parsed.Host(), step.Name)
			}
		} else {
			least += b.timeAt(s.Rate)
		}
	}
	rows := text.Count(b.count, "row")
	if b.bad > 0 {
		rows += fmt.Sprintf(" (%d bad)", b.bad)
	}
	b.say.Notice("%s; estimate: from %v, up to %v if every row takes its whole time limit%s", rows, least.Round(time.Second), most.Round(time.Second), hint)
}

// estimateTogether is for the first n steps, which overlap. Rows pass through them at the
// pace of the slowest, and the last row then has the longest chain of them to go.
func (b *Batch) estimateTogether(n int) (least, most time.Duration) {
	f := b.plan.Function
	var slowest, longest time.Duration
	chains := map[*contract.Node]time.Duration{}
	for i, step := range f.Order[:n] {
		s, limit := b.engine.Steps[i], step.Task.Limits.Timeout
		if lanes := b.plan.Timing.Lanes(f, true); lanes > 0 {
			limit = turns.Stretch(limit, lanes)
		}
		var start time.Duration
		for _, source := range flow.Sources(step.Node) {
			start = max(start, chains[source])
		}
		chains[step.Node] = start + limit + engine.Grace(step.Task)
		least, longest = max(least, b.timeAt(s.Rate)), max(longest, chains[step.Node])
		slowest = max(slowest, least, b.timeAt(float64(s.Jobs)/limit.Seconds()))
	}
	return least, slowest + longest
}

// timeAt returns how long the rows take at so many a second, where 0 is any number.
func (b *Batch) timeAt(rate float64) time.Duration {
	if rate == 0 {
		return 0
	}
	const century = 100 * 365 * 24 * 3600
	return time.Duration(min(float64(b.count-b.bad)/rate, century) * float64(time.Second))
}
