//go:build linux && full

package e2e

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestFullPythonStarter(t *testing.T) { runScripts(t, "testdata/python-starter") }

func init() {
	// python-tools has the project's Makefile install its compiler at $TASKS_VENV, in the
	// tests' cache. It runs outside the script's environment, which hides pip's settings.
	define("python-tools", func(ts *testscript.TestScript, _ []string) {
		venv := filepath.Join(filepath.Dir(ts.Getenv("CORDON_CACHE")), "componentize-py")
		ts.Setenv("TASKS_VENV", venv)
		if out, err := exec.Command("make", "-C", ts.MkAbs("."), "TASKS_VENV="+venv, venv+"/installed").CombinedOutput(); err != nil {
			ts.Fatalf("%v\n%s", err, out)
		}
	})
}
