package contract

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"example.com/cordon/internal/value"
)

// drafted is sample, in the format that it needs.
func drafted(change func(*draft)) Spec {
	spec := sample(change)
	spec.Format = spec.NeededFormat()
	return spec
}

// refuses checks the place and the words of a flaw.
func refuses(t *testing.T, change func(*draft), key, want string) {
	t.Helper()
	_, err := New(drafted(change))
	if flaw, ok := errors.AsType[*Error](err); !ok || strings.Join(flaw.Key, ".") != key || !strings.HasSuffix(err.Error(), want) {
		t.Errorf("got %#v: %[1]v\nwant at %s: %s", err, key, want)
	}
}

func TestFlawedViews(t *testing.T) {
	const fromStep = "comes from a step, which could have put anything in it: give that step the view"
	for _, c := range [][3]string{ // each, path, and the end of the error
		{"", "s | domain", `is not in normal form, which is "s|domain"`},
		{"", "s|domain|domain", "views do not chain: use one view"},
		{"", "s.|domain", "or a constant as { value = ... }"},
		{"", "b[]|domain", "b[] " + fromStep},
		{"b", "item|domain", "item " + fromStep},
		{"", "o.none|domain", "o.none has no value to take a view of"},
		{"", "on|domain", "domain needs a string, but on is bool"},
		{"", "o|domain", `but o is option<string> (did you mean "o.some"?)`},
		{"", "rows[].tags|domain", `(did you mean "rows[].tags[]"?)`},
		{"rows", "item|domain", `(did you mean "item.tags"?)`},
		{"", "r.ok|domain", "but r.ok is tuple<string>"},
		{"", "s?|domain", `but s?|domain is option<string>`},
		{"", "s|redact(o.some?)", "a path with no value has no words"},
		{"", "s|redact(z)", `in redact: there is no parameter or step "z" (did you mean "s"?)`},
		{"", "s|redact(b[])", "and b[] does not"},
		{"rows", "s|redact(item.tags[])", "and item.tags[] does not"},
		{"", "s|redact(o)", `but o is option<string> (did you mean "o.some"?)`},
		{"", "s|redact(o.none)", "redact takes paths of strings, but o.none is _"},
	} {
		refuses(t, func(d *draft) { d.a.Each, d.a.Args["q"] = c[0], Arg{Path: c[1]} }, "functions.f.steps.a.args.q", c[2])
	}
	if hint := leafHint("empty", compound(value.Record)); hint != "" {
		t.Errorf("a record with no fields: %s", hint)
	}
	const noView = `put it in an argument, as in "item | prefix(3)"`
	refuses(t, func(d *draft) { d.a.When = "o.some|domain" }, "functions.f.steps.a.when", noView)
	refuses(t, func(d *draft) { d.a.Each = "rows[].tags[]|domain" }, "functions.f.steps.a.each", noView)
	refuses(t, func(d *draft) { d.f.Type.Result, d.f.Returns = maybe, "s|domain" }, "functions.f.returns", `(did you mean "s?|domain"?)`)
}

func TestNormalPath(t *testing.T) {
	for source, want := range map[string]string{
		" s | prefix( 3 ) ": "s|prefix(3)", "s? | domain": "s?|domain", "s | domain ? ": "s?|domain", " s ": " s ", "s | nothing": "s | nothing", "s | band(0)": "s | band(0)",
	} {
		if got := NormalPath(source); got != want {
			t.Errorf("%q: got %q, want %q", source, got, want)
		}
	}
}

func TestOnlySoManyViews(t *testing.T) {
	views := func(n int) func(*draft) {
		return func(d *draft) {
			d.f.Type.Params = append(d.f.Type.Params, field("xs", strs), field("ys", strs))
			for i := range n { // item is another view under another each, and s is not
				each := []string{"xs", "ys"}[i%2]
				d.f.Steps[fmt.Sprint("x", 1000+i)] = Step{Task: "find", Each: each, Args: map[string]Arg{"q": {Path: fmt.Sprintf("item|prefix(%d)", 1+i/2)}}}
				d.f.Steps[fmt.Sprint("c", i)] = Step{Task: "find", Each: each, Args: map[string]Arg{"q": {Path: "s|domain"}}}
			}
		}
	}
	must(New(drafted(views(MaxViews - 1))))
	refuses(t, views(MaxViews), "functions.f.steps.x1255.args.q", "limit of 256 different views")
}

func TestWhatCallsForFormat2(t *testing.T) {
	for i, change := range []func(*draft){
		arg(Arg{Path: "s|domain"}), func(d *draft) { d.f.Returns = "s|domain" }, table("", map[string]string{"x": "s|domain"}), stored(unchanged),
		func(d *draft) { d.Version = "1"; table("", map[string]string{"x": "s"})(d) }, func(d *draft) { d.Description = "x" }, func(d *draft) { d.f.Description = "x" },
	} {
		if _, err := New(sample(change)); !strings.Contains(fmt.Sprint(err), "calls for format 2") {
			t.Errorf("%d: %v", i, err)
		}
		must(New(drafted(change)))
	}
	must(New(sample(table("", map[string]string{"x": "s"}))))
}

func TestTheAuthorsWordsAreBounded(t *testing.T) {
	version, words := strings.Repeat("é", MaxVersion), strings.Repeat("é", MaxDescription)
	c := must(New(drafted(func(d *draft) { d.Version, d.Description, d.f.Description = version, words, words[2:]+"\n" })))
	if c.Version() != version || c.Description() != words || c.Funcs()[0].Description != words[2:]+"\n" {
		t.Error("the words changed")
	}
	refuses(t, func(d *draft) { d.Version = version + "x" }, "version", "version must be UTF-8 text of at most 64 characters")
	refuses(t, func(d *draft) { d.Description = "\xff" }, "description", "at most 2000 characters")
	refuses(t, func(d *draft) { d.f.Description = words + "x" }, "functions.f.description", "at most 2000 characters")
}
