package policyfile

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"example.com/cordon/internal/contract"
	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/value"
)

// company is the golden file of the format.
func company() Policy { return must(load(string(must(os.ReadFile("testdata/policy.toml"))))) }

func breaches(p Policy, s contract.Spec) Breaches { return p.Bundle(analyze(s), ada, now) }

// words is a list of one, or of none.
func words(s string) []string {
	if s == "" {
		return nil
	}
	return []string{s}
}

func TestWhatAClassAllows(t *testing.T) {
	for _, c := range [][3]string{
		{"fraud", "email"}, {"fraud", "email|domain"}, {"fraud", "email|pseudonym"}, {"other", "billing.emailed"},
		{"other", "email", "rule classes.email (/0/policy.toml:8) is broken: https://other.example may get email (in f)"},
		{"other", "billing.work-EMAIL", "billing.work-EMAIL"},
		{"other", "people[].email", "may get people[].email (in f)"},
		{"other", "emails[]", "emails#length (in f) and emails[] (in f)"},
		{"other", "email|pseudonym", "email|pseudonym"},
		{"stats", "email|domain"}, {"stats", "emails[]|domain"}, {"stats", "contact.some?|domain"},
		{"stats", "email", "may get email"},
		{"stats", "email|suffix(3)", "email|suffix(3)"},
		{"stats", "email|pseudonym", "email|pseudonym"},
		{"geo", "zip|prefix(3)"}, {"geo", "zip|prefix(2)"},
		{"geo", "zip|prefix(4)", "rule classes.postcode (/0/policy.toml:19)"},
		{"other", "note|redact(name)"},
	} {
		expect(t, breaches(company(), spec(step("a", c[0], c[1]))), words(c[2])...)
	}
	// With both forms of a text, the tags give the words away.
	expect(t, breaches(company(), spec(step("a", "other", "note|redact(name,zip)", "note"))),
		"words of name (by comparing two forms of note)", "words of zip")
	expect(t, breaches(company(), spec(step("a", "other", "note|redact(billing.emailed)", "note"))))
}

func TestTwoFormsOfATextMeetAtAHostOrByARelay(t *testing.T) {
	const breach = "may get words of name (by comparing two forms of note)"
	p := must(load("classes.name = {fields = ['name']}"))
	redacted, whole := step("redacted", "b", "note|redact(name)"), step("whole", "a", "note")
	expect(t, breaches(p, spec(redacted, whole)))
	expect(t, breaches(p, spec(step("redacted", "a b", "note|redact(name)"))))
	expect(t, breaches(p, spec(whole, step("redacted", "b", "note|redact(name)", "ask"), step("ask", "a"))), "b.example "+breach)
	expect(t, breaches(p, spec(redacted, step("whole", "a", "note", "ask"), step("ask", "b"))), "a.example "+breach)
	for _, url := range []string{"https://b.example.com/1", "https://*.example.com/1"} {
		s := spec(redacted, whole)
		s.Services["a"], s.Services["b"] = contract.Service{URL: url}, contract.Service{URL: "https://b.example.com/2"}
		expect(t, breaches(p, s), breach, breach)
	}
}

func TestAViewExcusesNoFieldOfAnotherFunction(t *testing.T) {
	s := spec(step("a", "stats", "emails[]|domain"))
	s.Functions["g"] = contract.Function{Type: value.Func{Params: []value.Field{{Name: "emails", Type: ct.String}}}}
	ct.Add(&s, "g", ct.Step{Name: "b", Services: "stats", Args: []ct.Arg{{Path: "emails", Type: ct.String}}})
	expect(t, breaches(company(), s), "may get emails (in g)")
}

