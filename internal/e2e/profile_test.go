//go:build linux

package e2e

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"

	"example.com/cordon/internal/testbin"
)

func TestAProfileFileIsAskedAboutUntilApproved(t *testing.T) {
	home, path := t.TempDir(), filepath.Join(t.TempDir(), "agent.toml")
	if err := os.WriteFile(path, []byte("version = 1\nallow-host = ['api.test']\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	// The file has no command, so a run that gets past the question ends without a VM.
	for _, c := range []struct{ answer, want string }{{"\n", "not approved"}, {"y\n", "no command to run"}, {"", "no command to run"}} {
		cmd := exec.CommandContext(t.Context(), filepath.Join(testbin.Bin(t), "cordon"), "run", "--profile", path)
		cmd.Env = append(os.Environ(), "CORDON_HOME="+home, "CORDON_CACHE="+testbin.Cache(t))
		terminal, err := pty.Start(cmd)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = terminal.WriteString(c.answer + "\n")
		shown, _ := bufio.NewReader(terminal).ReadString(0) // until it has exited
		_ = cmd.Wait()
		terminal.Close()
		asked := strings.Contains(shown, `allow-host = "api.test"`) && strings.Contains(shown, "[y/N]")
		if asked != (c.answer != "") || !strings.Contains(shown, c.want) {
			t.Errorf("answering %q:\n%s", c.answer, shown)
		}
	}
}
