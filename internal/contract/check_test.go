package contract

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"example.com/cordon/internal/value"
)

func fill[V any](m map[string]V, n int, v V) {
	for i := range n {
		m[fmt.Sprint("x", i)] = v
	}
}

func wide(n int) (fields []value.Field) {
	for i := range n {
		fields = append(fields, field(fmt.Sprint("p", i), str))
	}
	return fields
}

func arg(a Arg) func(*draft) { return func(d *draft) { d.a.Args["q"] = a } }

func component(export string) func(*draft) {
	return func(d *draft) { d.find.Kind, d.find.Export = Component, export }
}

func table(returns string, fields map[string]string) func(*draft) {
	return func(d *draft) {
		d.f.Type.Result, d.f.Returns, d.f.ReturnsFields = compound(value.Record, field("x", str)), returns, fields
	}
}

func TestRefusals(t *testing.T) {
	const geo, find, f, a = "services.geo", "tasks.find", "functions.f", "functions.f.steps.a"
	file := &value.Type{Kind: value.File}
	for _, c := range []struct {
		key, want string
		change    func(*draft)
	}{
		{"", "format 0", func(d *draft) { d.Format = 0 }},
		{"name", "must be", func(d *draft) { d.Name = "../x" }},
		{"name", "must be", func(d *draft) { d.Name = strings.Repeat("x", 65) }},
		{"functions", "no functions", func(d *draft) { d.Functions = nil }},
		{"functions", "limit", func(d *draft) { fill(d.Functions, MaxFunctions-1, Function{}) }},
		{"tasks", "limit", func(d *draft) { fill(d.Tasks, MaxTasks-1, Task{}) }},
		{"services", "limit", func(d *draft) { fill(d.Services, MaxServices, Service{}) }},
		{"", "16 MiB", func(d *draft) { d.a.When = strings.Repeat("x", MaxEncoded) }},
		{"services.a b", "a name", func(d *draft) { d.Services["a b"] = d.geo }},
		{"services.x", "no task lists", func(d *draft) { d.Services["x"] = Service{URL: "https://x.example.com/v1"} }},
		{"services.x.url", "overlaps", func(d *draft) { d.Services["x"] = d.geo }},
		{geo + ".url", "service URL", func(d *draft) { d.geo.URL = "geo" }},
		{geo + ".url", "normal form", func(d *draft) { d.geo.URL = "https://GEO.example.com/v1" }},
		{geo + ".methods", "not the name", func(d *draft) { d.geo.Methods = []string{"get"} }},
		{geo + ".methods", "repeated", func(d *draft) { d.geo.Methods = []string{"GET", "GET"} }},
		{geo + ".methods", "limit", func(d *draft) { d.geo.Methods = make([]string, 33) }},
		{geo + ".secrets", "out of order", func(d *draft) { d.geo.Secrets = []string{"B", "A"} }},
		{geo + ".secrets", "not the name", func(d *draft) { d.geo.Secrets = []string{"A=B"} }},
		{geo, "opaque", func(d *draft) { d.geo.URL, d.geo.Methods = "tcp://db.example.com:5432", nil }},
		{geo, "opaque", func(d *draft) { d.geo.URL, d.geo.Secrets = "tcp://db.example.com:5432", nil }},
		{find + ".services", "only a VM", func(d *draft) { d.geo = Service{URL: "tcp://db.example.com:5432"} }},
		{find + ".services", `"geo"?`, func(d *draft) { d.find.Services = []string{"gea"} }},
		{find + ".services", "repeated", func(d *draft) { d.find.Services = []string{"geo", "geo"} }},
		{"tasks.a b", "a name", func(d *draft) { d.Tasks["a b"] = d.find }},
		{"tasks.x", "no step uses", func(d *draft) { d.Tasks["x"] = d.find }},
		{find, `task "find": malformed`, func(d *draft) { d.find.Type.Result = &value.Type{} }},
		{find, "unknown kind", func(d *draft) { d.find.Kind = "" }},
		{find, "file or dir", func(d *draft) { d.find.Kind, d.find.Export, d.find.Type.Result = Component, "f", file }},
		{find + ".export", "this is a program", func(d *draft) { d.find.Export = "f" }},
		{find + ".export", "not an export", component("")},
		{find + ".export", "not an export", component(strings.Repeat("f", 513))},
		{find, "for a VM task", func(d *draft) { d.find.Command = []string{"true"} }},
		{find, "for a VM task", func(d *draft) { d.find.Image = string(d.find.Wasm) }},
		{find, "for a VM task", func(d *draft) { d.find.Files = d.find.Wasm }},
		{find, "for a VM task", func(d *draft) { d.find.CPUs = 1 }},
		{find, "for a VM task", func(d *draft) { d.find.Disk = DefaultDisk }},
		{find, "for a VM task", func(d *draft) { d.find.Tier = 2 }},
		{find, "a dir needs a VM", func(d *draft) { d.find.Type.Params[0].Type = &value.Type{Kind: value.Dir} }},
		{find + ".wasm", "not a digest", func(d *draft) { d.find.Wasm = "" }},
		{find + ".timeout", "from", func(d *draft) { d.find.Limits.Timeout = minLimits.Timeout - 1 }},
		{find + ".timeout", "from", func(d *draft) { d.find.Limits.Timeout = maxLimits.Timeout + 1 }},
		{find + ".memory", "from", func(d *draft) { d.find.Limits.Memory = 1<<20 - 1 }},
		{find + ".memory", "from", func(d *draft) { d.find.Limits.Memory = 4<<30 + 1 }},
		{find + ".max-output", "from", func(d *draft) { d.find.Limits.MaxOutput = 0 }},
		{find + ".max-output", "from", func(d *draft) { d.find.Limits.MaxOutput = value.MaxSize + 1 }},
		{find + ".max-requests", "from", func(d *draft) { d.find.Limits.MaxRequests = 0 }},
		{find + ".max-requests", "from", func(d *draft) { d.find.Limits.MaxRequests = maxLimits.MaxRequests + 1 }},
		{find + ".max-requests", "no services", func(d *draft) { d.find.Services = nil }},
		{"functions.a_b", "WIT name", func(d *draft) { d.Functions["a_b"] = Function{} }},
		{f, "missing", func(d *draft) { d.f.Type.Params[0].Type = nil }},
		{"functions.g", "10000 steps", func(d *draft) { fill(d.f.Steps, MaxSteps-2, Step{Task: "idle"}) }},
		{f + ".steps.x8", "arguments", func(d *draft) { d.find.Type.Params = wide(MaxArgs / 10); fill(d.f.Steps, 9, d.a) }},
		{f + ".steps.a b", "a name", func(d *draft) { d.f.Steps["a b"] = d.a }},
		{f + ".steps.s", "same name", func(d *draft) { d.f.Steps["s"] = d.a }},
		{a + ".task", `step "a": there is no task`, func(d *draft) { d.a.Task = "fnd" }},
		{a, `step "a": args.q is missing`, func(d *draft) { d.a.Args = nil }},
		{a, "a reads c reads a", func(d *draft) {
			d.a.Each, d.f.Steps["c"] = "c", Step{Task: "find", Args: d.a.Args, Each: "rows", When: "a"}
		}},
		{a, "a reads a", arg(Arg{Path: "a"})},
		{a + ".args.z", "no parameter", func(d *draft) { d.a.Args["z"] = Arg{Path: "s"} }},
		{a + ".args.q", "either", arg(Arg{})},
		{a + ".args.q", "either", arg(Arg{Path: "s", Const: `""`})},
		{a + ".args.q", "want a string", arg(Arg{Const: "1"})},
		{a + ".args.q", "canonical", arg(Arg{Const: `"\u0041"`})},
		{a + ".args.q", "limit", arg(Arg{Const: strings.Repeat("1", MaxConst+1)})},
		{a + ".args.q", "must be string, but on is bool", arg(Arg{Path: "on"})},
		{a + ".args.q", "only be a condition", arg(Arg{Path: "r.err"})},
		{a + ".args.q", "has each", arg(Arg{Path: "item"})},
		{a + ".when", "needs a bool", func(d *draft) { d.a.When = "s" }},
		{a + ".when", "cannot use", func(d *draft) { d.a.When = "b?" }},
		{a + ".when", "cannot use", func(d *draft) { d.a.When = "b[]" }},
		{a + ".when", "not a path", func(d *draft) { d.a.When = "!on" }},
		{a + ".each", "no parameter or step", func(d *draft) { d.a.Each = "nothing" }},
		{a + ".each", "no value to read", func(d *draft) {
			d.f.Type.Params[1].Type, d.a.Each = &value.Type{Kind: value.List, Elem: maybe}, "on[].none"
		}},
		{a + ".each", "needs a list", func(d *draft) { d.a.Each = "s" }},
		{a + ".each", "needs a list", func(d *draft) { d.a.Each = "r.err" }},
		{f + ".steps.b.each", "rename", func(d *draft) { d.f.Steps["item"] = d.a }},
		{f + ".steps.b.each", "rename", func(d *draft) { d.f.Type.Params[2].Name = "item" }},
		{f + ".steps.b.each", "rename", func(d *draft) { d.f.Type.Params[0].Name, d.a.Args["q"] = "item", Arg{Path: "item"} }},
		{f + ".returns", "no result", func(d *draft) { d.f.Type.Result = nil }},
		{f + ".returns", "no result", func(d *draft) { d.f.Type.Result, d.f.Returns, d.f.ReturnsFields = nil, "", map[string]string{"x": "a"} }},
		{f + ".returns", "returns is missing", func(d *draft) { d.f.Returns = "" }},
		{f + ".returns", "one path", func(d *draft) { d.f.Returns, d.f.ReturnsFields = "", map[string]string{"x": "a"} }},
		{f + ".returns", "one path", table("a", map[string]string{"x": "a"})},
		{f + ".returns", "returns is missing", table("", nil)},
		{f + ".returns", "returns.x is missing", table("", map[string]string{"x": ""})},
		{f + ".returns.y", "no field", table("", map[string]string{"y": "a"})},
		{f + ".returns.x", `function "f": returns.x must be string`, table("", map[string]string{"x": "on"})},
	} {
		_, err := New(sample(c.change))
		if e, ok := errors.AsType[*Error](err); !ok || strings.Join(e.Key, ".") != c.key || !strings.Contains(e.Error(), c.want) {
			t.Errorf("got %#v (%[1]v), want %q at %s", err, c.want, c.key)
		}
	}
	if _, err := constant(file, `"a"`); err == nil {
		t.Error("a constant named a file")
	}
}

