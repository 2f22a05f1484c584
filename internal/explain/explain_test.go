package explain

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"example.com/cordon/internal/contract"
	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/value"
)

func analyze(tb testing.TB, spec contract.Spec) *flow.Analysis {
	tb.Helper()
	c, err := contract.New(spec)
	if err != nil {
		tb.Fatal(err)
	}
	a, err := flow.Analyze(c)
	if err != nil {
		tb.Fatal(err)
	}
	return a
}

// order sends one field, of type t, to geo, and runs a second step.
func order(path string, t *value.Type, second ct.Step) contract.Spec {
	second.Name = "b"
	input := ct.Of(value.Record, "name", ct.String, "names", ct.List(ct.String), "to", ct.Of(value.Record, "street", ct.String, "zip", t))
	return ct.Spec(input, ct.Arg{}, ct.Step{Name: "a", Services: "geo", Args: []ct.Arg{{Path: path, Type: t}}, Result: ct.String}, second)
}

func base() contract.Spec { return order("to.zip", ct.String, ct.Step{}) }

func geo(s contract.Service) contract.Spec {
	spec := base()
	spec.Services["geo"] = s
	return spec
}

func TestFieldsAreFlowsAtoms(t *testing.T) {
	all := ct.Of(value.Record, "l", ct.List(ct.Option(ct.U8)), "t", ct.Of(value.Tuple, "0", ct.U8), "e", ct.Of(value.Enum, "s", nil),
		"v", ct.Of(value.Variant, "x", nil, "y", ct.Of(value.Result, "ok", ct.String, "err", nil)))
	f := analyze(t, ct.Spec(ct.Of(value.Record, "in", all), ct.Arg{}, ct.Step{Name: "a", Services: "geo", Args: []ct.Arg{{Path: "in", Type: all}}})).Functions[0]
	var got []string
	for _, field := range Fields(f) {
		got = append(got, field.Atom)
	}
	if slices.Sort(got); !slices.Equal(got, f.Exposures[0].Atoms) {
		t.Errorf("got %v, want %v", got, f.Exposures[0].Atoms)
	}
}

func TestDiff(t *testing.T) {
	url, code, renamed := ct.URL("geo"), base(), base()
	task := code.Tasks["b"]
	task.Wasm, task.Limits.Memory = digest.Of([]byte("2")), 1<<30
	code.Tasks["b"] = task
	renamed.Functions["g"] = renamed.Functions["f"]
	delete(renamed.Functions, "f")
	tax := func(path string) contract.Spec {
		return order("to.zip", ct.String, ct.Step{Services: "tax", Args: []ct.Arg{{Path: path, Type: ct.String}}})
	}
	for _, c := range []struct {
		before, after contract.Spec
		want          string
	}{
		{base(), base(), ""},
		{base(), order("name", ct.String, ct.Step{}), "! exposure f: geo.example now also gets name|exposure f: geo.example no longer gets to.zip|code f: step a has different inputs"},
		{base(), code, "limits f: step b: its memory is now 1 GiB, not 256 MiB|code f: step b runs different code"},
		{order("to.zip", ct.Bool, ct.Step{}), base(), "! api f: to.zip is now string, not bool"},
		{base(), geo(contract.Service{URL: url, Methods: []string{"GET"}}), "services f: geo.example may now be called with GET, where it was any method"},
		{geo(contract.Service{URL: url, Methods: []string{"GET"}}), base(), "! services f: geo.example may now be called with any method, where it was GET"},
		{base(), geo(contract.Service{URL: url, Secrets: []string{"KEY"}}), "! services f: geo.example now needs your KEY"},
		{base(), geo(contract.Service{URL: url + "/v2"}), "! exposure f: https://geo.example/v2 is a new service, and gets to.zip|exposure f: https://geo.example is no longer called"},
		{tax("to.zip"), tax("a"), "! relays f: what geo.example answers can now reach tax.example|code f: step b has different inputs"},
		{base(), renamed, "! exposure g: https://geo.example is a new service, and gets to.zip|api f: the function is gone|api g: the function is new"},
	} {
		var lines []string
		for line := range strings.Lines(Changes(Diff(analyze(t, c.before), analyze(t, c.after)))) {
			lines = append(lines, strings.Join(strings.Fields(line), " "))
		}
		if got := strings.Join(lines, "|"); got != c.want {
			t.Errorf("got  %s\nwant %s", got, c.want)
		}
	}
}

func check(a *flow.Analysis, written string) error {
	rule, err := ParseRule(written)
	if err != nil {
		return err
	}
	return rule.Check(a)
}

func TestRules(t *testing.T) {
	a := analyze(t, geo(contract.Service{URL: "https://geo.example/v1"}))
	for want, rules := range map[error][]string{
		nil: {"name reaches no service", "names#length reaches no service", " to.street  reaches no service", "to reaches only GEO.example",
			"to reaches only a.example, b.example and https://geo.example/v1/", "to reaches only a.example,geo.example"},
		fault.ErrRefused: {"to reaches no service", "to.zip reaches no service", "to reaches only eo.example", "to reaches only geo.example/v",
			"to reaches only geo.example/v1/x", "to reaches only geo.example:8443", "to reaches only http://geo.example", "to reaches only *.geo.example"},
		fault.ErrInvalid: {"", "nam reaches no service", "to.z reaches no service", "to. reaches no service", "to reaches only", "to reaches only a.example,",
			"name reaches no service but geo", "to reaches only a.example b.example"},
	} {
		for _, rule := range rules {
			if err := check(a, rule); !errors.Is(err, want) {
				t.Errorf("%q: got %v, want %v", rule, err, want)
			}
		}
	}
	for _, url := range []string{"http://geo.example", "https://*.geo.example", "tcp://geo.example:443"} {
		spec := geo(contract.Service{URL: url})
		task := spec.Tasks["a"]
		task.Kind, task.Wasm, task.Command, task.CPUs, task.Disk, task.Tier = contract.VM, "", []string{"true"}, 1, 1<<30, 1
		spec.Tasks["a"] = task
		if err := check(analyze(t, spec), "to reaches only geo.example"); !errors.Is(err, fault.ErrRefused) {
			t.Errorf("%s: %v", url, err)
		}
	}
}

// FuzzRule holds that no rule about an exposed field passes without naming its service.
func FuzzRule(f *testing.F) {
	a := analyze(f, base())
	for _, seed := range []string{"to reaches no service", "to.zip reaches only geo.example and b.example", "name reaches only ,"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, written string) {
		r, err := ParseRule(written)
		if err == nil && r.Check(a) == nil && (r.part == "to" || r.part == "to.zip") && len(r.only) == 0 {
			t.Errorf("%q passed", written)
		}
	})
}
