package policyfile

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"example.com/cordon/internal/contract"
	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/value"
)

var (
	now    = time.Date(2030, 1, 2, 0, 0, 0, 0, time.UTC)
	key    = must(ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))).PublicKey()
	ada    = ssh.FingerprintSHA256(key)
	public = string(ssh.MarshalAuthorizedKey(key))

	input = ct.Of(value.Record, "email", ct.String, "name", ct.String, "note", ct.String, "zip", ct.String,
		"billing", ct.Of(value.Record, "work-EMAIL", ct.String, "emailed", ct.String),
		"emails", ct.List(ct.String), "peop", ct.List(ct.String), "contact", ct.Option(ct.String), "people", ct.List(ct.Of(value.Record, "email", ct.String)))
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// load reads texts as /0/policy.toml and so on, beside some lists of signers.
func load(texts ...string) (Policy, error) {
	files := map[string]string{"/0/ada": "ada " + public, "/1/ada": "lovelace " + public, "/1/none": "", "/0/bad": "\nada",
		"/0/old": `ada valid-before="20300101Z" ` + public}
	paths := []string{"/absent/policy.toml"}
	for i, text := range texts {
		paths = append(paths, fmt.Sprintf("/%d/policy.toml", i))
		files[paths[i+1]] = text
	}
	return Load(func(path string) ([]byte, error) {
		switch text, ok := files[path]; {
		case text == "denied":
			return nil, fs.ErrPermission
		case ok:
			return []byte(text), nil
		}
		return nil, fs.ErrNotExist
	}, paths...)
}

// step reads strings, and may call these services.
func step(name, services string, reads ...string) ct.Step {
	s := ct.Step{Name: name, Services: services, Result: ct.String}
	for _, path := range reads {
		arg := ct.Arg{Path: path, Type: ct.String}
		switch {
		case strings.Contains(path, "[]"):
			arg.Type = ct.List(ct.String)
		case strings.Contains(path, "?"), strings.HasPrefix(path, "get"):
			arg.Type = ct.Option(ct.String)
		}
		s.Args = append(s.Args, arg)
	}
	return s
}

func spec(steps ...ct.Step) contract.Spec { return ct.Spec(input, ct.Arg{}, steps...) }

func analyze(s contract.Spec) *flow.Analysis { return must(flow.Analyze(must(contract.New(s)))) }

// expect wants a breach for each of the words, in order, and no other.
func expect(t *testing.T, got Breaches, words ...string) {
	t.Helper()
	if !slices.EqualFunc(got, words, strings.Contains) || (got.Err() == nil) != (words == nil) {
		t.Errorf("got %q, want %q", got, words)
	}
}