func TestAllowNamesAllOfAService(t *testing.T) {
	for _, c := range []struct {
		allow, url string
		ok         bool
	}{
		{"A.example", "https://a.example/v1", true}, {" *.a.example ", "https://b.a.example", true},
		{"https://a.example/v1", "https://a.example/v1/x", true}, {"http://a.example", "http://a.example", true},
		{"a.example", "http://a.example", false}, {"a.example", "https://a.example:444", false},
		{"a.example", "https://b.a.example", false}, {"b.a.example", "https://*.a.example", false},
		{"a.example/v1", "https://a.example", false}, {"a.example/v1", "https://a.example/v12", false},
	} {
		s := spec(step("a", "a", "email"))
		s.Services["a"] = contract.Service{URL: c.url}
		if got := breaches(must(load(fmt.Sprintf("classes.e = {fields = ['email'], allow = [%q]}", c.allow))), s); (got == nil) != c.ok {
			t.Errorf("%s, for %s: %q", c.allow, c.url, got)
		}
	}
}

func TestEveryClassAndFileMustAllow(t *testing.T) {
	const (
		email = "classes.email = {fields = ['email'], allow = ['a.example']}\n"
		rest  = "classes.rest = {fields = ['*'], allow = ['b.example']}\n"
	)
	sends := func(service, path string) contract.Spec { return spec(step("a", service, path)) }
	expect(t, breaches(must(load(email+rest)), sends("a", "email")))
	expect(t, breaches(must(load(email+rest)), sends("b", "zip")))
	expect(t, breaches(must(load(email+rest)), sends("a", "zip")), "classes.rest")
	expect(t, breaches(must(load(email+rest)), sends("b", "email")), "classes.email")
	expect(t, breaches(must(load(email+rest)), sends("a", "people[].email|domain")), "classes.rest (/0/policy.toml:2) is broken: https://a.example may get people#length")
	expect(t, breaches(must(load(email, rest)), sends("a", "email")), "classes.rest (/1/")
	expect(t, breaches(must(load(email+"classes.people.fields = ['people']")), sends("a", "people[].email")), "classes.people")
	// A view stands for the lengths on its way, and not for itself or a neighbour.
	viewed := must(load("classes.all = {fields = ['*'], allow = ['a.example as domain']}"))
	expect(t, breaches(viewed, spec(step("a", "a", "people[].email|domain"))))
	expect(t, breaches(viewed, spec(step("a", "a", "people[].email|domain", "emails[]"))), "may get emails#length (in f) and emails[] (in f)")
	expect(t, breaches(viewed, spec(step("a", "a", "people[].email|domain", "peop[]"))), "may get peop#length")
	expect(t, breaches(viewed, spec(step("a", "a", "email", "name", "note", "zip", "billing.emailed"))), "note (in f) and zip (in f)")
	expect(t, breaches(viewed, spec(step("a", "a", "email", "name", "note", "zip", "emails[]"))), "note (in f) and 1 more")
}

func TestRelays(t *testing.T) {
	// The answer of a step that is sent nothing can still carry what the service got elsewhere.
	asks := []ct.Step{step("ask", "fraud"), step("tell", "other", "ask")}
	const relayed = "https://other.example may get what https://fraud.example gets, by a relay: email (in f)"
	expect(t, breaches(company(), spec(append(asks, step("a", "fraud", "email"))...)), relayed)
	expect(t, breaches(company(), spec(asks...)))

	s := spec(step("a", "fraud", "email"))
	ct.Add(&s, "g", asks...)
	expect(t, breaches(company(), s), relayed)
	ct.Add(&s, "h", step("back", "other"), step("on", "fraud third", "back"))
	expect(t, breaches(company(), s), relayed, "https://third.example may get what https://fraud.example gets")

	// One host, with a path to put and a path to get.
	for _, urls := range [][2]string{{"fraud.example/put", "fraud.example/get"}, {"a.fraud.example/put", "*.fraud.example/get"}, {"*.fraud.example/put", "a.fraud.example/get"}} {
		s = spec(step("a", "put", "email"))
		ct.Add(&s, "g", asks...)
		s.Services["put"], s.Services["fraud"] = contract.Service{URL: "https://" + urls[0]}, contract.Service{URL: "https://" + urls[1]}
		expect(t, breaches(company(), s), "https://other.example may get what https://"+urls[0]+" gets")
	}
	// A relay the other way, or from another host, carries none of it.
	expect(t, breaches(company(), spec(step("ask", "other"), step("a", "fraud", "email", "ask"), step("b", "third", "ask"))))
}