func TestAccepts(t *testing.T) {
	for i, change := range []func(*draft){
		func(d *draft) { d.find.Limits, d.find.Limits.MaxRequests = minLimits, 1 },
		func(d *draft) {
			d.find.Limits = Limits{maxLimits.Timeout, 4 << 30, maxLimits.MaxRequests, value.MaxSize}
		},
		func(d *draft) { d.Name, d.a.When = strings.Repeat("x", 64), "r.err" },
		func(d *draft) { d.a.When, d.geo.Methods = "b", []string{"GET", "PUT"} },
		func(d *draft) {
			fill(d.Functions, MaxFunctions-2, Function{})
			fill(d.f.Steps, MaxSteps-3, Step{Task: "idle"})
		},
		func(d *draft) {
			fill(d.Tasks, MaxTasks-2, d.Tasks["idle"])
			for i := range MaxTasks - 2 {
				d.f.Steps[fmt.Sprint("x", i)] = Step{Task: fmt.Sprint("x", i)}
			}
		},
		func(d *draft) {
			for i := range MaxServices - 1 {
				name := fmt.Sprintf("x%03d", i)
				d.Services[name], d.find.Services = Service{URL: "https://" + name + ".example"}, append(d.find.Services, name)
			}
		},
		func(d *draft) {
			d.Tasks["idle"] = Task{Kind: Program, Wasm: d.find.Wasm, Type: value.Func{Result: &value.Type{Kind: value.File}},
				Limits: Limits{Timeout: limited.Timeout, Memory: limited.Memory, MaxOutput: maxLimits.MaxOutput}}
		},
		func(d *draft) {
			d.f.Type.Params[2].Type, d.a.When = compound(value.Variant, field("cash", nil)), "o.cash"
		},
		func(d *draft) { // each step reads the last one twice, so there are 2^64 ways down
			for i := range 64 {
				last := fmt.Sprint("x", i)
				d.f.Steps[fmt.Sprint("x", i+1)] = Step{Task: "find", When: last, Args: map[string]Arg{"q": {Path: last}}}
			}
			d.f.Steps["x0"] = d.a
		},
		component(strings.Repeat("f", 512)),
		arg(Arg{Const: `"` + strings.Repeat("x", MaxConst-2) + `"`}),
	} {
		if c, err := New(sample(change)); err != nil || c.Funcs()[0].ByField || len(c.Funcs()[0].Returns) != 1 {
			t.Errorf("%d: %v", i, err)
		}
	}
}

