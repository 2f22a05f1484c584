package contract

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/value"
)

var (
	str     = &value.Type{Kind: value.String}
	strs    = &value.Type{Kind: value.List, Elem: str}
	maybe   = &value.Type{Kind: value.Option, Elem: str}
	limited = Limits{Timeout: time.Second, Memory: 256 << 20, MaxOutput: 64 << 20}
)

func field(name string, t *value.Type) value.Field { return value.Field{Name: name, Type: t} }

func compound(k value.Kind, fields ...value.Field) *value.Type {
	return &value.Type{Kind: k, Fields: fields}
}

// A draft is a Spec with service geo, task find, function f and its step a laid open for change.
type draft struct {
	Spec
	geo  Service
	find Task
	f    Function
	a    Step
}

func sample(change func(*draft)) Spec {
	d := draft{
		Spec: Spec{Format: Format, Name: "sample", Services: map[string]Service{},
			Tasks:     map[string]Task{"idle": {Kind: Program, Wasm: digest.Of([]byte("idle")), Limits: DefaultLimits(Program, false)}},
			Functions: map[string]Function{"g": {Steps: map[string]Step{"z": {Task: "idle"}}}}},
		geo: Service{URL: "https://geo.example.com/v1", Methods: []string{"GET"}, Secrets: []string{"KEY"}},
		find: Task{Kind: Program, Wasm: digest.Of([]byte("find")), Services: []string{"geo"}, Limits: DefaultLimits(Program, true),
			Type: value.Func{Params: []value.Field{field("q", str)}, Result: str}},
		f: Function{Returns: "a", Type: value.Func{Result: str, Params: []value.Field{
			field("s", str), field("on", &value.Type{Kind: value.Bool}), field("o", maybe),
			field("r", compound(value.Result, field("ok", compound(value.Tuple, field("0", str))), field("err", nil))),
			field("rows", &value.Type{Kind: value.List, Elem: compound(value.Record, field("tags", strs))})}},
			Steps: map[string]Step{"b": {Task: "find", When: "on", Each: "rows", Args: map[string]Arg{"q": {Const: `"x"`}}}}},
		a: Step{Task: "find", Args: map[string]Arg{"q": {Path: "s"}}},
	}
	change(&d)
	d.f.Steps["a"] = d.a
	d.Services["geo"], d.Tasks["find"] = d.geo, d.find
	if d.Functions != nil {
		d.Functions["f"] = d.f
	}
	return d.Spec
}

func unchanged(*draft) {}

func TestGolden(t *testing.T) {
	data := must(os.ReadFile("testdata/contract.cbor"))
	c := must(Decode(data))
	if !bytes.Equal(must(New(sample(unchanged))).Encoded(), data) || c.Identity() != digest.Of(data) || c.Name() != "sample" {
		t.Error("the encoding changed")
	}
	if got := fmt.Sprintln(c.Identity(), c.Funcs()[0].Identity, c.Funcs()[1].Identity); got != string(must(os.ReadFile("testdata/digests.txt"))) {
		t.Errorf("the digests changed: %s", got)
	}
	if blobs := c.Blobs(); len(blobs) != 2 || !slices.IsSorted(blobs) {
		t.Errorf("blobs: %v", blobs)
	}
}

func TestDecodeRefuses(t *testing.T) {
	good := string(Canonical(sample(unchanged)))
	const name, format = "\x64name\x66sample", "\x66format\x01"
	for _, c := range [][2]string{
		{strings.Replace(good, format, "\x66format\x18\x01", 1), "canonical"},
		{strings.Replace(good, name, "", 1) + name, "canonical"},
		{"\xbf" + good[1:] + "\xff", "canonical"},
		{"\xa6" + good[1:] + name, "duplicate"}, {"\xa6" + good[1:] + "\x61x\x01", "unknown field"},
		{strings.Replace(good, name, "\x64Name\x66sample", 1), "unknown field"},
		{"\xa2\x61x\x01\x66format\x03", "has format 3"}, {"\xa2\x61x\x01\x66format\x02", "unknown field"}, {"\xd9\xd9\xf7" + good, "tag"},
		{"\xa2\x66format\x02\x61\xff\x01", "not a contract"},
		{good + "\x00", "not a contract"}, {good[:100], "not a contract"}, {"", "not a contract"},
		{string(Canonical(sample(func(d *draft) { d.a.When = "a" }))), "cycle"},
		{strings.Repeat("\x81", 1000), "nested"}, {strings.Repeat("x", MaxEncoded+1), "limit of 16 MiB"},
	} {
		if _, err := Decode([]byte(c[0])); !strings.Contains(fmt.Sprint(err), c[1]) {
			t.Errorf("got %v, want %s", err, c[1])
		}
	}
}

