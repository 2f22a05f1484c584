package page

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"example.com/cordon/internal/contract"
	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/explain"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/value"
)

func render(t *testing.T, spec contract.Spec) string {
	t.Helper()
	c, err := contract.New(spec)
	if err != nil {
		t.Fatal(err)
	}
	a, err := flow.Analyze(c)
	if err != nil {
		t.Fatal(err)
	}
	var b strings.Builder
	if err := Write(&b, a, explain.Standing{Signature: "Not signed."}); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

func step(name, services string, paths ...string) ct.Step {
	s := ct.Step{Name: name, Services: services, Result: ct.String}
	for _, path := range paths {
		s.Args = append(s.Args, ct.Arg{Path: path, Type: ct.String})
	}
	return s
}

func record(fields int) *value.Type {
	var list []any
	for i := range fields {
		list = append(list, fmt.Sprint("field", i), ct.String)
	}
	return ct.Of(value.Record, "in", ct.Of(value.Record, list...))
}

// wide has 200 fields, three services and a relay.
func wide() contract.Spec {
	all := ct.Step{Name: "all", Args: []ct.Arg{{Path: "in", Type: record(200).Fields[0].Type}, {Path: "b", Type: ct.String}, {Path: "a", Type: ct.String}}, Result: ct.String}
	return ct.Spec(record(200), ct.Arg{Path: "all", Type: ct.String}, step("a", "geo", "in.field7"), step("b", "rates tax", "a", "in.field199"), all)
}

// long has a chain of steps, of which the one at networked calls a service.
func long(steps, networked int) contract.Spec {
	chain, last := []ct.Step{}, "in.field0"
	for i := range steps {
		chain = append(chain, step(fmt.Sprint("s", i), "", last))
		last = chain[i].Name
	}
	chain[networked].Services = "geo"
	return ct.Spec(record(2), ct.Arg{Path: last, Type: ct.String}, chain...)
}

const attack = `</code></li><script>document.title='ran'</script><img src=/loaded>`

// hostile has markup, direction marks and long words wherever an author can put them.
func hostile() contract.Spec {
	name := strings.Repeat("w", 60)
	spec := ct.Spec(ct.Of(value.Record, name, ct.String), ct.Arg{}, step(name+"s", "a b", name), step("vm", ""))
	spec.Name = name
	spec.Services["a"] = contract.Service{URL: "https://xn--pple-43d.com/%3Cscript%3E'&amp", Secrets: []string{"KEY"}}
	spec.Services["b"] = contract.Service{URL: "http://*." + strings.Repeat(name+".", 3) + "example"}
	vm := spec.Tasks["vm"]
	vm.Kind, vm.Wasm, vm.Command, vm.CPUs, vm.Disk = contract.VM, "", []string{attack, "\u202egnp.exe"}, 1, 1<<30
	spec.Tasks["vm"] = vm
	return spec
}

func contains(t *testing.T, page string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %s", want)
		}
	}
}

func TestTableAndRelays(t *testing.T) {
	page := render(t, wide())
	const yes, no = `<td class="yes">yes</td>`, `<td>no</td>`
	contains(t, page, "2 of 200 fields", "in.field7</th>"+yes+yes+yes, "in.field199</th>"+no+yes+yes, "in.field198</th>"+no+no+no,
		"188 more fields, which reach no one", "<code>https://geo.example</code> → <code>https://tax.example</code>")
	if page != render(t, wide()) {
		t.Error("one contract gave two pages")
	}
}

func TestAuthorsWordsStayText(t *testing.T) {
	page := render(t, hostile())
	contains(t, page, "&lt;script&gt;document.title", `\u202egnp.exe`, "xn--pple-43d.com", "shown as punycode", "not encrypted", "needs your KEY")
	for _, live := range []string{"<script", "<img", "\u202e", "ZgotmplZ"} {
		if strings.Contains(page, live) {
			t.Errorf("the page has %q", live)
		}
	}
}

func TestLargeContractsStayBounded(t *testing.T) {
	early, late := render(t, long(1000, 2)), render(t, long(1000, 999))
	contains(t, early, "<svg", "Not drawn: 997 later steps", ">s999</code>")
	contains(t, late, "too many steps to draw", ">s999</code>", "<li>in.field0</li>")
	var services []string
	for i := range 250 {
		services = append(services, fmt.Sprint("s", i))
	}
	slices.Sort(services)
	var steps []ct.Step
	for _, service := range services {
		steps = append(steps, step(service, service, "in.field1"))
	}
	broad := render(t, ct.Spec(record(500), ct.Arg{}, steps...))
	contains(t, broad, "table is too large", "https://s249.example")
	if size := max(len(early), len(late), len(broad)); size > 300<<10 {
		t.Errorf("a page has %d bytes", size)
	}
}

func TestParallelStepsAreNotShownAsPadded(t *testing.T) {
	spec := ct.Spec(record(2), ct.Arg{}, step("a", "geo", "in.field0"), step("b", "tax", "in.field1"))
	contains(t, render(t, spec), ", padded", "2 steps, in order", "would end the wait")
	spec.Parallel, spec.Format = true, contract.LatestFormat
	page := render(t, spec)
	if contains(t, page, "2 lanes that take turns"); strings.Contains(page, ", padded") || strings.Contains(page, "steps, in order") {
		t.Error("the page says that steps are padded, or in order")
	}
}

func TestViewsStoresAndTheAuthorsWords(t *testing.T) {
	key := ct.Arg{Path: `"k"`}
	spec := ct.Spec(ct.Of(value.Record, "zip", ct.String), ct.Arg{}, ct.Put("keep", "s", key, ct.Arg{Path: "zip|prefix(3)", Type: ct.String}))
	ct.Add(&spec, "g", ct.Get("kept", "s", key, ct.String), step("send", "geo", "kept.some"))
	spec.Version, spec.Description = "<b>", "</blockquote><script>\u202e"
	spec.Format = spec.NeededFormat()
	page := render(t, spec)
	for _, want := range []string{"1 of them only in part", `<td class="part">`, "through a store, when another function calls it", "may get what other calls stored",
		"the first 3 characters of zip (stored by any call of f) [sent by g]", "Store <code>s</code>", "Not signed.", "&lt;b&gt;", `&lt;/blockquote&gt;&lt;script&gt;\u202e`} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	if strings.Contains(page, "nothing leaves") {
		t.Error("the page says that nothing leaves")
	}
}
