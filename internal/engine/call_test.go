package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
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

// These tests run on synctest's fake clock, with Go functions for tasks. The
// same behaviour under Wasmtime is in package e2e.

type body func(ctx context.Context, args []value.Value) (value.Value, error)

type fakeTask struct {
	body
	starting, ending time.Duration
	broken           error
	width            int // if not 3
	ended            int
}

func (f *fakeTask) Call(ctx context.Context, args []value.Value) (value.Value, error) {
	return f.body(ctx, args)
}
func (f *fakeTask) Ready(context.Context) error { time.Sleep(f.starting); return f.broken }
func (f *fakeTask) Width() int                  { return cmp.Or(f.width, 3) }
func (f *fakeTask) End(context.Context)         { f.ended++; time.Sleep(f.ending) }

// on reads an input and runs.
func (c Call) on(ctx context.Context, input value.Value) (value.Value, []Outcome, error) {
	c.PseudonymKey = testKey
	if err := c.Read(ctx, input); err != nil {
		return nil, nil, err
	}
	return c.Run(ctx)
}

func echo(_ context.Context, args []value.Value) (value.Value, error) { return args[0], nil }

func fail(context.Context, []value.Value) (value.Value, error) { return nil, fault.Trap.Errorf("boom") }

func failWith(err error) body {
	return func(context.Context, []value.Value) (value.Value, error) { return nil, err }
}

func spend(ctx context.Context, d time.Duration) error {
	sleepUntil(ctx, time.Now().Add(d))
	return ctx.Err()
}

func taking(d time.Duration) body {
	return func(ctx context.Context, args []value.Value) (value.Value, error) { return args[0], spend(ctx, d) }
}

func analyze(t *testing.T, spec contract.Spec) *flow.Function {
	t.Helper()
	return analyzeAll(t, spec).Functions[0]
}

func analyzeAll(t *testing.T, spec contract.Spec) *flow.Analysis {
	t.Helper()
	c, err := contract.New(spec)
	if err != nil {
		t.Fatal(err)
	}
	a, err := flow.Analyze(c)
	if err != nil {
		t.Fatal(err)
	}
	return a
}

// newCall makes a call whose tasks echo their first argument, except those given.
func newCall(t *testing.T, spec contract.Spec, bodies map[string]body) Call {
	c := Call{Function: analyze(t, spec), Timing: Padded}
	for _, step := range c.Function.Order {
		task := &fakeTask{body: echo}
		if b := bodies[step.Name]; b != nil {
			task.body = b
		}
		c.Tasks = append(c.Tasks, task)
	}
	return c
}

