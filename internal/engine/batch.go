package engine

import (
	"context"
	"errors"
	"math"
	"sync"
	"syscall"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/turns"
	"example.com/cordon/internal/value"
)

// A Table holds a record for each row. Get returns nil for a row with none, and to Put nil removes one.
type Table interface {
	Get(row int) ([]byte, error)
	Put(row int, record []byte) error
	// Has takes no time that depends on the record.
	Has(row int) bool
}

// A Batch is many calls of one function. Steps that overlap each work through the
// rows at their own pace. Any other runs for all its rows and then the next does, so a
// padded step waits once and not for each row.
type Batch struct {
	Function     *flow.Function
	Timing       Timing
	Clock        func() turns.Clock // as in Call
	PseudonymKey []byte             // as in Call
	Steps        []BatchStep        // in Function.Order
	// Finished has a record for each step that has run, its padding included.
	// With the steps' Results, it is what an interrupted batch resumes from.
	Finished Table
	Waiting  func(step string, wait time.Duration) // as in Call
	Progress func(step int)                        // if set, is told of each row that a step is done with
	Starting func()                                // if set, precedes each step of each row, and may end the context of Run
	Advise   func(Task, error) error               // if set, adds to the error of a row's task

	rows, runnable, finished int
	results                  map[*contract.Node]Table
	passed                   map[*contract.Node]*frontier
	resumed                  []bool // by step: it finished before an interruption
}

// A BatchStep is how one step runs in a batch.
type BatchStep struct {
	// Open returns the step's task for one row, with a budget of its own.
	Open func(row int) Task
	Jobs int     // how many rows run at once
	Rate float64 // how many rows may start in a second; 0 for any number
	// Bound holds only what the step reads of each row, so that reading it back
	// takes no time that depends on the rest. Results holds what became of it.
	Bound, Results Table
}

