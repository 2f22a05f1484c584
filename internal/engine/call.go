package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/turns"
	"example.com/cordon/internal/value"
)

// A Call is one call of a function, with everything prepared.
type Call struct {
	Function *flow.Function
	Tasks    []Task // in Function.Order
	Timing   Timing
	Clock    func() turns.Clock // of each lane; nil only in a simulation
	// PseudonymKey is the caller's key for this contract's name. Function.Pseudonyms says whether it is needed.
	PseudonymKey []byte
	// Waiting, if set, is told when a padded step starts to wait out its slot.
	Waiting func(step string, wait time.Duration)
	// Advise, if set, adds to the error of the i-th step what the call's error should say of it.
	Advise func(i int, err error) error

	inputs   *source
	bindings []binding     // in Function.Order
	values   []value.Value // by the step's index
}

// Read gives each step what it reads of the input, with its views taken. The time that this takes depends
// on the whole input, so it comes before all that a service can date, such as a DNS query.
func (c *Call) Read(ctx context.Context, input value.Value) error {
	if err := checkKey(c.Function, c.PseudonymKey); err != nil {
		return err
	}
	order := c.Function.Order
	c.inputs, c.bindings, c.values = inputSource(input, c.PseudonymKey), make([]binding, len(order)), make([]value.Value, len(order))
	for i, step := range order {
		c.bindings[i].fill(ctx, step.Node, contract.FromInput, c.inputs)
	}
	return nil
}

// Run calls the function, after a Read that succeeded. It returns an Outcome for each step, in
// order. Only the end of ctx stops it early.
func (c *Call) Run(ctx context.Context) (value.Value, []Outcome, error) {
	outcomes := schedule{c.Function, c.Timing, false, c.Clock, c.Waiting}.run(ctx, c)
	if ctx.Err() != nil {
		return nil, outcomes, fault.Failed("the call was cancelled: %w", ctx.Err())
	}
	advised := slices.Clone(outcomes)
	for i, out := range outcomes {
		if out.Err != nil && c.Advise != nil {
			advised[i].Err = c.Advise(i, out.Err)
		}
	}
	result, err := conclude(ctx, c.Function, c.inputs, c.values, advised)
	return result, outcomes, err
}

func (*Call) await(sources []chan struct{}) {
	for _, ended := range sources {
		<-ended
	}
}

func (c *Call) slot(i int) time.Duration { return Slot(c.Function.Order[i]) }

func (c *Call) do(ctx context.Context, i int, _ time.Time) (bool, error) {
	n := c.Function.Order[i].Node
	v, err := attempt(ctx, n, c.Tasks[i], &c.bindings[i], byIndex(c.values))
	c.values[n.Index] = v
	return err == nil && v == nil, err
}

func (c *Call) end(ctx context.Context, i int) { c.Tasks[i].End(ctx) }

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
			return nil, whyNone(f, p, values, outcomes)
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
	var first *fault.StepError
	for i, step := range f.Order {
		if outcomes[i].Err == nil {
			continue
		}
		if handled == nil {
			handled = readWithQuestionMark(f)
		}
		if !handled[step.Node] {
			failures = append(failures, fmt.Sprintf("step %q failed: %v", step.Name, outcomes[i].Err))
			this := &fault.StepError{Step: step.Name, Advice: fault.AdviceOf(outcomes[i].Err)}
			first = cmp.Or(first, this)
			first.Retry = first.Retry && this.Retry
		}
	}
	if failures == nil {
		return nil
	}
	const most = 5
	if more := len(failures) - most; more > 0 {
		failures = append(failures[:most], fmt.Sprintf("and %d more", more))
	}
	first.Message = strings.Join(failures, "; ")
	return first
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

func whyNone(f *flow.Function, p *contract.Path, values []value.Value, outcomes []Outcome) error {
	because := fmt.Sprintf("%s has no result: %s has no value, because", f.Name, p.Text)
	for i, step := range f.Order {
		switch {
		case step.Node != p.Step || values[step.Index] != nil:
		case outcomes[i].Skipped:
			return fault.Failed("%s step %q was skipped", because, step.Name)
		default:
			err := outcomes[i].Err
			return &fault.StepError{Step: step.Name, Advice: fault.AdviceOf(err), Message: fmt.Sprintf("%s step %q failed: %v", because, step.Name, err)}
		}
	}
	return fault.Failed("%s another case holds", because)
}
