package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"example.com/cordon/internal/contract"
	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/value"
)

// withConstant gives the step of this name a constant for its argument "b".
func withConstant(spec contract.Spec, step string) contract.Spec {
	spec.Functions["f"].Steps[step].Args["b"] = contract.Arg{Const: `"fixed"`}
	return spec
}

func TestEachIsCalledOnlyWithWholeArguments(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		spec := ct.Spec(input, ct.Arg{}, ct.Step{Name: "a", Each: "rows", Args: []ct.Arg{arg("item.note.some", ct.String), name}})
		var calls atomic.Int64
		_, _, err := newCall(t, withConstant(spec, "a"), map[string]body{"a": func(_ context.Context, args []value.Value) (value.Value, error) {
			if calls.Add(1); args[0] == nil || string(args[1]) != `"fixed"` {
				t.Errorf("called with %q", args)
			}
			return value.Null, nil
		}}).on(t.Context(), parse(t, input, sample))
		if err != nil || calls.Load() != 2 {
			t.Errorf("%d calls: %v", calls.Load(), err)
		}
	})
}

func TestAnEachThatIsCutShortStartsNoMoreAndHasNoResult(t *testing.T) {
	const elements = 1000
	n, task := nodeOf(t, with(passes("a", number), "", "rows", "")), &fakeTask{body: echo}
	b := filled(t.Context(), n, inputSource(withRows(t, elements), nil))
	if v, err := each(endingAfter(0), n, task, &b); !errors.Is(err, context.Canceled) {
		t.Errorf("got %.20s, %v", v, err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if work := testing.AllocsPerRun(1, func() { _, _ = each(ctx, n, task, &b) }); work >= elements {
		t.Errorf("%v allocations", work)
	}
}

func TestWhyACallHasNoResult(t *testing.T) {
	failing := func(n int) (steps []ct.Step) {
		for i := range n {
			steps = append(steps, passes(fmt.Sprint("s", i), name))
		}
		return steps
	}
	bodies := map[string]body{}
	for _, step := range failing(6) {
		bodies[step.Name] = fail
	}
	pay := arg("pay", input.Fields[input.Index("pay")].Type)
	for want, spec := range map[string]contract.Spec{
		`step "s4" failed: boom`:             ct.Spec(input, ct.Arg{}, failing(5)...),
		`step "s4" failed: boom; and 1 more`: ct.Spec(input, ct.Arg{}, failing(6)...),
		"because another case holds":         ct.Spec(input, arg("a.card", ct.String), passes("a", pay)),
	} {
		synctest.Test(t, func(t *testing.T) {
			if _, _, err := newCall(t, spec, bodies).on(t.Context(), parse(t, input, sample)); !strings.HasSuffix(fmt.Sprint(err), want) {
				t.Errorf("got %v, want %s", err, want)
			}
		})
	}
}

func TestABrokenSealIsNotReportedAsATimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, outcomes, _ := newCall(t, twoServices(""), map[string]body{"a": func(ctx context.Context, _ []value.Value) (value.Value, error) {
			<-ctx.Done()
			return nil, fault.Seal.Errorf("drift")
		}}).on(t.Context(), parse(t, input, sample))
		if fault.CauseOf(outcomes[0].Err) != fault.Seal {
			t.Errorf("%+v", outcomes)
		}
	})
}

func TestACancelledCallStartsAndAnnouncesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		call := newCall(t, twoServices(""), map[string]body{"a": func(context.Context, []value.Value) (value.Value, error) {
			cancel()
			return nil, fault.Crash.Errorf("killed")
		}})
		call.Waiting = func(step string, _ time.Duration) { t.Errorf("told that %s waits", step) }
		_, outcomes, _ := call.on(ctx, parse(t, input, sample))
		if fault.CauseOf(outcomes[0].Err) != fault.Cancelled || fault.CauseOf(outcomes[1].Err) != fault.Cancelled {
			t.Errorf("%+v", outcomes)
		}
	})
}

func TestAStepThatFillsItsSlotDoesNotWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pad(t.Context(), "a", time.Now(), func(_ string, wait time.Duration) { t.Errorf("told of a wait of %v", wait) })
	})
}

func TestFullTimingPadsOnlyWhatALaterCallCouldShow(t *testing.T) {
	if Full.Pads(flow.Step{}) {
		t.Error("it pads every step")
	}
}

func TestAVMHasALongerGrace(t *testing.T) {
	if got := Grace(contract.Task{Kind: contract.VM}); got != 2*time.Second {
		t.Errorf("got %v", got)
	}
}
