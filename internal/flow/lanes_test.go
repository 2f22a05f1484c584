package flow_test

import (
	"fmt"
	"testing"

	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/flow"
)

func parallel(t *testing.T, steps ...ct.Step) *flow.Function {
	t.Helper()
	spec := ct.Spec(input, ct.Arg{}, steps...)
	spec.Parallel = true
	spec.Format = spec.NeededFormat()
	return analyze(t, spec).Functions[0]
}

func TestLanes(t *testing.T) {
	also := func(s ct.Step, path string) ct.Step {
		s.Args = append(s.Args, arg(path, ct.String)...)
		return s
	}
	a, street := reads("a", "name", "crm"), "address.street"
	for want, steps := range map[string][]ct.Step{
		"[] 0 false":         {reads("a", "name", "")},
		"[a0] 1 false":       {a, reads("b", street, "")},
		"[a0 b0] 1 false":    {a, reads("b", "name", "geo")},
		"[a0 b1] 2 true":     {a, reads("b", street, "geo")},
		"[a0 c1] 2 true":     {a, also(reads("c", "name", "geo"), street)},
		"[a0 d1] 2 true":     {a, reads("d", "", "geo")},
		"[a0 b1] 2 false":    {reads("a", "name", ""), also(reads("b", "a", "geo"), street)},
		"[a0 b1 c0] 2 true":  {a, also(reads("b", "a", "geo"), street), reads("c", "a", "crm")},
		"[a0 b1 c2] 3 false": {a, also(reads("b", "a", ""), street), also(reads("c", "b", "geo"), "address.postcode")},
	} {
		f, lanes := parallel(t, steps...), []string{}
		for _, step := range f.Order[:f.InLanes] {
			lanes = append(lanes, fmt.Sprint(step.Name, step.Lane))
		}
		equal(t, "lanes", fmt.Sprint(lanes, f.Lanes, f.Contended), want)
		if f = function(t, steps...); f.InLanes+f.Lanes+f.Overlapping() != 0 || f.Contended {
			t.Errorf("%s: it has lanes without parallel", want)
		}
	}
}

func TestOnlySoManyStepsOverlap(t *testing.T) {
	const most = flow.MaxOverlap
	for _, c := range []struct{ online, offline, inLanes, overlapping int }{
		{most, 0, most, most}, {most + 1, 0, 0, 0}, {2, most - 2, 2, most}, {2, most - 1, 2, 2},
	} {
		var steps []ct.Step
		for i := range c.online {
			steps = append(steps, reads(fmt.Sprint("a", i), "name", "crm"))
		}
		for i := range c.offline {
			steps = append(steps, reads(fmt.Sprint("b", i), "name", ""))
		}
		if f := parallel(t, steps...); f.InLanes != c.inLanes || f.Overlapping() != c.overlapping {
			t.Errorf("%+v: got %d and %d", c, f.InLanes, f.Overlapping())
		}
	}
}

func TestOpenTimingRevealsEveryStepThatOverlaps(t *testing.T) {
	f := parallel(t, reads("a", "name", "crm"), reads("b", "address.street", ""))
	equal(t, "reveals", f.TimingReveals(), "map[crm:[address.street]]")
}