var (
	fixedKey     = ct.Arg{Path: `"k"`}
	keepsNothing = []ct.Step{step("idle", ""), ct.Put("put", "kept", fixedKey, ct.Arg{Path: "idle", Type: ct.String})}
	reads        = []ct.Step{ct.Get("get", "kept", fixedKey, ct.String), step("tell", "stats", "get")}
)

func TestStores(t *testing.T) {
	for path, breach := range map[string]string{"email": "https://stats.example may get stored:f:email (in g)", "email|domain": ""} {
		s := spec(ct.Put("put", "kept", fixedKey, ct.Arg{Path: path, Type: ct.String}))
		ct.Add(&s, "g", reads...)
		expect(t, breaches(company(), s), words(breach)...)
	}
	// The first function to send a field is named, and no route.
	twice := spec(step("a", "other", "email"))
	twice.Functions["g"] = twice.Functions["f"]
	if got := breaches(company(), twice); len(got) != 1 || !strings.HasSuffix(got[0], "may get email (in f)") {
		t.Errorf("got %q", got)
	}
	// That a function was called is no field.
	s := spec(keepsNothing...)
	ct.Add(&s, "g", reads...)
	expect(t, breaches(must(load("classes.all.fields = ['*']")), s))
	// An answer that is stored is a relay.
	s = spec(step("ask", "fraud"), ct.Put("put", "kept", fixedKey, ct.Arg{Path: "ask", Type: ct.String}), step("a", "fraud", "email"))
	ct.Add(&s, "g", reads...)
	expect(t, breaches(company(), s), "https://stats.example may get what https://fraud.example gets")
}

const emailClass = "classes.email = {fields = ['email'], allow = ['fraud.example', 'gateway.example/fraud']}"

func TestOpenTiming(t *testing.T) {
	check := func(s contract.Spec, want ...string) {
		t.Helper()
		p, a := must(load(emailClass)), analyze(s)
		expect(t, append(p.Bundle(a, "", now), p.Call(a, Call{Function: a.Functions[0], Timing: engine.Padded})...))
		expect(t, p.Call(a, Call{Function: a.Functions[0], Timing: engine.Open}), want...)
	}
	s := spec(step("a", "fraud", "email"), step("b", "other", "zip"))
	s.Parallel, s.Format = true, contract.LatestFormat
	check(s, "https://other.example may get email (under --timing open)")
	check(spec(step("a", "other", "zip"), step("b", "", "email")))

	s = spec(append(keepsNothing, step("a", "fraud", "email"))...)
	s.Parallel = true
	ct.Add(&s, "g", append(reads, step("apart", "other"))...)
	check(s, "https://stats.example may get email (under --timing open)")
	// A put that comes first has nothing to give away.
	s = spec(append(keepsNothing, step("a", "fraud", "email", "put.some?"), step("b", "other", "zip", "name", "put.some?"))...)
	ct.Add(&s, "g", reads...)
	check(s, "https://other.example may get email (under --timing open)")
}

func TestRoutes(t *testing.T) {
	a := analyze(spec(step("a", "fraud", "email"), step("b", "other", "zip")))
	for route, breach := range map[string]string{
		"https://fraud.example=http://127.0.0.1:8080":         "",
		"https://fraud.example=http://[::1]":                  "",
		"https://fraud.example=http://localhost":              "",
		"https://fraud.example=https://gateway.example/fraud": "",
		"https://other.example=https://test.example":          "",
		"https://fraud.example=https://test.example":          "https://test.example may get email (in f), by a --route from https://fraud.example",
		"https://fraud.example/v2=http://10.0.0.1":            "http://10.0.0.1 may get email",
	} {
		call := Call{a.Functions[0], engine.Padded, egress.Config{Routes: []string{route}}}
		expect(t, must(load(emailClass)).Call(a, call), words(breach)...)
	}
}