func TestTheLargestContract(t *testing.T) {
	const tasks = MaxEncoded / maxCommand
	spec := sample(unchanged)
	write := func(i, length int) {
		name := fmt.Sprint("x", i)
		spec.Functions["g"].Steps[name] = Step{Task: name}
		spec.Tasks[name] = Task{Kind: VM, Command: []string{strings.Repeat("x", length)}, CPUs: 1, Disk: minDisk, Limits: limited}
	}
	for i := range tasks {
		write(i, maxCommand)
	}
	fits := maxCommand - (len(Canonical(spec)) - MaxEncoded)
	write(0, fits)
	if c, err := Decode(Canonical(spec)); err != nil || len(c.encoded) != MaxEncoded {
		t.Errorf("at the limit: %v", err)
	}
	write(0, fits+1)
	if _, err := New(spec); !errors.Is(err, errTooLarge) {
		t.Errorf("a byte more: %v", err)
	}
	if _, err := (&checker{size: MaxEncoded - 1}).encode(0); err != nil {
		t.Errorf("parts that come to the limit: %v", err)
	}
}

// Were it to return nothing, all such data would have one digest.
func TestCanonicalPanicsOnWhatItCannotEncode(t *testing.T) {
	defer func() {
		if recover() == nil {
			t.Error("a function was encoded")
		}
	}()
	Canonical(unchanged)
}

func TestDeepestTypeDecodes(t *testing.T) {
	deep := str
	for range value.MaxDepth - 1 {
		deep = compound(value.Record, field("a", deep))
	}
	spec := sample(func(d *draft) { d.f.Type.Params = append(d.f.Type.Params, field("deep", deep)) })
	if _, err := Decode(Canonical(spec)); err != nil {
		t.Error(err)
	}
}

func TestIdentity(t *testing.T) {
	base := must(New(sample(unchanged)))
	for i, c := range []struct {
		changed string // the functions whose identity changes
		change  func(*draft)
	}{
		{"", func(d *draft) { d.Name = "other" }},
		{"", func(d *draft) { d.Functions["h"] = Function{} }},
		{"f", func(d *draft) { d.geo.URL += "x" }},
		{"f", func(d *draft) { d.geo.Methods = nil }},
		{"f", func(d *draft) { d.geo.Secrets = nil }},
		{"f", func(d *draft) { d.find.Wasm = digest.Of(nil) }},
		{"f", func(d *draft) { d.find.Limits.Timeout++ }},
		{"f", func(d *draft) { d.a.When = "on" }},
		{"f", func(d *draft) { d.f.Returns = "s" }},
		{"g", func(d *draft) { d.Functions["h"] = d.Functions["g"]; delete(d.Functions, "g") }},
		{"g", func(d *draft) { d.Tasks["idle"] = Task{Kind: Program, Wasm: digest.Of(nil), Limits: limited} }},
	} {
		next, changed := must(New(sample(c.change))), ""
		for j, f := range base.Funcs() {
			if next.Funcs()[j].Identity != f.Identity {
				changed += f.Name
			}
		}
		if changed != c.changed || next.Identity() == base.Identity() {
			t.Errorf("%d: changed %q, want %q and the contract", i, changed, c.changed)
		}
	}
}