func parse(t *testing.T, typ *value.Type, json string) value.Value {
	t.Helper()
	v, err := value.Parse(typ, []byte(json))
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func arg(path string, t *value.Type) ct.Arg { return ct.Arg{Path: path, Type: t} }

func passes(name string, from ct.Arg) ct.Step {
	return ct.Step{Name: name, Args: []ct.Arg{from}, Result: from.Type}
}

func with(s ct.Step, when, each, services string) ct.Step {
	s.When, s.Each, s.Services = when, each, services
	return s
}

var (
	row   = ct.Of(value.Record, "n", ct.U8, "note", ct.Option(ct.String))
	input = ct.Of(value.Record, "name", ct.String, "yes", ct.Bool, "no", ct.Bool, "rows", ct.List(row),
		"tip", ct.Option(ct.U8), "pay", ct.Of(value.Variant, "cash", nil, "card", ct.String))
	sample = `{"name": "A", "yes": true, "no": false, "rows": [{"n": 1, "note": "x"}, {"n": 2}, {"n": 3, "note": "z"}], "pay": "cash"}`
	name   = arg("name", ct.String)
)

func TestWiring(t *testing.T) {
	strings1, maybe := ct.List(ct.String), ct.Option(ct.String)
	for what, c := range map[string]struct {
		returns ct.Arg
		steps   []ct.Step
		want    string
	}{
		"no result":                   {ct.Arg{}, []ct.Step{passes("a", name)}, `null`},
		"bytes are base64":            {arg("rows[].n", ct.List(ct.U8)), nil, `"AQID"`},
		"other cases drop out":        {arg("rows[].note.some", strings1), nil, `["x","z"]`},
		"? on another case":           {arg("pay.card?", maybe), nil, `null`},
		"? around an option":          {arg("tip?", ct.Option(ct.Option(ct.U8))), nil, `{"some":null}`},
		"returns in another case":     {arg("pay.card", ct.String), nil, `f has no result: pay.card has no value, because another case holds`},
		"when true":                   {arg("a?", maybe), []ct.Step{with(passes("a", name), "yes", "", "")}, `"A"`},
		"when false":                  {arg("a?", maybe), []ct.Step{with(passes("a", name), "no", "", "")}, `null`},
		"when a case holds":           {arg("a?", maybe), []ct.Step{with(passes("a", name), "pay.cash", "", "")}, `"A"`},
		"when none":                   {arg("a?", maybe), []ct.Step{with(passes("a", name), "tip.none", "", "")}, `"A"`},
		"when another case holds":     {arg("a?", maybe), []ct.Step{with(passes("a", name), "tip.some", "", "")}, `null`},
		"when a step gave false":      {arg("b?", maybe), []ct.Step{passes("a", arg("no", ct.Bool)), with(passes("b", name), "a", "", "")}, `null`},
		"when a step gave none":       {arg("b?", maybe), []ct.Step{passes("a", arg("tip", ct.Option(ct.U8))), with(passes("b", name), "a", "", "")}, `"A"`},
		"skips spread":                {arg("b", ct.String), []ct.Step{passes("a", arg("pay.card", ct.String)), passes("b", arg("a", ct.String))}, `f has no result: b has no value, because step "b" was skipped`},
		"each":                        {arg("a", ct.List(maybe)), []ct.Step{with(passes("a", arg("item.note", maybe)), "", "rows", "")}, `["x",null,"z"]`},
		"each with a fixed argument":  {arg("a", strings1), []ct.Step{with(passes("a", name), "", "rows", "")}, `["A","A","A"]`},
		"each drops valueless items":  {arg("a", strings1), []ct.Step{with(passes("a", arg("item.note.some", ct.String)), "", "rows", "")}, `["x","z"]`},
		"each over a step's bytes":    {arg("b", ct.List(ct.U8)), []ct.Step{passes("a", arg("rows[].n", ct.List(ct.U8))), with(passes("b", arg("item", ct.U8)), "", "a", "")}, `"AQID"`},
		"each fails as one":           {arg("bad", strings1), []ct.Step{with(passes("bad", name), "", "rows[].note.some", "")}, `step "bad" failed: element `},
		"a failure that none reads":   {name, []ct.Step{passes("bad", name)}, `step "bad" failed: boom`},
		"a failure read with ?":       {arg("b", maybe), []ct.Step{passes("bad", name), passes("b", arg("bad?", maybe))}, `null`},
		"a failure returned with ?":   {arg("bad?", maybe), []ct.Step{passes("bad", name)}, `null`},
		"? on its reader is not ? on": {arg("b?", maybe), []ct.Step{passes("bad", name), passes("b", arg("bad", ct.String))}, `step "bad" failed: boom`},
		"handled, but needed":         {arg("bad", ct.String), []ct.Step{passes("bad", name), passes("b", arg("bad?", maybe))}, `f has no result: bad has no value, because step "bad" failed: boom`},
	} {
		t.Run(what, func(t *testing.T) {
			call := newCall(t, ct.Spec(input, c.returns, c.steps...), map[string]body{"bad": fail})
			got, _, err := call.on(t.Context(), parse(t, input, sample))
			if err != nil && (!errors.Is(err, fault.ErrFailed) || !strings.HasPrefix(err.Error(), c.want)) || err == nil && string(got) != c.want {
				t.Errorf("got %s, %v; want %s", got, err, c.want)
			}
			for _, task := range call.Tasks {
				if ended := task.(*fakeTask).ended; ended != 1 {
					t.Errorf("a task was ended %d times", ended)
				}
			}
		})
	}
}

func TestRecordResultAndConstant(t *testing.T) {
	spec := ct.Spec(input, ct.Arg{Type: ct.Of(value.Record, "z", ct.String, "a", ct.Bool)}, passes("s", name))
	f := spec.Functions["f"]
	f.ReturnsFields = map[string]string{"a": "yes", "z": "s"}
	f.Steps["s"].Args["a"] = contract.Arg{Const: `"fixed"`}
	spec.Functions["f"] = f
	got, _, err := newCall(t, spec, nil).on(t.Context(), parse(t, input, sample))
	if want := `{"z":"fixed","a":true}`; string(got) != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}

// twoServices has a step that sees the name, and then a service that may not.
func twoServices(when string) contract.Spec {
	return ct.Spec(input, ct.Arg{}, with(passes("a", name), when, "", "crm"), with(passes("b", arg("no", ct.Bool)), "", "", "geo"))
}

func TestALaterServiceIsCalledAtTheSameMoment(t *testing.T) {
	const slot = ct.Timeout + 250*time.Millisecond
	for what, c := range map[string]struct {
		first         body
		when          string
		ending        time.Duration
		timing        Timing
		cause         fault.Cause
		want, overrun time.Duration
	}{
		"quick":           {first: echo, want: slot},
		"slow":            {first: taking(900 * time.Millisecond), want: slot},
		"traps":           {first: fail, cause: fault.Trap, want: slot},
		"refused by seal": {first: failWith(fault.Seal.Errorf("drift")), cause: fault.Seal, want: slot},
		"host error":      {first: failWith(errors.New("disk full")), cause: fault.Host, want: slot},
		"never ends":      {first: taking(time.Hour), cause: fault.Timeout, want: slot},
		"slow to replace": {first: taking(time.Hour), ending: 200 * time.Millisecond, cause: fault.Timeout, want: slot},
		"skipped":         {first: echo, when: "no", want: slot},
		"overruns":        {first: taking(time.Hour), ending: time.Second, cause: fault.Timeout, want: 2 * time.Second, overrun: 750 * time.Millisecond},
		"open":            {first: taking(time.Millisecond), timing: Open, want: time.Millisecond},
	} {
		t.Run(what, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				start, arrived, waits := time.Now(), time.Duration(-1), 0
				call := newCall(t, twoServices(c.when), map[string]body{"a": c.first, "b": func(ctx context.Context, args []value.Value) (value.Value, error) {
					arrived = time.Since(start)
					return echo(ctx, args)
				}})
				call.Tasks[0].(*fakeTask).ending = c.ending
				call.Waiting = func(string, time.Duration) { waits++ }
				if c.timing != "" {
					call.Timing = c.timing
				}
				_, outcomes, _ := call.on(t.Context(), parse(t, input, sample))
				first := outcomes[0]
				if arrived != c.want || time.Since(start) != c.want || first.Overrun != c.overrun {
					t.Errorf("arrived at %v with overrun %v, ended at %v; want %v and %v", arrived, first.Overrun, time.Since(start), c.want, c.overrun)
				}
				if (first.Err == nil) != (c.cause == "") || first.Err != nil && fault.CauseOf(first.Err) != c.cause ||
					first.Skipped != (c.when != "") || first.Padded != (c.timing != Open) || outcomes[1] != (Outcome{}) {
					t.Errorf("outcomes %+v", outcomes)
				}
				if (waits == 1) != (c.want == slot) {
					t.Errorf("told of %d waits", waits)
				}
			})
		})
	}
}

func TestFullTimingPadsTheLastStepToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		call, start := newCall(t, twoServices(""), nil), time.Now()
		call.Timing = Full
		if _, _, err := call.on(t.Context(), parse(t, input, sample)); err != nil || time.Since(start) != Longest(call.Function) {
			t.Errorf("took %v: %v", time.Since(start), err)
		}
	})
}

func TestParseTiming(t *testing.T) {
	for s, want := range map[string]Timing{"": "", "turns": Turns, "padded": Padded, "full": Full, "open": Open, "Open": "", "none": ""} {
		if got, err := ParseTiming(s); got != want || errors.Is(err, fault.ErrInvalid) != (want != Timing(s)) {
			t.Errorf("ParseTiming(%q) = %q, %v", s, got, err)
		}
	}
}

func TestAShortDeadlineIsRefused(t *testing.T) {
	f := analyze(t, twoServices(""))
	if short, enough := Padded.CheckDeadline(f, Longest(f)-1), Padded.CheckDeadline(f, Longest(f)); !errors.Is(short, fault.ErrRefused) || enough != nil || Longest(f) != 2500*time.Millisecond {
		t.Errorf("of %v: %v, and %v", Longest(f), short, enough)
	}
}

func TestCancellingStopsAStepAndItsPadding(t *testing.T) {
	for _, first := range []body{echo, taking(time.Hour)} {
		synctest.Test(t, func(t *testing.T) {
			call, start := newCall(t, twoServices(""), map[string]body{"a": first, "b": fail}), time.Now()
			ctx, cancel := context.WithCancel(t.Context())
			time.AfterFunc(time.Millisecond, cancel)
			_, outcomes, err := call.on(ctx, parse(t, input, sample))
			if !errors.Is(err, context.Canceled) || time.Since(start) != time.Millisecond || fault.CauseOf(outcomes[1].Err) != fault.Cancelled {
				t.Errorf("after %v: %+v, %v", time.Since(start), outcomes, err)
			}
		})
	}
}

