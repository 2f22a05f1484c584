package plan

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"example.com/cordon/internal/contract"
	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/release"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/trust"
	"example.com/cordon/internal/value"
)

const mib = 1 << 20

var (
	large = Machine{Memory: 1 << 40, Descriptors: 1 << 20, Processors: 64}
	input = ct.Of(value.Record, "x", ct.String, "y", ct.String, "list", ct.List(ct.String))
)

// step reads one string, and may call these services.
func step(name, reads, services string) ct.Step {
	return ct.Step{Name: name, Args: []ct.Arg{{Path: reads, Type: ct.String}}, Services: services, Result: ct.String}
}

// function returns the value of its last step.
func function(steps ...ct.Step) contract.Spec {
	last := steps[len(steps)-1]
	if last.Each != "" {
		last.Result = ct.List(last.Result)
	}
	return ct.Spec(input, ct.Arg{Path: last.Name, Type: last.Result}, steps...)
}

// with changes every task.
func with(spec contract.Spec, change func(*contract.Task)) contract.Spec {
	for name, task := range spec.Tasks {
		change(&task)
		spec.Tasks[name] = task
	}
	return spec
}

func inVMs(tier policy.Tier, spec contract.Spec) contract.Spec {
	return with(spec, func(t *contract.Task) {
		t.Kind, t.Wasm, t.Command, t.CPUs, t.Disk, t.Tier = contract.VM, "", []string{"true"}, 2, contract.DefaultDisk, tier
	})
}

func offline() contract.Spec { return function(step("a", "x", "")) }
func online() contract.Spec  { return function(step("a", "x", "one")) }

func endorse(t *testing.T, spec contract.Spec, choice trust.Choice) *trust.Endorsed {
	t.Helper()
	c, err := contract.New(spec)
	if err != nil {
		t.Fatal(err)
	}
	a, err := flow.Analyze(c)
	store := trust.Open(t.TempDir())
	store.Record = func(trust.Event, trust.Endorsement) error { return nil }
	if err == nil {
		_, err = store.Endorse(a, nil, choice, time.Now())
	}
	if err != nil {
		t.Fatal(err)
	}
	endorsed, err := store.Check(a, nil)
	if err != nil {
		t.Fatal(err)
	}
	return endorsed
}

