package run

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"example.com/cordon/internal/contract"
	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox"
	"example.com/cordon/internal/value"
)

func TestAFailureSaysWhetherToTryAgain(t *testing.T) {
	for _, c := range []struct {
		failure     error
		calls, want bool // the service cannot be reached
	}{
		{fault.Crash.Errorf("gone"), false, true}, {fault.Exit.Errorf("1"), true, true}, {fault.BadResult.Errorf("null"), true, true},
		{errChose, false, false}, {errChose, true, true}, {errHost, false, true}, {fault.Memory.Errorf("full"), true, false},
		{fault.Timeout.Errorf("late"), false, false}, {fault.Timeout.Errorf("late"), true, true},
	} {
		in(t, func(w *world) {
			w.load(function(reads("a", "x", "one")))
			w.tasks["a"].do = func(ctx context.Context, job sandbox.Job) (value.Value, error) {
				if req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://one.example", nil); c.calls {
					_, _ = job.Egress.RoundTrip(req) //nolint:bodyclose // there is no response
				}
				return nil, c.failure
			}
			words := map[bool]string{true: "(trying again could help)", false: "(trying again is unlikely to help)"}[c.want]
			_, err := w.call(xy)
			w.is(err, fault.ErrFailed, words)
			if step, ok := errors.AsType[*fault.StepError](err); !ok || step.Step != "a" || step.Retry != c.want {
				w.Errorf("got %#v", err)
			}
			_, out, _ := w.batch(&Batch{}, xy)
			w.has(out, words)
		})
	}
}

func TestTheEstimateOfStepsThatOverlap(t *testing.T) {
	for _, c := range []struct {
		timing engine.Timing
		reads  string
		rates  map[string]float64
		want   string
	}{
		{engine.Open, "y", nil, "from 0s, up to 11s "},
		{engine.Open, "a", nil, "from 0s, up to 13s "},
		{engine.Open, "y", map[string]float64{"http://one.example": 0.1, "http://two.example": 0.2}, "from 1m40s, up to 1m41s "},
		{engine.Turns, "y", nil, "from 0s, up to 46s "},
	} {
		in(t, func(w *world) {
			spec := ct.Spec(input, ct.Arg{}, reads("a", "x", "one"), reads("b", c.reads, "two"))
			spec.Parallel, spec.Format = true, contract.LatestFormat
			w.request.Timing, w.request.Jobs = c.timing, 1
			w.load(spec)
			x, b := w.runner.begin(), rowsOf(xy, xy, xy, xy, xy, xy, xy, xy, xy, xy)
			b.Rates = c.rates
			w.must(b.read(w.ctx, x))
			b.estimate()
			x.close()
			w.has(w.said(), c.want)
		})
	}
}
