package flow_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"example.com/cordon/internal/contract"
	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/value"
)

var (
	item    = ct.Of(value.Record, "sku", ct.String, "note", ct.Option(ct.String), "tags", ct.List(ct.String))
	address = ct.Of(value.Record, "street", ct.String, "postcode", ct.String)
	pay     = ct.Of(value.Variant, "cash", nil, "card", ct.String, "saved", ct.Bool)
	input   = ct.Of(value.Record, "name", ct.String, "address", address, "items", ct.List(item), "tip", ct.Option(ct.U8),
		"pay", pay, "pos", ct.Of(value.Tuple, "0", ct.U8, "1", ct.U8), "gift", ct.Bool,
		"check", ct.Of(value.Result, "ok", ct.String, "err", nil), "size", ct.Of(value.Enum, "s", nil, "m", nil))
)

func analyze(t *testing.T, spec contract.Spec) *flow.Analysis {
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

func function(t *testing.T, steps ...ct.Step) *flow.Function {
	t.Helper()
	return analyze(t, ct.Spec(input, ct.Arg{}, steps...)).Functions[0]
}

func arg(path string, t *value.Type) []ct.Arg { return []ct.Arg{{Path: path, Type: t}} }

func reads(name, path, services string) ct.Step {
	s := ct.Step{Name: name, Services: services, Result: ct.String}
	if path != "" {
		s.Args = arg(path, ct.String)
	}
	return s
}

func equal(t *testing.T, what string, got any, want string) {
	t.Helper()
	if s := strings.NewReplacer("https://", "", ".example", "").Replace(fmt.Sprint(got)); s != want {
		t.Errorf("%s = %s, want %s", what, s, want)
	}
}

func TestExposureOfEachKindOfPath(t *testing.T) {
	for _, c := range []struct {
		step ct.Step
		want string
	}{
		{ct.Step{}, ""},
		{ct.Step{Args: arg("address.postcode", ct.String)}, "address.postcode"},
		{ct.Step{Args: arg("address", address)}, "address.postcode address.street"},
		{ct.Step{Args: arg("pos.1", ct.U8)}, "pos.1"},
		{ct.Step{Args: arg("size", input.Fields[8].Type)}, "size"},
		{ct.Step{Args: arg("items[].sku", ct.List(ct.String))}, "items#length items[].sku"},
		{ct.Step{Args: arg("items[].note.some", ct.List(ct.String))}, "items#length items[].note#case items[].note.some"},
		{ct.Step{Args: arg("items[].tags[]", ct.List(ct.List(ct.String)))}, "items#length items[].tags#length items[].tags[]"},
		{ct.Step{Args: arg("tip.some?", ct.Option(ct.U8))}, "tip#case tip.some"},
		{ct.Step{Args: arg("pay", pay)}, "pay#case pay.card pay.saved"},
		{ct.Step{Args: arg("pay.card", ct.String)}, "pay#case pay.card"},
		{ct.Step{Args: arg("check.ok", ct.String)}, "check#case check.ok"},
		{ct.Step{When: "gift"}, "gift"},
		{ct.Step{When: "tip.some"}, "tip#case"},
		{ct.Step{When: "tip.none"}, "tip#case"},
		{ct.Step{When: "pay.cash"}, "pay#case"},
		{ct.Step{When: "pay.card"}, "pay#case"},
		{ct.Step{When: "pay.saved"}, "pay#case pay.saved"},
		{ct.Step{When: "pay.card", Args: arg("pay.card", ct.String)}, "pay#case pay.card"},
		{ct.Step{Each: "items"}, "items#length"},
		{ct.Step{Each: "items[]"}, "items#length"},
		{ct.Step{Each: "items[].tags"}, "items#length"},
		{ct.Step{Each: "items[].note.some"}, "items#length items[].note#case"},
		{ct.Step{Each: "items", Args: arg("item.sku", ct.String)}, "items#length items[].sku"},
		{ct.Step{Each: "items[].sku", Args: arg("item", ct.String)}, "items#length items[].sku"},
		{ct.Step{Each: "items[].tags", Args: arg("item[]", ct.List(ct.String))}, "items#length items[].tags#length items[].tags[]"},
		{ct.Step{Each: "items[].tags[]", Args: arg("item[]", ct.List(ct.String))}, "items#length items[].tags#length items[].tags[]"},
		{ct.Step{Each: "items[].tags[]", Args: arg("item", ct.List(ct.String))}, "items#length items[].tags#length items[].tags[]"},
	} {
		c.step.Name, c.step.Services = "s", "geo"
		equal(t, fmt.Sprint(c.step), function(t, c.step).Exposures[0].Atoms, "["+c.want+"]")
	}
}

func TestAPathFromAStepRevealsItsWholeLabel(t *testing.T) {
	source := ct.Step{Name: "source", Args: arg("name", ct.String), When: "gift", Result: ct.Of(value.Record, "xs", ct.List(ct.U8))}
	for _, reader := range []ct.Step{
		{Args: arg("source.xs", ct.List(ct.U8))},
		{Args: arg("source.xs?", ct.Option(ct.List(ct.U8)))},
		{When: "source"},
		{Each: "source.xs"},
		{Each: "source.xs", Args: arg("item", ct.U8)},
	} {
		reader.Name, reader.Services = "reader", "geo"
		equal(t, fmt.Sprint(reader), function(t, source, reader).Exposures[0].Atoms, "[gift name]")
	}
}

func TestExposureIsTheUnionOfLabelsAndFolds(t *testing.T) {
	f := function(t, reads("a", "address.street", "geo"), reads("b", "address.postcode", "geo tax"),
		ct.Step{Name: "c", Each: "items", Services: "tax"}, reads("d", "name", ""))
	equal(t, "geo", f.Exposures[0].Atoms, "[address.postcode address.street]")
	equal(t, "geo folded", f.Exposures[0].Folded, "[address]")
	equal(t, "tax folded", f.Exposures[1].Folded, "[address.postcode items#length]")
	equal(t, "private", f.Private, "[name items[] tip pay pos gift check size]")
	equal(t, "all private", function(t).Private, "[name address items tip pay pos gift check size]")
}

func TestOrderPaddingAndRelays(t *testing.T) {
	for name, c := range map[string]struct {
		steps                       []ct.Step
		order, padded, loop, relays string
		reveals                     string
	}{
		"one networked step never waits": {
			[]ct.Step{reads("a", "name", ""), reads("z", "y", "geo"), reads("y", "address.postcode", "")},
			"[y z a]", "[]", "[a]", "[]", "map[]"},
		"a later service that knows less": {
			[]ct.Step{reads("a", "name", "crm"), reads("b", "address.postcode", "geo")},
			"[a b]", "[a]", "[a b]", "[]", "map[geo:[name]]"},
		"a later service that knows it all": {
			[]ct.Step{reads("a", "name", "crm"), reads("b", "a", "geo")},
			"[a b]", "[]", "[]", "[[crm geo]]", "map[]"},
		"any later service counts, not just the next": {
			[]ct.Step{reads("a", "name", "crm"), reads("b", "name", "geo"), reads("c", "", "tax")},
			"[a b c]", "[a b]", "[a b]", "[]", "map[tax:[name]]"},
		"a step becomes ready in its turn by name": {
			[]ct.Step{reads("a", "c", "geo"), reads("c", "", ""), reads("d", "", "geo"), reads("b", "e", ""), reads("e", "", "")},
			"[c a d e b]", "[]", "[]", "[]", "map[]"},
		"a step waits for all that it reads": {
			[]ct.Step{{Name: "a", When: "b", Args: arg("c", ct.String)}, reads("b", "", ""), reads("c", "", "")},
			"[b c a]", "[]", "[]", "[]", "map[]"},
		"relays pass through offline steps, and both ways within a step": {
			[]ct.Step{reads("a", "", "crm geo"), reads("b", "a", ""), {Name: "c", When: "b", Services: "tax"}},
			"[a b c]", "[]", "[]", "[[crm geo] [crm tax] [geo crm] [geo tax]]", "map[]"},
	} {
		t.Run(name, func(t *testing.T) {
			f := function(t, c.steps...)
			var order, padded, loop []string
			for _, step := range f.Order {
				order = append(order, step.Name)
				if step.Padded {
					padded = append(padded, step.Name)
				}
				if step.PaddedInLoop {
					loop = append(loop, step.Name)
				}
			}
			equal(t, "order", order, c.order)
			equal(t, "padded", padded, c.padded)
			equal(t, "padded in a loop", loop, c.loop)
			equal(t, "relays", f.Relays, c.relays)
			equal(t, "open timing reveals", f.TimingReveals(), c.reveals)
		})
	}
}

func TestStepsWithManyWaysBetweenThem(t *testing.T) {
	steps := []ct.Step{reads("s0", "name", "")}
	for i := range 64 { // each doubles the ways
		last := steps[i].Name
		steps = append(steps, ct.Step{Name: fmt.Sprint("s", i+1), When: last, Args: arg(last, ct.String), Result: ct.String})
	}
	equal(t, "exposure", function(t, append(steps, reads("send", "s64", "geo"))...).Exposures[0].Atoms, "[name]")
}

func TestShapeIgnoresNicknamesAndFollowsExposure(t *testing.T) {
	shape := func(steps ...ct.Step) any { return analyze(t, ct.Spec(input, ct.Arg{}, steps...)).Shape }
	base := shape(reads("a", "name", "geo"))
	if rewired := shape(reads("x", "name", ""), reads("y", "x", "geo"), reads("z", "address.street", "")); rewired != base {
		t.Error("new wiring with the same exposure changed the shape")
	}
	for _, other := range []ct.Step{reads("a", "address.street", "geo"), reads("a", "", "geo"), reads("a", "name", "tax"), reads("a", "name", "")} {
		if shape(other) == base {
			t.Errorf("%v has the same shape", other)
		}
	}
	// Callers keep shapes in scripts, so this value must never change.
	equal(t, "shape", base, "sha256:e7f08b9482d856cc28f995d06abb8a161c8a04c4e5b3a1495e9e7dce110e1a54")
}

func TestUnknownFunctionIsNamed(t *testing.T) {
	a := analyze(t, ct.Spec(input, ct.Arg{}))
	if f, err := a.Function("f"); err != nil || !reflect.DeepEqual(f, a.Functions[0]) {
		t.Errorf("Function(f) = %v, %v", f, err)
	}
	_, err := a.Function("g")
	equal(t, "near", err, `test has no function "g" (did you mean "f"?)`)
	_, err = a.Function("quote")
	equal(t, "far", err, `test has no function "quote"; it has f`)
}

func TestAnExposureTooLargeToWriteOutIsRefused(t *testing.T) {
	// 1,024 atoms of 1 KiB, written once for the input and once for each of 63 services.
	word, wide := strings.Repeat("x", 63), &value.Type{Kind: value.Record}
	for i := range 1024 {
		wide.Fields = append(wide.Fields, value.Field{Name: fmt.Sprintf("f%062d", i), Type: ct.U8})
	}
	for range 14 {
		wide = ct.Of(value.Record, word, wide)
	}
	var steps []ct.Step
	for i := range 63 {
		steps = append(steps, ct.Step{Name: fmt.Sprint("s", i), When: "first", Services: fmt.Sprint("s", i)})
	}
	steps = append(steps, ct.Step{Name: "first", Args: arg(word, wide)})
	analyze(t, ct.Spec(ct.Of(value.Record, word, wide), ct.Arg{}, steps...))

	c, err := contract.New(ct.Spec(ct.Of(value.Record, word, wide, "y", ct.U8), ct.Arg{}, steps...))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := flow.Analyze(c); err == nil || !strings.Contains(err.Error(), "limit of 64 MiB") {
		t.Errorf("got %v", err)
	}
}