func planned(t *testing.T, spec contract.Spec, r Request, size Machine) Plan {
	t.Helper()
	p, err := New(endorse(t, spec, trust.Choice{}), "f", r, size)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestOnlyAnEndorsedFunctionIsPlanned(t *testing.T) {
	for _, endorsed := range []*trust.Endorsed{nil, {}} {
		if _, err := New(endorsed, "f", Request{}, large); !errors.Is(err, fault.ErrRefused) {
			t.Errorf("%v: got %v", endorsed, err)
		}
	}
	if _, err := New(endorse(t, offline(), trust.Choice{}), "g", Request{}, large); !errors.Is(err, fault.ErrInvalid) {
		t.Errorf("another name: got %v", err)
	}
}

func TestEveryStaticCheckIsMadeByThePlan(t *testing.T) {
	plain, served := endorse(t, offline(), trust.Choice{}), endorse(t, online(), trust.Choice{})
	untrusted := endorse(t, inVMs(policy.Untrusted, offline()), trust.Choice{})
	makesFile := endorse(t, function(ct.Step{Name: "a", Result: &value.Type{Kind: value.File}}), trust.Choice{})
	screened := func(g GateOptions) Request { return Request{Screen: true, Out: "o", Gate: g} }
	badFilter := files.Filter{Exclude: []string{"["}}
	for i, c := range []struct {
		endorsed *trust.Endorsed
		request  Request
		class    error
		words    string
	}{
		{plain, Request{Jobs: 1024, Ungated: "no matter"}, nil, ""},
		{plain, Request{Jobs: 1025}, fault.ErrInvalid, "jobs"},
		{plain, Request{Jobs: -1}, fault.ErrInvalid, "jobs"},
		{plain, Request{Deadline: time.Hour}, nil, ""},
		{plain, Request{Deadline: ct.Timeout}, fault.ErrRefused, "too short"},
		{plain, Request{Deadline: time.Hour, Files: badFilter}, fault.ErrInvalid, "pattern"},
		{plain, Request{Files: badFilter}, fault.ErrInvalid, "pattern"},
		{makesFile, Request{}, fault.ErrInvalid, "returns files"},
		{makesFile, Request{Out: "o"}, nil, ""},
		{makesFile, Request{Files: files.Filter{Inline: true}}, nil, ""},

		{plain, Request{Gate: GateOptions{Patterns: []string{"a"}}}, fault.ErrInvalid, "without --screen"},
		{plain, Request{Gate: GateOptions{Screener: "s"}}, fault.ErrInvalid, "without --screen"},
		{plain, Request{Gate: GateOptions{ScreenerImage: "i"}}, fault.ErrInvalid, "without --screen"},
		{plain, Request{Gate: GateOptions{Label: "l"}}, fault.ErrInvalid, "without --screen"},
		{plain, Request{Gate: GateOptions{Caps: release.Caps{Runs: 1}}}, fault.ErrInvalid, "without --screen"},
		{served, screened(GateOptions{}), fault.ErrRefused, "no services"},
		{served, Request{Quarantine: true, Out: "o"}, nil, ""},
		{plain, Request{Screen: true}, fault.ErrInvalid, "behind the screen all output"},
		{plain, Request{Quarantine: true}, fault.ErrInvalid, "behind quarantine all output"},
		{untrusted, Request{}, fault.ErrInvalid, "behind quarantine all output"},
		{untrusted, Request{Out: "o", Ungated: "it cannot be"}, fault.ErrInvalid, "it cannot be"},
		{plain, screened(GateOptions{ScreenerImage: "i"}), fault.ErrInvalid, "needs --screener"},
		{plain, screened(GateOptions{ScreenerImage: "i", Screener: "s", Patterns: []string{"a"}}), nil, ""},
		{plain, screened(GateOptions{Timeout: -1}), fault.ErrInvalid, "negative"},
		{plain, screened(GateOptions{Patterns: []string{"("}}), fault.ErrInvalid, "missing closing"},
		{plain, screened(GateOptions{Patterns: []string{""}}), fault.ErrInvalid, "one line"},
		{plain, screened(GateOptions{Patterns: []string{"a\nb"}}), fault.ErrInvalid, "one line"},
		{plain, screened(GateOptions{Label: "a b"}), fault.ErrInvalid, "--label"},
		{plain, screened(GateOptions{Caps: release.Caps{Runs: -1}}), fault.ErrInvalid, "per-day"},
	} {
		p, err := New(c.endorsed, "f", c.request, large)
		if !errors.Is(err, c.class) || !strings.Contains(fmt.Sprint(err), c.words) || (err != nil) != (p == Plan{}) {
			t.Errorf("%d, %+v: got %v", i, c.request, err)
		}
	}
}

func TestAServiceThatNoVMCanReachIsRefused(t *testing.T) {
	spec := online()
	spec.Services["one"] = contract.Service{URL: "https://db.localhost"}
	if p := planned(t, spec, Request{}, large); len(p.Steps[0].Rules) != 1 || p.Steps[0].Hardware != (machine.Hardware{}) {
		t.Errorf("a program: %+v", p.Steps[0])
	}
	if s := planned(t, inVMs(policy.Networked, online()), Request{}, large).Steps[0]; !s.Hardware.Stream {
		t.Errorf("a VM with a name to reach: %+v", s)
	}
	_, err := New(endorse(t, inVMs(policy.Networked, spec), trust.Choice{}), "f", Request{}, large)
	if !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), "--route") {
		t.Errorf("a VM: got %v", err)
	}
}

func TestAScreenedVMHasNoStream(t *testing.T) {
	for tier := policy.Offline; tier <= policy.Hostile; tier++ {
		for _, by := range []string{"nothing", "the request", "the endorsement"} {
			endorsed := endorse(t, inVMs(tier, offline()), trust.Choice{Screen: by == "the endorsement"})
			p, err := New(endorsed, "f", Request{Screen: by == "the request", Out: "o"}, large)
			if err != nil {
				t.Fatal(err)
			}
			screened := by != "nothing"
			want := machine.Hardware{Tier: tier, Screened: screened, Stream: !screened && tier < policy.Untrusted, Memory: 256 * mib, CPUs: 2}
			if got := p.Steps[0].Hardware; got != want || (p.Output.Pass() != nil) != want.Stream {
				t.Errorf("tier %d, screened by %s: %+v, behind %#v", tier, by, got, p.Output)
			}
			want = machine.Hardware{Screened: screened, Memory: GateMemory, CPUs: 1, DataDisks: 3}
			if tier >= policy.Untrusted {
				want.Tier = policy.Untrusted
			}
			if got := p.GateHardware(3); got != want {
				t.Errorf("tier %d, screened by %s: the gate has %+v", tier, by, got)
			}
		}
	}
}