func TestErrorsGiveTheLineAndTheLikelyKey(t *testing.T) {
	const class = "\n[classes.a]\n"
	for text, words := range map[string]string{
		"log = true\r\nroute = false":         `policy.toml:2: unknown key "route" (did you mean "routes"?)`,
		"Routes = false":                      `did you mean "routes"`,
		"undeclared_secrets = false":          `did you mean "undeclared-secrets"`,
		"\n[class.a]\n[class.b]":              `:2: unknown key "class" (did you mean "classes"?)`,
		"colour = 1":                          "the keys here are timing, routes",
		"\nlog = 'true'":                      ":2: log must be true or false",
		"\nlog = yes":                         "policy.toml:2: ",
		"log = true\nlog = false":             "policy.toml:2: ",
		"signers = “ada”":                     "straight quotes",
		`signers = "C:\keys"`:                 "single quotes",
		"timing = 'full'":                     ":1: timing must list",
		"timing = []":                         "timing must list",
		"timing = [1, 'full']":                "timing must list",
		"timing = ['paded']":                  `no mode "paded" (did you mean "padded"?)`,
		"signers = ['ada']":                   "must name one file",
		"signers = 'absent'":                  ":1: signers: file does not exist",
		"signers = 'bad'":                     "/0/bad:2: write a name",
		"version = 2\nnew = 1":                "version 2, from a later release",
		"version = '1'":                       "write version = 1",
		"denied":                              "permission denied",
		"\nclasses = 1":                       ":2: a class is a table",
		"[classes]\nfields = ['a']":           ":2: a class is a table",
		class:                                 ":2: classes.a needs fields",
		class + "field = ['a']":               `:3: unknown key "field" (did you mean "fields"?)`,
		class + "log = true":                  "move it above the first [table]",
		class + "colour = true":               "the keys here are fields and allow",
		class + "fields = 'a'":                ":3: fields must be a list of strings",
		class + "fields = ['order.email']":    "write one segment",
		class + "fields = ['e_mail']":         `:3: "e_mail" in fields`,
		class + "allow = ['a.example at x']":  `write "HOST" or`,
		class + "allow = ['a.example as do']": `there is no view "do"`,
		class + "allow = ['a..b as domain']":  "service URL",
		"\nclasses.a = { allowed = [] }":      `:2: unknown key "allowed"`,
	} {
		p, err := load(text, "")
		if !errors.Is(err, fault.ErrRefused) || !strings.Contains(err.Error(), words) || p.Own(Call{}) == nil {
			t.Errorf("%q: got %v, want %q", text, err, words)
		}
	}
	for text, hint := range map[string]string{"log = yes": "quotes", "signers = 1": "move it", "colour = 1": "move it"} {
		if _, err := load(text); strings.Contains(err.Error(), hint) {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestTheZeroPolicyAllowsNothing(t *testing.T) {
	a := analyze(spec(step("a", "")))
	call := Call{Function: a.Functions[0]}
	if zero := (Policy{}); zero.Bundle(a, ada, now) == nil || zero.Call(a, call) == nil || zero.Own(call) == nil {
		t.Error("it allowed something")
	}
	none := must(load())
	expect(t, append(none.Bundle(a, "", now), none.Call(a, call)...))
	if none.Files() != nil || none.Logs() {
		t.Errorf("no file gave %+v", none)
	}
}

func TestEachFileAppliesToACall(t *testing.T) {
	s := spec(step("a", "one two"))
	s.Services["one"] = contract.Service{URL: ct.URL("one"), Secrets: []string{"KEY"}}
	a := analyze(s)
	const lax = "version = 1\nroutes = true\nlog = false\nundeclared-secrets = true\ntiming = ['turns', 'padded', 'full', 'open']"
	const strict = "log = true\nroutes = false\ntiming = ['padded', 'full']\nundeclared-secrets = false"
	for _, c := range []struct {
		timing  engine.Timing
		network egress.Config
		breach  []string
	}{
		{engine.Full, egress.Config{Secrets: []string{"KEY@one.example", "ELSE@elsewhere.example"}}, nil},
		{engine.Open, egress.Config{}, []string{"policy.toml:3) is broken: the call would run with --timing open, and only these are allowed: padded full"}},
		{engine.Padded, egress.Config{Routes: []string{"https://one.example=http://127.0.0.1"}}, []string{"rule routes (/"}},
		{engine.Padded, egress.Config{Proxy: "http://proxy.example"}, []string{"policy.toml:2) is broken: --route and --proxy"}},
		{engine.Padded, egress.Config{Secrets: []string{"MORE@one.example", "KEY@two.example", "MORE@one.example"}},
			[]string{"test never declared --secret KEY@two.example and MORE@one.example"}},
	} {
		call := Call{a.Functions[0], c.timing, c.network}
		expect(t, must(load(lax, "")).Call(a, call))
		expect(t, must(load(lax, strict)).Call(a, call), c.breach...)
		expect(t, must(load(strict, lax)).Call(a, call), c.breach...)
		if routed := c.network.Routes != nil || c.network.Proxy != ""; (must(load(strict)).Own(call) != nil) != routed {
			t.Errorf("the caller's own command, with %+v", call)
		}
	}
	if p := must(load(lax, strict)); !p.Logs() || must(load(lax)).Logs() || !slices.Equal(p.Files(), []string{"/0/policy.toml", "/1/policy.toml"}) {
		t.Errorf("%v logs: %v", p.Files(), p.Logs())
	}
}

func TestSigners(t *testing.T) {
	const listed = "signers = 'ada'"
	for _, c := range []struct {
		files      []string
		key, names string
		breaches   []string
	}{
		{[]string{""}, ada, "", nil},
		{[]string{listed, ""}, ada, "ada", nil},
		{[]string{listed, listed}, ada, "ada", nil},
		{[]string{"", listed}, ada, "lovelace", nil},
		{[]string{"", "signers = '/0/ada'"}, ada, "ada", nil},
		{[]string{listed}, "", "", []string{"rule signers (/0/policy.toml:1) is broken: the bundle is not signed"}},
		{[]string{listed}, "SHA256:eve", "", []string{"/0/ada does not list its key, SHA256:eve"}},
		{[]string{listed, "signers = 'none'"}, ada, "", []string{"/1/none does not list"}},
		{[]string{"signers = 'old'", listed}, ada, "", []string{"only until 2030-01-01"}},
	} {
		p := must(load(c.files...))
		expect(t, p.Bundle(analyze(spec(step("a", ""))), c.key, now), c.breaches...)
		if names := p.Principals(c.key, now); names != c.names {
			t.Errorf("%q: the key is %q's", c.files, names)
		}
	}
}

func TestARefusalIsShort(t *testing.T) {
	for n, end := range map[int]string{20: "x\nx", 21: "x\nand 1 more"} {
		if err := Breaches(slices.Repeat([]string{"x"}, n)).Err(); !errors.Is(err, fault.ErrRefused) || !strings.HasSuffix(err.Error(), end) || strings.Count(err.Error(), "x") != 20 {
			t.Errorf("%d breaches: %v", n, err)
		}
	}
}

func FuzzLoad(f *testing.F) {
	f.Add("timing = ['full']\nsigners = 'ada'\n[classes.a]\nfields = ['*-email']\nallow = ['a.example as prefix(3)']\n")
	f.Add("classes = {a = {fields = ['*']}}\n[[x.y]]\n")
	a := analyze(spec(step("a", "a", "email")))
	f.Fuzz(func(t *testing.T, text string) {
		if p, err := load(text); err != nil && (!errors.Is(err, fault.ErrRefused) || p.Bundle(a, "", now) == nil) {
			t.Errorf("it allows things after %v", err)
		} else if err == nil && len(p.Bundle(a, "", now)) > len(p.files[0].classes)+1 {
			t.Error("more breaches than rules")
		}
	})
}
