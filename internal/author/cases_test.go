package author

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/cordon/internal/fault"
)

var confined = Tools{Confined: true, Wasm: func(_ context.Context, source []byte) ([]byte, error) { return source, nil }}

// testedProject makes a project beside a copy of its files, to which its folder "out" links.
func testedProject(t *testing.T, wit, wasm, cases string) string {
	t.Helper()
	base := t.TempDir()
	const api = "package a:b;\ninterface api { f: func(n: u32) -> u32; }"
	for name, content := range map[string]string{
		"p/cordon.toml": "name = 'p'\nwit = '" + wit + "'\ntasks.f.wasm = '" + strings.Replace(wasm, "BASE", base, 1) + "'\nfunctions.f = { returns = 's', steps.s = { task = 'f', args.n = 'n' } }",
		"p/api.wit":     api, "p/f.wat": "(module)", "p/tests/a.toml": cases, "p/wit/api.wit": api,
		"other/api.wit": api, "other/f.wat": "(module)", "f.wat": "(module)",
	} {
		path := filepath.Join(base, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	if err := errors.Join(os.Symlink("../other", filepath.Join(base, "p/out")), os.Symlink("../../other", filepath.Join(base, "p/wit/deps"))); err != nil {
		t.Skip(err)
	}
	return filepath.Join(base, "p")
}

func TestAConfinedBuildStaysInTheProject(t *testing.T) {
	for _, c := range [][2]string{
		{"../other/api.wit", "f.wat"}, {"out", "f.wat"}, {"wit", "f.wat"},
		{"api.wit", "../absent.wat"}, {"api.wit", "out/f.wat"}, {"api.wit", "BASE/f.wat"}, {"api.wit", "BASE/p/out/../f.wat"},
	} {
		if _, err := Build(t.Context(), testedProject(t, c[0], c[1], ""), confined); err == nil || !strings.Contains(err.Error(), "leads out of the project") {
			t.Errorf("%q: got %v", c, err)
		}
	}
}

func readCases(t *testing.T, source string) ([]Case, error) {
	t.Helper()
	dir := testedProject(t, "api.wit", "f.wat", source)
	b, err := Build(t.Context(), dir, confined)
	if err != nil {
		t.Fatal(err)
	}
	return ReadCases(dir, b.Analysis)
}

const (
	aCall    = "[[case]]\nfunction = 'f'\ninput.n = 1\n"
	aCase    = aCall + "result = 2\n"
	aRequest = aCase + "[[case.request]]\nurl = 'https://a.example/'\n"
)

func TestCasesAsWindowsSavesThem(t *testing.T) {
	source := aRequest + "method = 'post'\njson.a = 1\nreply.json = [1]\n[[case.then]]\nfunction = 'f'\ninput-json = '{ \"n\": 3 }'\nfails = 'no'\n" + aCase
	cases, err := readCases(t, "\ufeff"+strings.ReplaceAll(source, "\n", "\r\n"))
	if err != nil || len(cases) != 2 || len(cases[0].Calls) != 2 {
		t.Fatalf("got %+v, %v", cases, err)
	}
	q, then := cases[0].Calls[0].Requests[0], cases[0].Calls[1]
	if q.Method != "POST" || string(q.Body) != `{"a":1}` || q.Status != 200 || string(q.Reply.Body) != "[1]" || q.Reply.Header.Get("Content-Type") != "application/json" ||
		then.Line != 10 || string(then.Input) != `{"n":3}` || then.Result != nil || then.Fails != "no" {
		t.Errorf("got %+v, and then %+v", q, then)
	}
}

func TestFlawsInCases(t *testing.T) {
	for source, want := range map[string]string{
		"":                         ":1: it has no case",
		"version = 2":              ":1: this Cordon reads only version 1",
		"[case]\nfunction = 'f'":   "double brackets",
		"case = [1]":               "a list of tables",
		aCase + "[case]":           `:5: "case" is already defined`,
		"[[case]]\nfunction = 'g'": ":2: ",
		"[[case]]\nfunction = 'f'": ":1: input: ",
		aCall:                      ":1: say what to expect",
		aCall + "result = 'x'":     ":4: result: ",
		aCase + "fails = 'x'":      ":5: keep only one of result and fails",
		aRequest:                   ":5: the request has no reply",
		aRequest + "reply = 200":   `:7: "reply" must be a table`,
		aRequest + "times = 0":     ":7: times must be",

		aRequest + "reply.stauts = 200":                    `:7: unknown key "stauts"`,
		aRequest + "reply.status = 101":                    ":7: status must be",
		aRequest + "reply = { broken = true, body = 'x' }": ":7: a broken reply",
		aRequest + "headers.'a b' = 'x'":                   "not a header",
		aRequest + "reply.body-file = '../out/f.wat'":      "leads out of the project",
		aCall + "result-file = '../../f.wat'":              "leads out of the project",
		aCase + "request = [{ url = '/x' }]":               ":5: url must be whole",
	} {
		if _, err := readCases(t, source); !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", source, err, want)
		}
	}
}