func resolve(source string) (*Path, error) {
	f := must(New(sample(unchanged))).Funcs()[0]
	s := scope{fn: f, nodes: map[string]*Node{"a": f.Steps[0], "b": f.Steps[1]}, indexes: map[*value.Type]map[string]int{}}
	return s.path(source, f.Steps[1].Each)
}

// paths maps a path to its type or, after "!", a part of its error.
var paths = map[string]string{
	"s": "string", "a?": "option<string>", "b": "list<string>", "o.some": "string", "o.none": "_", "r.ok.0": "string", "r.err": "_",
	"rows[].tags[]?": "option<list<list<string>>>", "item.tags": "list<string>", "b[]": "list<string>",
	strings.Repeat("s", MaxPath): "!there is no parameter", "s.some": "!s is a leaf", "s.none": "!s is a leaf",
	"": "!not a path", "s..x": "!not a path", "s?.x": "!not a path", "s\n": "!not a path", strings.Repeat("s", MaxPath+1): "!longer",
	"row": `!(did you mean "rows"?)`, "rows[].tag": `!rows has no field "tag" (did`, "r.zzz": "!r has no case", "rows.tags": "!is a list",
	"o.x": "!through .some", "s[]": "!not a list", "s.x": "!is a leaf", "r.err.x": "!r.err has no value", "r.err?": "!no value to read",
}

func TestPaths(t *testing.T) {
	for source, want := range paths {
		p, err := resolve(source)
		if part, bad := strings.CutPrefix(want, "!"); bad != (err != nil) || bad && !strings.Contains(err.Error(), part) || !bad && p.Type.String() != want {
			t.Errorf("%.40s: got %+v, %v; want %s", source, p, err, want)
		}
	}
	p := must(resolve("rows[].tags[]"))
	if p.Root != FromInput || p.Hops[0].Index != 4 || p.Count(Field) != 2 || p.Hops[1].Yields != p.Type || !p.Hops[3].Yields.Equal(strs) {
		t.Errorf("got %+v", p)
	}
	if _, err := resolve("r.ok.1"); !strings.HasPrefix(fmt.Sprint(err), `r.ok has no field "1"`) {
		t.Errorf("got %v", err)
	}
}

func FuzzPath(f *testing.F) {
	for source := range paths {
		f.Add(source)
	}
	f.Fuzz(func(t *testing.T, source string) {
		if p, err := resolve(source); err == nil && (p.Count(Every) != strings.Count(source, every) || value.Func{Result: p.Type}.Check() != nil) {
			t.Errorf("%q resolved to %+v", source, p)
		}
	})
}

func FuzzDecode(f *testing.F) {
	f.Add(Canonical(sample(unchanged)))
	f.Fuzz(func(t *testing.T, data []byte) {
		if c, err := Decode(data); err == nil && c.Identity() != digest.Of(data) {
			t.Error("accepted a second encoding")
		}
	})
}

func TestFormat2(t *testing.T) {
	data := must(os.ReadFile("testdata/contract-2.cbor"))
	c, old := must(Decode(data)), must(New(sample(unchanged)))
	if !bytes.Equal(must(New(sample(func(d *draft) { d.Format, d.Parallel = 2, true }))).Encoded(), data) {
		t.Error("the encoding changed")
	}
	if got := fmt.Sprintln(c.Identity(), c.Funcs()[0].Identity, c.Funcs()[1].Identity); got != string(must(os.ReadFile("testdata/digests-2.txt"))) {
		t.Errorf("the digests changed: %s", got)
	}
	if f, g := c.Funcs()[0], old.Funcs()[0]; !c.Parallel() || !f.Parallel || old.Parallel() || g.Parallel || f.Identity == g.Identity {
		t.Error("parallel does not set the contracts apart")
	}
	for want, change := range map[string]func(*draft){
		"calls for format 1":   func(d *draft) { d.Format = 2 },
		"calls for format 2":   func(d *draft) { d.Parallel = true },
		"0, and this release":  func(d *draft) { d.Format = 0 },
		"reads formats 1 to 2": func(d *draft) { d.Format = 3 },
	} {
		if _, err := New(sample(change)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
