package explain

import (
	"errors"
	"strings"
	"testing"
	"time"

	"example.com/cordon/internal/contract"
	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/value"
)

var person = ct.Of(value.Record, "name", ct.String, "note", ct.String, "zip", ct.String)

func sender(service string, paths ...string) ct.Step {
	step := ct.Step{Name: "to-" + service, Services: service}
	for _, path := range paths {
		step.Args = append(step.Args, ct.Arg{Path: path, Type: ct.String})
	}
	return step
}

func sends(steps ...ct.Step) contract.Spec { return ct.Spec(person, ct.Arg{}, steps...) }

// remembers has f store a path, and g send what is stored to geo.
func remembers(path string) contract.Spec {
	spec := ct.Spec(person, ct.Arg{}, ct.Put("keep", "s", ct.Arg{Path: `"k"`}, ct.Arg{Path: path, Type: ct.String}))
	ct.Add(&spec, "g", ct.Get("kept", "s", ct.Arg{Path: `"k"`}, ct.String), sender("geo", "kept.some"))
	return spec
}

func says(t *testing.T, got string, want ...string) {
	t.Helper()
	for _, w := range want {
		if absent, not := strings.CutPrefix(w, "NOT "); strings.Contains(got, absent) == not {
			t.Errorf("want %q in:\n%s", w, got)
		}
	}
}

func TestViewsInWords(t *testing.T) {
	a := analyze(t, sends(sender("geo", "zip|prefix(3)", "name", "name|pseudonym"), sender("tax", "zip|suffix(2)", "note|redact(name)")))
	for _, got := range []string{Contract(a, false, Standing{}), ForAgent(a, a.Functions[0], false)} {
		says(t, got, "the first 3 characters of zip", "a pseudonym of name", "recognise that value in every field", "https://geo.example gets both name and its pseudonym",
			"catches only what matches", "their views of zip: prefix(3) and suffix(2)", "NOT views of note", "NOT |", "NOT In total")
	}
	says(t, Contract(analyze(t, sends(sender("geo", "zip"), sender("tax", "zip|prefix(1)"))), false, Standing{}), "NOT give away")
}

func TestAFunctionThatOnlyStoresIsNotCalledPrivate(t *testing.T) {
	a := analyze(t, remembers("zip|prefix(3)"))
	const stored = "the first 3 characters of zip (stored by any call of f)"
	says(t, Contract(a, false, Standing{}), "NOT nothing leaves", "when another function calls it, https://geo.example may get:\n      whether and when f was called\n      "+stored,
		"Store s, on this machine (string to string", "whether and when f was called", "In total, over all functions", stored+" [sent by g]", "put s")
	says(t, ForAgent(a, a.Functions[0], false), "NOT reaches no outside", "https://geo.example may get: whether and when f was called; "+stored, "Reaches no service: name, note.")
}

func TestAuthorsWordsStayQuoted(t *testing.T) {
	spec := sends(sender("geo", "zip"))
	spec.Version, spec.Description = "1\x1b[2J", "Safe.\n  Reaches no one:"+strings.Repeat(" ", 200)+"zip\u202e "+strings.Repeat("山", 100)
	spec.Format = spec.NeededFormat()
	a := analyze(t, spec)
	got := Contract(a, false, Standing{Signature: "Signed\nby"})
	says(t, got, `    > Version 1\x1b[2J`, `    > Safe. Reaches no one: zip\u202e`, "\n    > "+strings.Repeat("山", 24)+"\n", `Signed\nby`)
	says(t, ForAgent(a, a.Functions[0], false), "NOT Safe", "NOT Version")
	says(t, Changes(Diff(analyze(t, sends(sender("geo", "zip"))), a)), "words     the author's description changed", "NOT !", "NOT \x1b")
}