// Add appends a row, before Run. A nil input is a bad row, which no step sees.
func (b *Batch) Add(ctx context.Context, input value.Value) error {
	if err := checkKey(b.Function, b.PseudonymKey); err != nil {
		return err
	}
	row := b.rows
	if b.rows++; input == nil {
		return nil
	}
	b.runnable++
	inputs := inputSource(input, b.PseudonymKey)
	for i, step := range b.Function.Order {
		var bound binding
		bound.fill(ctx, step.Node, contract.FromInput, inputs)
		if err := b.Steps[i].Bound.Put(row, bound.encode(step.Node)); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// Slot returns the time that the i-th step takes if it is padded: rows / rate,
// then its limit for the last row, then its grace. The rate is the step's, or
// else the least that its jobs guarantee.
func (b *Batch) Slot(i int) time.Duration {
	step, s := b.Function.Order[i], b.Steps[i]
	seconds := float64(b.runnable) * step.Task.Limits.Timeout.Seconds() / float64(s.Jobs)
	if s.Rate > 0 {
		seconds = float64(b.runnable) / s.Rate
	}
	const century = 100 * 365 * 24 * 3600
	return time.Duration(math.Ceil(min(seconds, century)*1e9)) + Slot(step)
}

// Run runs each step that has not finished. An Outcome's Err is that of the
// first of its rows to fail. Only the end of ctx stops the batch early.
func (b *Batch) Run(ctx context.Context) ([]Outcome, error) {
	b.results, b.passed, b.resumed = map[*contract.Node]Table{}, map[*contract.Node]*frontier{}, make([]bool, len(b.Steps))
	for i, step := range b.Function.Order {
		b.results[step.Node] = b.Steps[i].Results
		done, _ := b.Finished.Get(i) // if unreadable, its rows' own records still count
		b.passed[step.Node] = newFrontier(b.Steps[i].Jobs)
		if b.resumed[i] = done != nil && b.complete(i); b.resumed[i] {
			b.passed[step.Node].finish()
		}
	}
	outcomes := schedule{b.Function, b.Timing, true, b.Clock, b.Waiting}.run(ctx, b)
	for i := range outcomes {
		if !outcomes[i].Padded { // it has no slot to keep
			outcomes[i].Overrun = 0
		}
		if b.resumed[i] {
			outcomes[i].Err = b.firstFailure(i) // now that no service can time the search
		}
	}
	if ctx.Err() != nil {
		return outcomes, fault.Failed("the batch was interrupted: %w", ctx.Err())
	}
	b.finishBefore(len(b.Steps))
	return outcomes, nil
}

// A step that was cut short takes its whole slot again: how far it had got is not for a later service to see.
func (b *Batch) slot(i int) time.Duration {
	if b.resumed[i] {
		return 0
	}
	return b.Slot(i)
}

func (b *Batch) do(ctx context.Context, i int, slotEnd time.Time) (bool, error) {
	if i >= b.Timing.Overlap(b.Function) {
		b.finishBefore(i)
	}
	step, rows := b.Function.Order[i], ctx
	if b.Timing.Pads(step) {
		var cancel context.CancelFunc
		rows, cancel = context.WithDeadline(ctx, slotEnd.Add(-Grace(step.Task)))
		defer cancel()
	}
	err := b.runStep(rows, i)
	if ctx.Err() != nil {
		err = errCancelled
	}
	return false, err
}

// Each row waits for what it reads, and ends its own task.
func (*Batch) await([]chan struct{}) {}

func (b *Batch) end(_ context.Context, i int) { b.passed[b.Function.Order[i].Node].finish() }

// finishBefore records that the steps before the i-th have run, with their padding.
func (b *Batch) finishBefore(i int) {
	for ; b.finished < i; b.finished++ {
		_ = b.Finished.Put(b.finished, []byte{1}) // without it, resuming only looks over the rows again
	}
}

// complete reports whether the i-th step has left no row to do.
func (b *Batch) complete(i int) bool {
	for row := range b.rows {
		if s := b.Steps[i]; !s.Results.Has(row) && s.Bound.Has(row) {
			return false
		}
	}
	return true
}

// firstFailure finds the error of a step that finished before an interruption.
func (b *Batch) firstFailure(i int) error {
	for row := range b.rows {
		if bound, _ := b.Steps[i].Bound.Get(row); bound == nil { // a bad row, which no step runs
			continue
		}
		if err := readResult(b.Steps[i].Results, row).Err; err != nil {
			return err
		}
	}
	return nil
}

// runStep runs the i-th step for each row, until slot ends.
func (b *Batch) runStep(slot context.Context, i int) (first error) {
	s, passed := b.Steps[i], b.passed[b.Function.Order[i].Node]
	var (
		workers sync.WaitGroup
		failure sync.Once
		pace    = pacer{rate: s.Rate}
	)
	for job := range s.Jobs {
		workers.Go(func() {
			for row := passed.take(job); row < b.rows && slot.Err() == nil; row = passed.take(job) {
				if err := b.runRow(slot, i, row, &pace); err != nil {
					failure.Do(func() { first = err })
				}
				if b.Progress != nil {
					b.Progress(i)
				}
			}
		})
	}
	workers.Wait()
	if first == nil && slot.Err() != nil {
		return ErrUnfinished
	}
	return first
}

// runRow runs one step of one row, unless that was done before an interruption.
// Like any other error, one from a table fails this step of this row alone.
func (b *Batch) runRow(slot context.Context, i, row int, pace *pacer) error {
	n, s := b.Function.Order[i].Node, b.Steps[i]
	seat := turns.From(slot)
	seat.Await(slot)
	if record, err := s.Results.Get(row); err != nil {
		return err
	} else if record != nil {
		return decodeResult(record).Err
	}
	record, err := s.Bound.Get(row)
	if record == nil && err == nil {
		return nil
	}
	for _, source := range flow.Sources(n) {
		if b.passed[source].await(row); !b.results[source].Has(row) {
			return ErrUnfinished // what it reads has not failed, and may yet come
		}
	}
	seat.Await(slot) // that wait ended in another lane's turn
	var bound binding
	if err == nil {
		err = bound.decode(record)
	}
	var v value.Value
	if err == nil {
		if !bound.Skip {
			pace.wait(slot)
			seat.Await(slot)
		}
		if b.Starting != nil {
			b.Starting()
		}
		if slot.Err() != nil {
			return ErrUnfinished
		}
		task := s.Open(row)
		v, err = attempt(slot, n, task, &bound, func(from *contract.Node) value.Value { return readResult(b.results[from], row).value })
		if task.End(slot); err != nil && b.Advise != nil {
			err = b.Advise(task, err)
		}
	}
	if err != nil && slot.Err() != nil || errors.Is(err, syscall.ENOSPC) {
		return ErrUnfinished // with no record, so that resuming tries it again
	}
	seat.Await(slot) // a result can be large
	if problem := s.Results.Put(row, encodeResult(v, err)); problem != nil {
		return problem
	}
	return err
}

// ErrUnfinished is the error of a row that another Run would take up.
var ErrUnfinished = fault.Timeout.Errorf("it did not finish within the step's slot, or its result could not be stored")

// Result returns what a call with this row's input would have, after Run.
func (b *Batch) Result(ctx context.Context, row int, input value.Value) (value.Value, error) {
	f := b.Function
	values, outcomes := make([]value.Value, len(f.Steps)), make([]Outcome, len(f.Order))
	for i, step := range f.Order {
		r := readResult(b.Steps[i].Results, row)
		if errors.Is(r.Err, ErrUnfinished) { // even if the function could do without the step
			return nil, fault.Failed("step %q failed: %w", step.Name, r.Err)
		}
		values[step.Index], outcomes[i] = r.value, r.Outcome
	}
	return conclude(ctx, f, inputSource(input, b.PseudonymKey), values, outcomes)
}

// A pacer spaces starts evenly. After a stall it does not make up for lost
// time, beyond the little that a late wake-up costs.
type pacer struct {
	rate float64
	mu   sync.Mutex
	next time.Time
}

func (p *pacer) wait(ctx context.Context) {
	if p.rate == 0 {
		return
	}
	const slack = 50 * time.Millisecond
	p.mu.Lock()
	if now := turns.From(ctx).Now(); now.Sub(p.next) > slack {
		p.next = now
	}
	turn := p.next
	p.next = turn.Add(time.Duration(float64(time.Second) / p.rate))
	p.mu.Unlock()
	sleepUntil(ctx, turn)
}
