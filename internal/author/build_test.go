package author

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"
	"golang.org/x/text/encoding/unicode"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
)

const (
	emptyModule = "\x00asm\x01\x00\x00\x00"

	shippingWIT = `package acme:shipping;
interface api {
  record address { street: string, postcode: string }
  record item { sku: string, grams: u32 }
  record order { name: string, address: address, items: list<item> }
  quote:  func(order: order) -> u32;
  locate: func(postcode: string, country: option<string>) -> string;
  price:  func(zone: string, grams: list<u32>) -> u32;
}
`
	shipping = `name = "shipping"
wit = "api.wit"

[services.geocoder]
url = "https://geo.example.com/v1"
methods = ["GET", "POST"]

[tasks.locate]
wasm = "bin/task.wasm"
services = ["geocoder"]
timeout = "2s"

[tasks.price]
wasm = "bin/task.wasm"

[functions.quote]
returns = "cost"

[functions.quote.steps.zone]
task = "locate"
args.postcode = "order.address.postcode"

[functions.quote.steps.cost]
task = "price"
args.zone = "zone"
args.grams = "order.items[].grams"
`
)

// passThrough stands in for the sandbox, which has its own tests.
var passThrough = Tools{Wasm: func(_ context.Context, source []byte) ([]byte, error) { return source, nil }}

type tree = map[string]string