func TestDiffOfViewsAndStores(t *testing.T) {
	to := func(paths ...string) contract.Spec { return sends(sender("geo", paths...)) }
	brief := remembers("zip")
	store := brief.Stores["s"]
	store.TTL = 48 * time.Hour
	brief.Stores["s"] = store
	for _, c := range []struct {
		before, after contract.Spec
		want          []string
	}{
		{to("zip"), to("zip|prefix(3)"), []string{"NOT !", "no longer gets zip; it still gets the first 3 characters of zip"}},
		{to("zip|prefix(3)"), to("zip"), []string{"! exposure  f: geo.example now also gets zip", "NOT no longer"}},
		{to("zip|prefix(3)"), to("zip|prefix(2)"), []string{"NOT !"}},
		{to("zip|prefix(3)"), to("zip|suffix(1)"), []string{"! exposure"}},
		{to("name", "note"), to("zip|domain", "note|redact(name)"), []string{"now also gets the domain of zip\n"}},
		{to("note"), to("note|redact(name)"), []string{"! exposure"}},
		{to("name"), to("name|pseudonym"), []string{"! exposure"}},
		{to("zip"), remembers("zip"), []string{"! stores    the store s is new"}},
		{remembers("zip"), to("zip"), []string{"  stores    the store s is no longer used"}},
		{remembers("zip"), remembers("name"), []string{"! exposure  g: geo.example now also gets name (stored by any call of f)", "! stores    the store s now also holds name"}},
		{remembers("zip"), remembers("zip|domain"), []string{"NOT !", "you must clear it first"}},
		{remembers("zip"), brief, []string{"NOT !", "for 2 days, not until you clear it"}},
		{brief, remembers("zip"), []string{"! stores"}},
	} {
		says(t, Changes(Diff(analyze(t, c.before), analyze(t, c.after))), c.want...)
	}
}

func TestRulesOnViewsAndStores(t *testing.T) {
	for _, c := range []struct {
		path, rule string
		want       error
	}{
		{"zip|prefix(3)", "zip reaches no service", fault.ErrRefused},
		{"zip|pseudonym", "zip reaches only tax.example", fault.ErrRefused},
		{"zip|pseudonym", "zip reaches only geo.example", nil},
		{"zip|prefix(3)", "zip reaches only tax.example, geo.example as prefix(4)", nil},
		{"zip|prefix(3)", "zip reaches only geo.example as prefix(2)", fault.ErrRefused},
		{"zip|prefix(3)", "zip reaches only geo.example as domain and tax.example as prefix(3)", fault.ErrRefused},
		{"zip", "zip reaches only geo.example as prefix(3)", fault.ErrRefused},
		{"note|redact(name,zip)", "note reaches only geo.example as redact(zip, name), tax.example", nil},
		{"note|redact(zip)", "note reaches only geo.example as redact(name)", fault.ErrRefused},
		{"note|redact(name)", "name reaches no service", nil},
		{"zip", "zip reaches only geo.example as prefx(3)", fault.ErrInvalid},
		{"zip|domain", "zip|domain reaches no service", fault.ErrInvalid},
	} {
		for how, spec := range map[string]contract.Spec{"sent": sends(sender("geo", c.path)), "stored": remembers(c.path)} {
			rule, err := ParseRule(c.rule)
			if err == nil {
				err = rule.Check(analyze(t, spec))
			}
			if !errors.Is(err, c.want) {
				t.Errorf("%s, %s, under %q: got %v, want %v", c.path, how, c.rule, err, c.want)
			}
		}
	}
}

func TestATextBesideItsRedactionShowsTheWords(t *testing.T) {
	rule, err := ParseRule("name reaches no service")
	if err != nil {
		t.Fatal(err)
	}
	for urls, want := range map[[2]string]error{
		{"a.example.com/1", "a.example.com/2"}: fault.ErrRefused,
		{"*.example.com/1", "a.example.com/2"}: fault.ErrRefused,
		{"a.example.com/1", "*.example.com/2"}: fault.ErrRefused,
		{"a.example.com", "b.example.com"}:     nil,
	} {
		spec := sends(sender("geo", "note"), sender("tax", "note|redact(name)"))
		spec.Services["geo"], spec.Services["tax"] = contract.Service{URL: "https://" + urls[0]}, contract.Service{URL: "https://" + urls[1]}
		if err := rule.Check(analyze(t, spec)); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", urls, err, want)
		}
	}
}
