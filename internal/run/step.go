package run

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/event"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/plan"
	"example.com/cordon/internal/sandbox"
	"example.com/cordon/internal/seal"
	"example.com/cordon/internal/turns"
	"example.com/cordon/internal/value"
)

// A step gathers the log, the denials and the traffic of one step, over all its uses.
type step struct {
	plan.Step
	x           *execution
	task        sandbox.Task
	egress      *egress.Plan
	log         event.TaskLog
	held        capped // takes the log's place behind a gate
	first       use    // a call's only one
	certificate atomic.Pointer[seal.Certificate]

	mu     sync.Mutex
	usage  egress.Usage
	denied map[egress.Denial]bool
	failed map[string]bool
}

// maxShown bounds a step's denials, and its failures to reach a service, that the caller is told of.
const maxShown = 50

func newStep(x *execution, planned plan.Step, task sandbox.Task) *step {
	s := &step{Step: planned, x: x, task: task, log: event.TaskLog{To: x.events, Step: planned.Name}}
	s.first.step = s
	return s
}

// A StepError is why a step could not be prepared.
type StepError struct {
	Step string
	Err  error
}

func (e StepError) Error() string { return fmt.Sprintf("step %q: %v", e.Step, e.Err) }

// Unwrap makes a refusal of a step that cannot run here as its author wrote it.
func (e StepError) Unwrap() error {
	if fault.CauseOf(e.Err) == fault.Seal || errors.Is(e.Err, fault.ErrInvalid) {
		return fault.Refused("%s", e.Err.Error())
	}
	return e.Err
}

// prepare does all that comes before the call's first step.
func (s *step) prepare(ctx context.Context) (err error) {
	if s.egress, err = s.x.Network.Prepare(ctx, s.Rules); err == nil {
		err = s.task.Prepare(ctx, s.x.space)
	}
	if err == nil && s.Resident {
		err = s.first.reserve(ctx)
	}
	if err != nil {
		return StepError{s.Name, err}
	}
	return nil
}

// deny tells the caller of each denial once. A build may ask one host for a
// thousand paths, so those that one more service would allow count as the same.
func (s *step) deny(d egress.Denial) {
	shown, key := event.Event{Kind: event.Denial, Step: s.Name, Text: d.String(), Request: d.Request}, d
	if d.Allow != "" && (d.Reason == egress.NotListed || d.Reason == egress.OutsidePrefix) {
		shown.Allow, key = d.Allow, egress.Denial{Allow: d.Allow}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !isNews(&s.denied, key, maxShown+1) {
		return
	}
	if len(s.denied) > maxShown {
		shown = event.Event{Kind: event.Notice, Text: "more requests were denied; the receipt counts them"}
	}
	s.x.events.Send(shown)
}

// isNews adds key to a set that has room for most, and reports whether it was added.
func isNews[K comparable](seen *map[K]bool, key K, most int) bool {
	if (*seen)[key] || len(*seen) == most {
		return false
	}
	if *seen == nil {
		*seen = map[K]bool{}
	}
	(*seen)[key] = true
	return true
}

// A use is a step of one call or row, and the engine's Task. Each has its own
// connections and caps, so that one row cannot spoil another.
type use struct {
	*step
	reserved sandbox.Reserved
	session  *egress.Session
	written  atomic.Int64
	rowLog   *event.TaskLog // in a batch, what leads to the step's log
	cutOff   time.Time      // if set, when its task is stopped, whatever is left of its limit
}

func (u *use) reserve(ctx context.Context) (err error) {
	if u.reserved == nil {
		if u.reserved, err = u.task.Reserve(ctx, u.x.space, u.step.Width); err == nil {
			u.session = u.egress.Open(u.Traffic, u.deny)
			u.session.Step = u.Name
		}
	}
	return err
}

func (u *use) Ready(ctx context.Context) error {
	// A slow start and then the whole limit would overrun the slot, if the task so chose.
	// A batch ends its rows in time by itself.
	if u == &u.first && u.x.plan.Timing.Pads(u.Step.Step) {
		u.cutOff = time.Now().Add(u.Task.Limits.Timeout + engine.Grace(u.Task)/2)
	}
	if u.Unhurried {
		if err := u.x.lease.swapProcessors(ctx, u.Needs.Processors, u.x.say); err != nil {
			return fault.Cancelled.Errorf("%w", err)
		}
	}
	if err := u.reserve(ctx); err != nil {
		return err
	}
	if seat := turns.From(ctx); seat != nil {
		u.session.Pace(seat)
	}
	u.session.Begin(u.Task.Limits.Timeout)
	return nil
}

func (u *use) Width() int { return u.step.Width }

func (u *use) Call(ctx context.Context, args []value.Value) (result value.Value, err error) {
	if u.x.Trace != nil {
		began := time.Now()
		defer func() { u.x.Trace(Traced{u.Name, args, result, err, time.Since(began)}) }()
	}
	job := sandbox.Job{Args: args, Egress: u.session, Log: &u.log, Written: &u.written}
	if u.x.gate != nil {
		job.Log = &u.held
	} else if u.rowLog != nil {
		job.Log = u.rowLog
	}
	if !u.cutOff.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, u.cutOff)
		defer cancel()
	}
	sealed, err := u.reserved.Seal(ctx, job)
	if err != nil {
		return nil, err
	}
	defer sealed.Close()
	u.certificate.CompareAndSwap(nil, sealed.Certificate())
	return sealed.Exec(ctx)
}

// advise adds to the step's error its service's last status, and whether trying again could help.
func (u *use) advise(err error) error {
	var last egress.Last
	var called bool
	if u.session != nil {
		last, called = u.session.Last()
	}
	advice := fault.Advice{Service: last.Service, Status: last.Status}
	switch fault.CauseOf(err) {
	case fault.Host, fault.Crash:
		advice.Retry = true
	case fault.Timeout:
		advice.Retry = called || u.Store != nil
	case fault.Trap, fault.Exit, fault.BadResult: // how a task gives up
		advice.Retry = last.Transient()
	}
	return advice.On(err)
}

func (u *use) tellFailures() {
	failures := u.session.Failures()
	u.mu.Lock()
	defer u.mu.Unlock()
	for _, failure := range failures {
		if isNews(&u.failed, failure, maxShown) {
			u.x.events.Notice("step %q: %s", u.Name, failure)
		}
	}
}

// End may be repeated.
func (u *use) End(ctx context.Context) {
	if u.reserved == nil {
		return
	}
	if u == &u.first {
		u.log.Close()
	} else {
		u.rowLog.Close()
	}
	usage := u.session.Close()
	u.mu.Lock()
	u.usage.Add(usage)
	u.mu.Unlock()
	if !errors.Is(ctx.Err(), context.Canceled) { // after a Ctrl-C, a broken request is not the service's doing
		u.tellFailures()
	}
	reserved := u.reserved
	u.reserved = nil
	turns.From(ctx).Later(func() { reserved.Release(ctx) })
}