// project writes the shipping project, with some files added or replaced.
func project(t testing.TB, changed tree) string {
	t.Helper()
	dir := t.TempDir()
	all := tree{"cordon.toml": shipping, "api.wit": shippingWIT, "bin/task.wasm": emptyModule}
	maps.Copy(all, changed)
	for name, content := range all {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func edited(oldNew ...string) tree {
	return tree{"cordon.toml": strings.NewReplacer(oldNew...).Replace(shipping)}
}

func mustBuild(t testing.TB, dir string) *contract.Contract {
	t.Helper()
	b, err := Build(t.Context(), dir, passThrough)
	if err != nil {
		t.Fatal(err)
	}
	return b.Contract
}

func specOf(t *testing.T, changed tree) (spec contract.Spec) {
	t.Helper()
	if err := cbor.Unmarshal(mustBuild(t, project(t, changed)).Encoded(), &spec); err != nil {
		t.Fatal(err)
	}
	return spec
}

func TestDefaultsAreWrittenOut(t *testing.T) {
	spec := specOf(t, nil)
	locate := spec.Tasks["locate"]
	limits := contract.DefaultLimits(contract.Program, true)
	limits.Timeout = 2 * time.Second
	if locate.Limits != limits || locate.Wasm != digest.Of([]byte(emptyModule)) {
		t.Errorf("locate = %+v", locate)
	}
	want := map[string]contract.Arg{"postcode": {Path: "order.address.postcode"}, "country": {Const: "null"}}
	if got := spec.Functions["quote"].Steps["zone"].Args; !reflect.DeepEqual(got, want) {
		t.Errorf("args = %v, want %v", got, want)
	}
}

func TestSpellingDoesNotReachTheContract(t *testing.T) {
	want := mustBuild(t, project(t, nil)).Identity()
	for name, changed := range map[string]tree{
		"URL":       edited("https://geo.example.com/v1", "https://GEO.example.com:443/v1/"),
		"methods":   edited(`["GET", "POST"]`, `["post", "get", "GET"]`),
		"defaults":  edited(`timeout = "2s"`, "timeout = '2000 ms' # slow\nmemory = '256MiB'\nsignature = 'locate'"),
		"backslash": edited(`"bin/task.wasm"`, `'.\bin\task.wasm'`),
		"inline":    edited(`args.postcode = "order.address.postcode"`, `args = { postcode = "order.address.postcode" }`),
		"folder":    edited(`"api.wit"`, `"."`),
		"alias":     {"api.wit": strings.ReplaceAll(strings.ReplaceAll(shippingWIT, "<item>", "<line>"), "record item", "record line")},
	} {
		if got := mustBuild(t, project(t, changed)).Identity(); got != want {
			t.Errorf("%s changed the identity", name)
		}
	}
}

func TestEncodingDoesNotReachTheContract(t *testing.T) {
	clean := edited(`args.zone = "zone"`, "args.zone.value = '''\né\nb'''", "bin/task.wasm", "task.wat")
	clean["api.wit"], clean["task.wat"] = shippingWIT, "(module)"
	want := mustBuild(t, project(t, clean)).Identity()
	for name, save := range map[string]func(string) (string, error){
		"BOM":    unicode.UTF8BOM.NewEncoder().String,
		"UTF-16": unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String,
	} {
		saved := tree{}
		for file, content := range clean {
			var err error
			if saved[file], err = save(strings.ReplaceAll(content, "\n", "\r\n")); err != nil {
				t.Fatal(err)
			}
		}
		if got := mustBuild(t, project(t, saved)).Identity(); got != want {
			t.Errorf("%s with CRLF changed the identity", name)
		}
	}
}

func TestConstants(t *testing.T) {
	for _, test := range []struct{ typ, toml, want string }{
		{"list<u64>", "[18446744073709551615, 0xff, +1_000, 0o17, 0b11]", "[18446744073709551615,255,1000,15,3]"},
		{"s64", "-9223372036854775808", "-9223372036854775808"},
		{"list<f64>", "[nan, -nan, +inf, -inf, 1_0.5, 2]", `["NaN","NaN","Infinity","-Infinity",10.5,2]`},
		{"list<u8>", "[104, 105]", `"aGk="`},
		{"address", `{ postcode = "<1>", street = "a\tb" }`, `{"street":"a\tb","postcode":"<1>"}`},
		{"result<bool>", "{ ok = true }", `{"ok":true}`},
	} {
		changed := edited(`"order.items[].grams"`, "{ value = "+test.toml+" }")
		changed["api.wit"] = strings.Replace(shippingWIT, "list<u32>", test.typ, 1)
		if got := specOf(t, changed).Functions["quote"].Steps["cost"].Args["grams"].Const; got != test.want {
			t.Errorf("%s = %s, want %s", test.toml, got, test.want)
		}
	}
}

func TestFlaws(t *testing.T) {
	const grams = `"order.items[].grams"`
	for _, test := range []struct {
		changed    tree
		start, has string
	}{
		{edited("[].grams", "[].gram"), `cordon.toml:26: step "cost": `, `(did you mean "grams"?)`},
		{edited("args.grams", "args.gram"), `cordon.toml:26: step "cost": `, `no parameter "gram"`},
		{edited("args.grams = "+grams, ""), `cordon.toml:23: step "cost": `, `args.grams is missing`},
		{edited(`task = "price"`, `task = "prise"`), `cordon.toml:24: step "cost": `, `(did you mean "price"?)`},
		{edited(`returns = "cost"`, `returns = "zone"`), `cordon.toml:17: function "quote": `, `u32`},
		{edited("timeout", "timeuot"), `cordon.toml:11: task "locate": `, `unknown key "timeuot" (did you mean "timeout"?)`},
		{edited("[services.", "[service."), `cordon.toml:4: `, `(did you mean "services"?)`},
		{edited(`"2s"`, "2"), `cordon.toml:11: `, `must be a time in quotes, such as "500ms", "2s", "1h30m" or "30d", not a number`},
		{edited(`"2s"`, `"0s"`), `cordon.toml:11: task "locate": `, `timeout`},
		{edited(`"2s"`, "2s"), `cordon.toml:11: `, `text goes in quotes`},
		{edited(`"2s"`, "“2s”"), `cordon.toml:11: `, `use straight quotes`},
		{edited(`"2s"`, "\u00a0'2s'"), `cordon.toml:11: `, `no-break space`},
		{edited(`["geocoder"]`, `"geocoder"`), `cordon.toml:10: `, `must be a list`},
		{edited(`["GET", "POST"]`, "[]"), `cordon.toml:6: service "geocoder": `, `methods is empty`},
		{edited(`["GET", "POST"]`, "[\n'GET',\n1]"), `cordon.toml:8: `, `only strings, not a number`},
		{edited("https://", "ftp://"), `cordon.toml:5: service "geocoder": `, `https`},
		{edited(`args.zone = "zone"`, `when = ""`), `cordon.toml:25: `, `"when" cannot be empty`},
		{edited(grams, "[1]"), `cordon.toml:26: `, `{ value = ... }, not a list`},
		{edited(grams, "{ value = [-1] }"), `cordon.toml:26: step "cost": the value of "grams": `, `u32`},
		{edited(grams, "{ value = 2024-01-01 }"), `cordon.toml:26: `, `no dates`},
		{edited(grams, strings.Repeat("[", 99)+strings.Repeat("]", 99)), `cordon.toml:26: `, `nested more than`},
		{edited("[tasks.price]", "[tasks.locate]"), `cordon.toml:13: `, `already defined on line 8`},
		{edited("[tasks.price]", "[[tasks]]"), `cordon.toml:13: `, `double brackets`},
		{edited("[tasks.price]", "[tasks.prices]"), `cordon.toml:13: task "prices": `, `no function "prices" (did you mean "price"?)`},
		{edited("bin/task", "absent"), `cordon.toml:9: `, `absent.wasm does not exist`},
		{edited("bin/task", `bin\task`), `cordon.toml:9: `, `control character`},
		{edited("bin/task.wasm", "bin"), `cordon.toml:9: `, `not a regular file`},
		{edited("api.wit", "absent.wit"), `cordon.toml:2: `, `cannot read absent.wit`},
		{edited("shipping", "caf\xe9"), `cordon.toml:1: `, `not UTF-8`},
		{tree{"cordon.toml": ""}, `cordon.toml:1: `, `name is missing`},
		{tree{"bin/task.wasm": "\x7fELF"}, `cordon.toml:9: `, `GOOS=wasip1`},
		{tree{"api.wit": "\ninterfacx"}, `api.wit:2: `, `(did you mean "interface"?)`},
	} {
		t.Run(test.has, func(t *testing.T) {
			t.Chdir(project(t, test.changed))
			_, err := Build(t.Context(), ".", passThrough)
			if !errors.Is(err, fault.ErrInvalid) || !strings.HasPrefix(err.Error(), test.start) || !strings.Contains(err.Error(), test.has) {
				t.Errorf("got %v\nwant %s...%s", err, test.start, test.has)
			}
		})
	}
}

func TestRefusedModule(t *testing.T) {
	refuse := Tools{Wasm: func(context.Context, []byte) ([]byte, error) { return nil, errors.New("no _start") }}
	_, err := Build(t.Context(), project(t, nil), refuse)
	if !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), `cordon.toml:9: task "locate": `) {
		t.Errorf("got %v", err)
	}
}

