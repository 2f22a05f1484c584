package run

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/release"
	"example.com/cordon/internal/value"
)

// A Call is one call of the function.
type Call struct {
	Input  []byte      // a JSON object of its parameters
	Result value.Value // set by Execute, unless the output is gated

	engine engine.Call
	output value.Value
}

func (c *Call) read(ctx context.Context, x *execution) error {
	f := x.plan.Function
	input, err := x.space.Read(ctx, f.Func, c.Input)
	if err != nil {
		return fmt.Errorf("input: %w", err)
	}
	c.engine = engine.Call{Function: f, Timing: x.plan.Timing, Clock: x.clock, PseudonymKey: x.pseudonymKey, Waiting: x.waiting}
	c.engine.Advise = func(i int, err error) error { return x.steps[i].first.advise(err) }
	return c.engine.Read(ctx, input)
}

func (c *Call) run(ctx context.Context, x *execution) (outcomes []engine.Outcome, err error) {
	for _, s := range x.steps {
		c.engine.Tasks = append(c.engine.Tasks, &s.first)
	}
	if c.output, outcomes, err = c.engine.Run(ctx); err == nil {
		x.noteHandled(outcomes)
	}
	return outcomes, err
}

func (c *Call) deliver(ctx context.Context, x *execution, pass release.Pass, err error) error {
	if err != nil {
		return err
	}
	if c.Result, err = pass.Deliver(ctx, x.out(), x.plan.Function.Type.Result, c.output); ctx.Err() != nil || x.plan.Files.Inline {
		return err
	}
	return x.rescue(err, x.space.Dir(), "", "the steps' files")
}

// Under the screen, hold fails only for what no task chose.
func (c *Call) hold(ctx context.Context, x *execution, failure error) error {
	g, steps := x.gate, x.record.Steps
	var lost error
	if failure == nil {
		lost = g.holdResult(context.WithoutCancel(ctx), x.plan.Function.Type.Result, c.output)
	}
	for _, s := range x.steps {
		lost = errors.Join(lost, g.holdBytes(s.Name+".log", s.held.bytes()))
	}
	g.arguments = c.Input
	problem := g.pass(ctx, failure, lost)
	switch {
	case !x.plan.Output.Screens():
		return errors.Join(failure, problem)
	case len(steps) == 0:
	case conditional(x.steps[0].Node): // whether it was even tried is a bit of the input, of the author's choice
		x.record.Steps[0].Certificate = nil
	case steps[0].Certificate != nil: // a task has run
	case steps[0].Cause == fault.Seal:
		return fault.Refused("the sandbox of step %q was not as planned; see %s", steps[0].Name, g.held.AuditPath())
	case steps[0].Cause == fault.Host:
		return fmt.Errorf("step %q could not be started; see %s", steps[0].Name, g.held.AuditPath())
	}
	return problem
}

// conditional reports whether the input decides if a first step's task is called.
func conditional(n *contract.Node) bool {
	return n.When != nil || n.Each != nil || slices.ContainsFunc(n.Paths(), func(p *contract.Path) bool { return !p.Optional && p.Count(contract.Case) > 0 })
}