func TestEachIsBounded(t *testing.T) {
	list := ct.Of(value.Record, "xs", ct.List(ct.String))
	for _, c := range []struct {
		elements  int
		each      time.Duration
		maxOutput int64
		cause     fault.Cause
		calls     int64
	}{
		{elements: 9, each: 300 * time.Millisecond, maxOutput: 27, calls: 9},
		{elements: 100, each: 300 * time.Millisecond, maxOutput: 300, cause: fault.Timeout, calls: 12},
		{elements: 9, each: 300 * time.Millisecond, maxOutput: 26, cause: fault.Cap, calls: 9},
		{elements: MaxEach + 1, maxOutput: 1 << 20, cause: fault.Cap},
	} {
		synctest.Test(t, func(t *testing.T) {
			spec := ct.Spec(list, ct.Arg{}, with(passes("a", arg("item", ct.String)), "", "xs", ""))
			task := spec.Tasks["a"]
			task.Limits.MaxOutput = c.maxOutput
			spec.Tasks["a"] = task
			var calls atomic.Int64
			var mu sync.Mutex
			running, most := 0, 0
			count := func(n int) { mu.Lock(); running += n; most = max(most, running); mu.Unlock() }
			call := newCall(t, spec, map[string]body{"a": func(ctx context.Context, args []value.Value) (value.Value, error) {
				calls.Add(1)
				count(1)
				defer count(-1)
				return taking(c.each)(ctx, args)
			}})
			_, outcomes, err := call.on(t.Context(), parse(t, list, fmt.Sprintf(`{"xs": [%s"x"]}`, strings.Repeat(`"x",`, c.elements-1))))
			if (err == nil) != (c.cause == "") || err != nil && fault.CauseOf(outcomes[0].Err) != c.cause || calls.Load() != c.calls || most != min(3, int(c.calls)) {
				t.Errorf("%+v: %d calls, %d at once: %v", c, calls.Load(), most, err)
			}
		})
	}
}

func TestTheInputIsReadBeforeAnythingThatCanBeDated(t *testing.T) {
	sizes := arg("rows[].n", ct.List(ct.U8))
	call := newCall(t, ct.Spec(input, arg("a", sizes.Type), passes("a", sizes)), nil)
	in := parse(t, input, sample)
	_ = call.Read(t.Context(), in)
	copy(in, strings.Replace(string(in), `"n":1`, `"n":9`, 1)) // a later read would find this
	if got, _, err := call.Run(t.Context()); string(got) != `"AQID"` || !strings.Contains(string(in), `"n":9`) {
		t.Errorf("got %s from %s: %v", got, in, err)
	}
}

func TestStartingASandboxIsNotWithinItsLimit(t *testing.T) {
	for _, broken := range []error{nil, errors.New("it cannot start")} {
		synctest.Test(t, func(t *testing.T) {
			call := newCall(t, ct.Spec(input, arg("a", ct.String), passes("a", name)), nil)
			call.Tasks[0] = &fakeTask{body: taking(ct.Timeout - 1), starting: ct.Timeout, broken: broken}
			if _, outcomes, _ := call.on(t.Context(), parse(t, input, sample)); !errors.Is(outcomes[0].Err, broken) {
				t.Errorf("got %v, want %v", outcomes[0].Err, broken)
			}
		})
	}
}
