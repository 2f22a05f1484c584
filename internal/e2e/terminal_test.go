//go:build linux

package e2e

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

func TestAgentScripts(t *testing.T) { runScripts(t, "testdata/agent") }

func TestInteractiveTerminal(t *testing.T) {
	useTerminal(t, t.TempDir(), "run", "-it", "--", "sh")
}

// useTerminal types into the shell that cordon starts with args.
func useTerminal(t *testing.T, home string, args ...string) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	keyboard, tty, err := pty.Open()
	must(err)
	defer keyboard.Close()
	defer tty.Close()
	must(pty.Setsize(keyboard, &pty.Winsize{Rows: 30, Cols: 100}))
	before, err := unix.IoctlGetTermios(int(tty.Fd()), unix.TCGETS)
	must(err)
	screen, err := os.Create(filepath.Join(t.TempDir(), "screen"))
	must(err)
	defer screen.Close()
	go func() { _, _ = io.Copy(screen, keyboard) }()
	shown := func() string { data, _ := os.ReadFile(screen.Name()); return string(data) }
	exchange := func(keys, want string) {
		t.Helper()
		_, _ = keyboard.WriteString(keys)
		if !eventually(func() bool { return strings.Contains(shown(), want) }) {
			t.Fatalf("never saw %q in %q", want, shown())
		}
	}

	cmd := cordonIn(t, home, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	must(cmd.Start())
	defer func() { _ = cmd.Process.Kill() }() // if the test fails first
	exchange("", "# ")
	exchange("stty size\r", "30 100")
	must(pty.Setsize(keyboard, &pty.Winsize{Rows: 40, Cols: 120}))
	exchange("until stty size | grep ^40; do sleep 0.1; done\r", "40 120")
	exchange(`printf '\033]52;c;eA==\a\033[21t\033[31mred\n'`+"\r", "\x1b[31mred")
	exchange(`sh -c 'trap "echo caught-\$((6*7)); exit" INT; echo waiting-$((6*7)); while :; do sleep 1; done'`+"\r", "waiting-42")
	exchange("\x03", "caught-42")
	exchange("exit 5\r", "exit 5")
	if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 5 {
		t.Errorf("exit code %d: %q", cmd.ProcessState.ExitCode(), shown())
	}
	if strings.Contains(shown(), "\x1b]") || strings.Contains(shown(), "\x1b[21t") {
		t.Errorf("a sequence reached the terminal: %q", shown())
	}
	if after, err := unix.IoctlGetTermios(int(tty.Fd()), unix.TCGETS); err != nil || *after != *before {
		t.Errorf("the terminal was not restored: %+v, %v", after, err)
	}
}
