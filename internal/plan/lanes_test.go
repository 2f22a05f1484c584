package plan

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"example.com/cordon/internal/contract"
	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/trust"
)

func parallel(steps ...ct.Step) contract.Spec {
	spec := function(steps...)
	spec.Parallel = true
	spec.Format = spec.NeededFormat()
	return spec
}

// apart has two lanes, and then a step in none.
func apart() contract.Spec {
	return parallel(step("a", "x", "one"), step("b", "y", "one two"), step("c", "a", ""))
}

func TestTurnsNeedAParallelContract(t *testing.T) {
	_, err := New(endorse(t, online(), trust.Choice{}), "f", Request{Timing: engine.Turns}, large)
	if !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), "parallel = true") {
		t.Errorf("got %v", err)
	}
}

func TestStepsThatOverlapHoldTheirSharesTogether(t *testing.T) {
	for timing, want := range map[engine.Timing]struct {
		share     Resources
		unhurried bool
	}{
		"":            {Resources{512 * mib, 3, 23, 200 + timetable}, true},
		engine.Turns:  {Resources{512 * mib, 3, 23, 200 + timetable}, true},
		engine.Open:   {Resources{768 * mib, 3, 23, 1200}, false},
		engine.Padded: {Resources{256 * mib, 3, 23, 100}, true},
	} {
		if p := planned(t, apart(), Request{Timing: timing}, large); p.Share != want.share || p.Steps[2].Unhurried != want.unhurried {
			t.Errorf("%q: got %+v, and unhurried %v", timing, p.Share, p.Steps[2].Unhurried)
		}
	}
}

func TestStepsThatOverlapMustFitTogether(t *testing.T) {
	for _, c := range []struct {
		spec    contract.Spec
		request Request
		memory  int64
		want    error
	}{
		{apart(), Request{}, 512 * mib, nil},
		{apart(), Request{}, 512*mib - 1, fault.ErrRefused},
		{apart(), Request{Timing: engine.Padded}, 256 * mib, nil},
		{parallel(step("a", "x", "one")), Request{Quarantine: true, Out: "o"}, 256 * mib, nil}, // only its gate is larger
	} {
		if _, err := New(endorse(t, c.spec, trust.Choice{}), "f", c.request, Machine{c.memory, 1024, 2}); !errors.Is(err, c.want) {
			t.Errorf("%+v in %d bytes: got %v", c.request, c.memory, err)
		}
	}
}

func TestEachLaneHasItsOwnPartOfTheMachine(t *testing.T) {
	small := Machine{1 << 40, 1024, 64}
	for _, c := range []struct {
		request Request
		size    Machine
		rates   map[string]float64
		want    string // connections in a call; then in a batch the jobs, rate and connections of each step in a lane; and its sandboxes
	}{
		{Request{}, large, nil, "256 [16 0 256] [16 0 256] 32"},
		{Request{}, small, nil, "64 [16 0 4] [16 0 4] 32"},
		{Request{Jobs: 100}, small, nil, "64 [28 0 2] [28 0 2] 64"},
		{Request{}, Machine{1 << 40, 8, 64}, nil, "1 [1 0 1] [1 0 1] 2"},
		{Request{Timing: engine.Padded}, small, map[string]float64{ct.URL("one"): 10}, "256 [10 10 256] [10 10 256] 10"},
		{Request{}, large, map[string]float64{ct.URL("one"): 10, ct.URL("two"): 3}, "256 [5 5 256] [3 3 256] 8"},
	} {
		single := planned(t, apart(), c.request, c.size)
		p, err := single.Batch(c.rates)
		if err != nil {
			t.Fatal(err)
		}
		of := func(s Step) []any { return []any{s.Jobs, s.Rate, s.Traffic.Connections} }
		if got := fmt.Sprint(single.Steps[0].Traffic.Connections, of(p.Steps[0]), of(p.Steps[1]), p.Share.Sandboxes); got != c.want {
			t.Errorf("got %s, want %s", got, c.want)
		}
		if c.request.Jobs == 0 && c.size == large && p.Steps[2].Jobs != defaultJobs {
			t.Errorf("the step in no lane has %d jobs", p.Steps[2].Jobs)
		}
	}
}

func TestASandboxHasItsOwnCapOnRequests(t *testing.T) {
	size := Machine{1 << 40, 1 << 20, 64}
	own, given := planned(t, apart(), Request{}, size).Steps[0], planned(t, apart(), Request{Requests: 7}, size).Steps[0]
	if own.Traffic.Requests != own.Task.Limits.MaxRequests || given.Traffic.Requests != 7 {
		t.Errorf("got %d and %d", own.Traffic.Requests, given.Traffic.Requests)
	}
}