// BenchmarkBuild builds and analyses a chain of steps, each of which may call a service.
func BenchmarkBuild(b *testing.B) {
	for _, steps := range []int{100, 1_000, 9_000} {
		var source strings.Builder
		source.WriteString(strings.Replace(shipping, `args.zone = "zone"`, fmt.Sprintf(`args.zone = "s%d"`, steps), 1))
		for i, from := 1, "zone"; i <= steps; i, from = i+1, fmt.Sprint("s", i) {
			fmt.Fprintf(&source, "[functions.quote.steps.s%d]\ntask = 'locate'\nargs.postcode = %q\n", i, from)
		}
		dir := project(b, tree{"cordon.toml": source.String()})
		b.Run(fmt.Sprint(steps), func(b *testing.B) {
			for b.Loop() {
				if _, err := flow.Analyze(mustBuild(b, dir)); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*steps), "ns/step")
		})
	}
}

func TestParallel(t *testing.T) {
	with := func(line string) string { return project(t, tree{"cordon.toml": line + "\n" + shipping}) }
	plain := mustBuild(t, with(""))
	if mustBuild(t, with("parallel = false")).Identity() != plain.Identity() || plain.Parallel() || !mustBuild(t, with("parallel = true")).Parallel() {
		t.Error("only parallel = true should change the contract")
	}
	if _, err := Build(t.Context(), with(`parallel = "true"`), passThrough); !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), "true or false") {
		t.Errorf("got %v", err)
	}
}
