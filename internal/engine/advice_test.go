package engine

import (
	"context"
	"errors"
	"testing"

	"example.com/cordon/internal/contract"
	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/value"
)

func twoIdleSteps(t *testing.T) *flow.Function {
	c, err := contract.New(ct.Spec(ct.Of(value.Record, "x", ct.String), ct.Arg{}, ct.Step{Name: "a"}, ct.Step{Name: "b"}))
	if err != nil {
		t.Fatal(err)
	}
	a, err := flow.Analyze(c)
	if err != nil {
		t.Fatal(err)
	}
	return a.Functions[0]
}

func TestRetryMustHoldForEveryFailedStep(t *testing.T) {
	failure := func(status int, retry bool) Outcome {
		return Outcome{Err: fault.Advice{Service: "s", Status: status, Retry: retry}.On(errors.New("boom"))}
	}
	for _, retry := range [][2]bool{{true, true}, {true, false}, {false, true}} {
		err := unhandled(twoIdleSteps(t), []Outcome{failure(503, retry[0]), failure(404, retry[1])})
		step, ok := errors.AsType[*fault.StepError](err)
		if !ok || !errors.Is(err, fault.ErrFailed) || step.Step != "a" || step.Advice != (fault.Advice{Service: "s", Status: 503, Retry: retry[0] && retry[1]}) {
			t.Errorf("%v: got %#v", retry, err)
		}
	}
}

func TestOnlyTheCallsErrorIsAdvised(t *testing.T) {
	call := Call{Function: twoIdleSteps(t), Timing: Open, Tasks: []Task{endsWith{}, endsWith{errors.New("boom")}},
		Advise: func(i int, err error) error { return fault.Advice{Service: "s", Status: 500 + i, Retry: true}.On(err) }}
	_ = call.Read(t.Context(), value.Value(`{"x":""}`))
	_, outcomes, err := call.Run(t.Context())
	if err == nil || err.Error() != `step "b" failed: boom (s last answered 501; trying again could help)` || outcomes[1].Err.Error() != "boom" {
		t.Errorf("got %v and %v", err, outcomes)
	}
}

type endsWith struct{ err error }

func (endsWith) Ready(context.Context) error { return nil }
func (endsWith) Width() int                  { return 1 }
func (endsWith) End(context.Context)         {}
func (e endsWith) Call(context.Context, []value.Value) (value.Value, error) {
	return value.Null, e.err
}
