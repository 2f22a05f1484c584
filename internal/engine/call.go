package engine

import (
	"context"
	"fmt"
	"strings"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/value"
)

// A Call is one call of a function, with everything prepared.
type Call struct {
	Function *flow.Function
	Tasks    []Task // in Function.Order
	Timing   Timing
	// Begin, if set, is called once the input has been read, and may fill in Tasks.
	// It is the place for all that a service or a task can date, such as a DNS
	// query: the time that reading takes depends on the whole input.
	Begin func() error
	// Waiting, if set, is told when a padded step starts to wait out its slot.
	Waiting func(step string, wait time.Duration)
}

// An Outcome is what became of a step.
type Outcome struct {
	Skipped bool
	Err     error // with a fault.Cause, if it failed
	Padded  bool
	Overrun time.Duration // how far it went past its slot
}

// Run calls the function. It returns an Outcome for each step, in order,
// unless it was refused before the first. Only the end of ctx stops it early.
func (c Call) Run(ctx context.Context, input value.Value) (value.Value, []Outcome, error) {
	f := c.Function
	bindings, inputs := make([]binding, len(f.Order)), inputSource(input)
	for i, step := range f.Order {
		bindings[i].fill(ctx, step.Node, contract.FromInput, inputs)
	}
	if c.Begin != nil {
		if err := c.Begin(); err != nil {
			return nil, nil, err
		}
	}
	if deadline, ok := ctx.Deadline(); ok {
		if err := CheckDeadline(f, time.Until(deadline)); err != nil {
			return nil, nil, err
		}
	}
	values, outcomes := make([]value.Value, len(f.Steps)), make([]Outcome, len(f.Order))
	for i, step := range f.Order {
		out := &outcomes[i]
		end := time.Now().Add(Slot(step))
		if out.Err = errCancelled; ctx.Err() == nil {
			values[step.Index], out.Err = attempt(ctx, step.Node, c.Tasks[i], &bindings[i], byIndex(values))
		}
		out.Skipped = out.Err == nil && values[step.Index] == nil
		c.Timing.settle(ctx, step, end, c.Tasks[i].End)
		if out.Overrun = max(time.Since(end), 0); c.Timing.Pads(step) {
			out.Padded, out.Overrun = true, pad(ctx, step.Name, end, c.Waiting)
		}
	}
	if ctx.Err() != nil {
		return nil, outcomes, fault.Failed("the call was cancelled: %w", ctx.Err())
	}
	result, err := conclude(ctx, f, inputs, values, outcomes)
	return result, outcomes, err
}

var errCancelled = fault.Cancelled.Errorf("cancelled")

// conclude returns the function's result, or why it failed.
func conclude(ctx context.Context, f *flow.Function, inputs *source, values []value.Value, outcomes []Outcome) (value.Value, error) {
	if err := unhandled(f, outcomes); err != nil {
		return nil, err
	}
	steps, parts := stepSource(byIndex(values)), make([]value.Value, len(f.Returns))
	for i, p := range f.Returns {
		from := inputs
		if p.Root == contract.FromStep {
			from = steps
		}
		var err error
		if parts[i], err = from.read(ctx, p); err != nil {
			return nil, fault.Failed("returns %s: %w", p.Text, err)
		}
		if parts[i] == nil {
			return nil, fault.Failed("%s has no result: %s has no value, because %s", f.Name, p.Text, whyNone(f, p, values, outcomes))
		}
	}
	switch {
	case f.ByField:
		return value.NewRecord(f.Type.Result.Fields, parts), nil
	case len(parts) == 0:
		return value.Null, nil
	default:
		return parts[0], nil
	}
}

// unhandled reports the steps that failed and that nothing reads with "?".
func unhandled(f *flow.Function, outcomes []Outcome) error {
	var handled map[*contract.Node]bool
	var failures []string
	for i, step := range f.Order {
		if outcomes[i].Err == nil {
			continue
		}
		if handled == nil {
			handled = readWithQuestionMark(f)
		}
		if !handled[step.Node] {
			failures = append(failures, fmt.Sprintf("step %q failed: %v", step.Name, outcomes[i].Err))
		}
	}
	if failures == nil {
		return nil
	}
	const most = 5
	if more := len(failures) - most; more > 0 {
		failures = append(failures[:most], fmt.Sprintf("and %d more", more))
	}
	return fault.Failed("%s", strings.Join(failures, "; "))
}

func readWithQuestionMark(f *flow.Function) map[*contract.Node]bool {
	handled := map[*contract.Node]bool{}
	note := func(paths []*contract.Path) {
		for _, p := range paths {
			if p.Optional && p.Root == contract.FromStep {
				handled[p.Step] = true
			}
		}
	}
	note(f.Returns)
	for _, n := range f.Steps {
		note(n.Paths())
	}
	return handled
}

func whyNone(f *flow.Function, p *contract.Path, values []value.Value, outcomes []Outcome) string {
	for i, step := range f.Order {
		switch {
		case step.Node != p.Step || values[step.Index] != nil:
		case outcomes[i].Skipped:
			return fmt.Sprintf("step %q was skipped", step.Name)
		default:
			return fmt.Sprintf("step %q failed: %v", step.Name, outcomes[i].Err)
		}
	}
	return "another case holds"
}
