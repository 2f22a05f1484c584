//go:build linux

// Package e2e tests Cordon's real programs, as a user runs them.
//
// Each testdata/*.txtar is a testscript. A new file can add a command with
// define, and run a folder of scripts of its own with runScripts.
package e2e

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"example.com/cordon/internal/testbin"
)

func TestScripts(t *testing.T) { runScripts(t, "testdata") }

// runScripts runs the scripts in dir. Each has Cordon's programs on its PATH,
// a $CORDON_HOME of its own, the shared $CORDON_CACHE, and the repository at $REPO.
func runScripts(t *testing.T, dir string) {
	repo, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	goEnv, err := exec.Command("go", "env", "GOCACHE", "GOMODCACHE").Output()
	if err != nil {
		t.Fatal(err)
	}
	goCache, modCache, _ := strings.Cut(strings.TrimSpace(string(goEnv)), "\n")
	bin := testbin.Bin(t)
	testscript.Run(t, testscript.Params{Dir: dir, Cmds: commands, RequireUniqueNames: true, Setup: func(env *testscript.Env) error {
		env.Values[testKey{}] = t
		env.Vars = append(env.Vars,
			"PATH="+bin+string(filepath.ListSeparator)+env.Getenv("PATH"),
			"CORDON_HOME="+filepath.Join(env.WorkDir, ".state"), "CORDON_CACHE="+testbin.Cache(t),
			"REPO="+repo, "GOCACHE="+goCache, "GOMODCACHE="+modCache, "GOPROXY=off")
		return nil
	}})
}

type testKey struct{}

var commands = map[string]func(ts *testscript.TestScript, negated bool, args []string){}

// define adds a script command. In usage, optional arguments are in brackets
// and the last may end in "...".
func define(usage string, run func(ts *testscript.TestScript, args []string)) {
	words := strings.Fields(usage)
	most := len(words) - 1
	least := most - strings.Count(usage, "[")
	commands[words[0]] = func(ts *testscript.TestScript, negated bool, args []string) {
		if negated || len(args) < least || len(args) > most && !strings.Contains(usage, "...") {
			ts.Fatalf("usage: %s", usage)
		}
		run(ts, args)
	}
}

func init() {
	// exits runs a program and requires an exact exit code.
	define("exits CODE PROGRAM [ARG...]", func(ts *testscript.TestScript, args []string) {
		code, err := 0, ts.Exec(args[1], args[2:]...)
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			code, err = exit.ExitCode(), nil
		}
		ts.Check(err)
		if strconv.Itoa(code) != args[0] {
			ts.Fatalf("exit code %d, want %s", code, args[0])
		}
	})

	// guest writes a Go package, built for wasip1. The default is testdata/guest.
	define("guest FILE [PACKAGE]", func(ts *testscript.TestScript, args []string) {
		pkg := append(args, guestPackage)[1]
		ts.Check(os.WriteFile(ts.MkAbs(args[0]), testbin.Program(ts.Value(testKey{}).(*testing.T), pkg), 0o600))
	})

	// approve builds a project, endorses it, and sets $IDENTITY.
	define("approve BUNDLE [DIR]", func(ts *testscript.TestScript, args []string) {
		ts.Check(ts.Exec("cordon", "build", append(args, ".")[1], "-o", args[0]))
		ts.Setenv("IDENTITY", identityPattern.FindString(ts.ReadFile("stderr")))
		ts.Check(ts.Exec("cordon", "endorse", args[0], "--identity", ts.Getenv("IDENTITY")))
	})

	// await waits until a file holds some text.
	define("await FILE TEXT", func(ts *testscript.TestScript, args []string) {
		if !eventually(func() bool { return strings.Contains(ts.ReadFile(args[0]), args[1]) }) {
			ts.Fatalf("%s never held %q", args[0], args[1])
		}
	})
}

const guestPackage = "example.com/cordon/internal/e2e/testdata/guest"

var identityPattern = regexp.MustCompile(`sha256:[0-9a-f]{64}`)

// eventually polls for longer than even a loaded machine needs.
func eventually(done func() bool) bool {
	for end := time.Now().Add(2 * time.Minute); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
		if done() {
			return true
		}
	}
	return false
}
