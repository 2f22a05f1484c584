//go:build linux && full

package e2e

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/creack/pty"

	"example.com/cordon/internal/testbin"
)

// TestFullGuides follows each walk-through as a reader would, in one shell on a terminal.
//
// In a console block, a line that starts with "$ " is a command. It must print the lines
// under it, in order, with "..." for any text. It must succeed, unless "echo $?" comes next.
// Any other block is a file, whose name ends the paragraph before it.
func TestFullGuides(t *testing.T) {
	for _, name := range []string{"first-contract", "run-a-script"} {
		t.Run(name, func(t *testing.T) { checkGuide(t, name) })
	}
}

func TestFullOnboardingGuide(t *testing.T) {
	source, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	checkGuide(t, "onboarding", "~/cordon", fmt.Sprintf("%q", source))
}

// checkGuide follows a guide, after it has replaced each old text of oldnew with the new.
func checkGuide(t *testing.T, name string, oldnew ...string) {
	page, err := os.ReadFile(filepath.Join("../../docs/guides", name+".md"))
	if err != nil {
		t.Fatal(err)
	}
	steps := guideSteps(t, strings.NewReplacer(append(oldnew, guidePort, freePort(t))...).Replace(string(page)))
	shown := follow(t, steps)
	for i, step := range steps {
		end := stepEnd.FindStringSubmatchIndex(shown)
		if end == nil {
			t.Fatalf("$ %s\n%s\nIt never ended.", step.command, shown)
		}
		output, status := shown[:end[0]], shown[end[2]:end[3]]
		shown = shown[end[1]:]
		t.Logf("$ %s\n%s", step.command, output)
		if mayFail := i+1 < len(steps) && steps[i+1].command == "echo $?"; status != "0" && !mayFail {
			t.Fatalf("its exit code is %s", status)
		}
		if !step.pattern().MatchString(output) {
			t.Errorf("the guide says that it prints:\n%s", strings.Join(step.prints, "\n"))
		}
	}
}

// guidePort is where a guide has its reader start a server.
const guidePort = "8471"

var (
	guideBlock = regexp.MustCompile("(?ms)(?:`([^`\n]+)`:\n\n)?^```(\\w*)\n(.*?)^```$")
	stepEnd    = regexp.MustCompile(`<exit (\d+)>\n`)
)

type guideStep struct {
	command string
	prints  []string
}

func (s guideStep) pattern() *regexp.Regexp {
	pattern := "(?m)"
	for _, line := range s.prints {
		pattern += "^" + strings.ReplaceAll(regexp.QuoteMeta(line), `\.\.\.`, ".*") + "$(?s:.*)"
	}
	return regexp.MustCompile(pattern)
}

func guideSteps(t *testing.T, page string) (steps []guideStep) {
	for _, block := range guideBlock.FindAllStringSubmatch(page, -1) {
		file, language, body := block[1], block[2], block[3]
		switch {
		case language == "console" && strings.HasPrefix(body, "$ "):
			for line := range strings.SplitSeq(strings.TrimSuffix(body, "\n"), "\n") {
				if command, ok := strings.CutPrefix(line, "$ "); ok {
					steps = append(steps, guideStep{command: command})
				} else {
					last := &steps[len(steps)-1]
					last.prints = append(last.prints, line)
				}
			}
		case file != "":
			steps = append(steps, guideStep{command: fmt.Sprintf("cat > %s <<'END'\n%sEND", file, body)})
		default:
			t.Fatalf("this block is neither commands nor a named file:\n%s", body)
		}
	}
	if len(steps) == 0 {
		t.Fatal("the guide has no commands")
	}
	return steps
}

// follow runs steps in an empty folder, answers yes to each question, and returns what the terminal showed.
func follow(t *testing.T, steps []guideStep) string {
	var script, shown strings.Builder
	for _, step := range steps {
		fmt.Fprintf(&script, "%s\nstatus=$?; echo \"<exit $status>\"; (exit $status)\n", step.command)
	}
	home := t.TempDir()
	defer removeSandboxes(t, home)
	env := append(os.Environ(), "GIT_PAGER=cat", "PATH="+testbin.Bin(t)+":"+os.Getenv("PATH"), "CORDON_HOME="+home, "CORDON_CACHE="+testbin.Cache(t))
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Minute)
	defer cancel()
	shell := exec.CommandContext(ctx, "sh", "-c", script.String())
	shell.Dir, shell.Env = t.TempDir(), env
	terminal, err := pty.Start(shell)
	if err != nil {
		t.Fatal(err)
	}
	defer terminal.Close()
	// Reading ends with an error once the shell and its children have gone.
	for screen := bufio.NewReader(terminal); ; {
		b, err := screen.ReadByte()
		if err != nil {
			break
		}
		shown.WriteByte(b)
		if strings.HasSuffix(shown.String(), "[y/N] ") {
			fmt.Fprintln(terminal, "y")
		}
	}
	_ = shell.Wait() // each step's status is in what was shown
	return strings.ReplaceAll(shown.String(), "\r\n", "\n")
}