func TestReturnsByField(t *testing.T) {
	for _, fields := range [][]value.Field{nil, wide(2)} {
		c, err := New(sample(func(d *draft) {
			d.f.Type.Result, d.f.Returns, d.f.ReturnsFields = compound(value.Record, fields...), "", map[string]string{}
			for _, f := range fields {
				d.f.ReturnsFields[f.Name] = "a"
			}
		}))
		if err != nil || !c.Funcs()[0].ByField || len(c.Funcs()[0].Returns) != len(fields) {
			t.Errorf("%d fields: %v", len(fields), err)
		}
	}
}

func TestAHintIsGivenOnlyIfItWouldWork(t *testing.T) {
	for _, c := range []struct {
		result       *value.Type
		path, ending string
	}{
		{maybe, "s", `(did you mean "s?"?)`}, {str, "o", `(did you mean "o.some"?)`},
		{strs, "s", "is string"}, {maybe, "on", "is bool"},
		{str, "b", "is list<string>"}, {str, "s?", "is option<string>"}, {strs, "o", "is option<string>"},
	} {
		_, err := New(sample(func(d *draft) { d.f.Type.Result, d.f.Returns = c.result, c.path }))
		if !strings.HasSuffix(fmt.Sprint(err), c.ending) {
			t.Errorf("got %v, want it to end with %s", err, c.ending)
		}
	}
}

func TestAStepWithNoResultHasNoList(t *testing.T) {
	c := must(New(sample(func(d *draft) { d.f.Steps["c"] = Step{Task: "idle", Each: "rows"} })))
	if n := c.Funcs()[0].Steps[2]; n.Each == nil || n.Type != nil {
		t.Errorf("got %+v", n)
	}
}

func TestAWideTypeIsIndexedOnce(t *testing.T) {
	s, record := scope{indexes: map[*value.Type]map[string]int{}}, compound(value.Record, wide(100)...)
	if n := testing.AllocsPerRun(100, func() { s.index(record, "p99") }); n > 0 {
		t.Errorf("%v allocations for each look", n)
	}
}