func TestWidthFitsTheHostsMemory(t *testing.T) {
	each := step("a", "item", "")
	each.Each = "list"
	endorsed := endorse(t, with(function(each), func(t *contract.Task) { t.Limits.Memory = 100 * mib }), trust.Choice{})
	for _, c := range []struct {
		jobs, want int
		memory     int64
	}{{0, 4, 10_000}, {9, 9, 10_000}, {9, 3, 600}, {9, 1, 100}, {1, 0, 99}} {
		p, err := New(endorsed, "f", Request{Jobs: c.jobs}, Machine{Memory: c.memory * mib, Descriptors: 1024, Processors: 1})
		if c.want == 0 && !errors.Is(err, fault.ErrRefused) || c.want > 0 && (err != nil || p.Steps[0].Width != c.want) {
			t.Errorf("%+v: got %+v, %v", c, p.decided, err)
		}
	}
	if p := planned(t, offline(), Request{Jobs: 9}, large); p.Steps[0].Width != 1 {
		t.Errorf("without each: a width of %d", p.Steps[0].Width)
	}
}

func TestACallsShare(t *testing.T) {
	var many []ct.Step
	for i, reads := 0, "x"; i < residentSteps+2; i++ {
		many = append(many, step(fmt.Sprintf("s%02d", i), reads, ""))
		reads = many[i].Name
	}
	join := ct.Step{Name: "c", Args: []ct.Arg{{Path: "a", Type: ct.String}, {Path: "b", Type: ct.String}}, Result: ct.String}
	secretLast := func() contract.Spec { return function(step("a", "x", "one"), step("b", "y", ""), join) }
	for name, c := range map[string]struct {
		spec      contract.Spec
		request   Request
		want      Resources
		unhurried string
	}{
		"offline steps":      {function(many[:2]...), Request{Timing: engine.Padded}, Resources{256 * mib, 2, 10, 1000}, ""},
		"too many to keep":   {function(many...), Request{}, Resources{256 * mib, residentSteps + 1, 5 * (residentSteps + 1), 1000}, ""},
		"VMs, one at a time": {inVMs(policy.Offline, function(many[:2]...)), Request{}, Resources{256 * mib, 1, 64, 2000}, ""},
		"a gate":             {offline(), Request{Screen: true, Out: "o"}, Resources{GateMemory, 2, 69, 1000}, ""},
		"a service":          {online(), Request{}, Resources{256 * mib, 1, 9, 100}, ""},
		"before a service":   {function(step("a", "x", ""), step("b", "a", "one")), Request{}, Resources{256 * mib, 2, 14, 1000}, ""},
		"after a service":    {secretLast(), Request{Timing: engine.Padded}, Resources{256 * mib, 3, 19, 100}, "bc"},
		"in a loop":          {secretLast(), Request{Timing: engine.Full}, Resources{256 * mib, 3, 19, 1000}, ""},
	} {
		p, unhurried := planned(t, c.spec, c.request, large), ""
		for _, s := range p.Steps {
			if s.Unhurried {
				unhurried += s.Name
			}
		}
		if p.Share != c.want || unhurried != c.unhurried {
			t.Errorf("%s: got %+v, with %q unhurried", name, p.Share, unhurried)
		}
	}
}

func TestABatchsJobsFitTheMachine(t *testing.T) {
	one, two := ct.URL("one"), ct.URL("two")
	both := function(step("a", "x", "one two"))
	for name, c := range map[string]struct {
		spec  contract.Spec
		size  Machine
		jobs  int
		rates map[string]float64
		want  int
		rate  float64
	}{
		"by default":       {offline(), large, 0, nil, 4, 0},
		"as asked":         {offline(), large, 24, nil, 24, 0},
		"processors":       {offline(), Machine{1 << 40, 1 << 20, 2}, 24, nil, 2, 0},
		"waiting is cheap": {online(), Machine{1 << 40, 1 << 20, 2}, 24, nil, 20, 0},
		"descriptors":      {online(), Machine{1 << 40, 100, 64}, 24, nil, 5, 0},
		"memory":           {offline(), Machine{1536 * mib, 1 << 20, 64}, 24, nil, 3, 0},
		"one runs alone":   {inVMs(policy.Offline, offline()), Machine{1 << 40, 1 << 20, 1}, 24, nil, 1, 0},
		"to keep up":       {both, large, 0, map[string]float64{one: 7.5}, 8, 7.5},
		"the lower rate":   {both, large, 0, map[string]float64{one: 9, two: 6}, 6, 6},
		"a vast rate":      {both, large, 0, map[string]float64{two: math.MaxFloat64}, 64, math.MaxFloat64},
	} {
		single := planned(t, c.spec, Request{Jobs: c.jobs}, c.size)
		p, err := single.Batch(c.rates)
		if err != nil {
			t.Fatal(err)
		}
		if s := p.Steps[0]; s.Jobs != c.want || s.Rate != c.rate || s.Resident || p.Share != s.Needs.times(c.want) || !single.Steps[0].Resident {
			t.Errorf("%s: got %+v, and a share of %+v", name, s, p.Share)
		}
	}
	if _, err := planned(t, offline(), Request{Screen: true, Out: "o"}, large).Batch(nil); !errors.Is(err, fault.ErrRefused) {
		t.Errorf("behind the screen: got %v", err)
	}
}
