//go:build linux

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/cordon"
	"example.com/cordon/internal/testbin"
)

// BenchmarkEdit changes one line of the Go starter, and reports the CPU time of each command and its children.
func BenchmarkEdit(b *testing.B) {
	b.Chdir("..")
	p := &project{Config: cordon.Config{Home: b.TempDir(), Cache: b.TempDir(), Bin: testbin.Bin(b)}, dir: b.TempDir()}
	output(b, p.command("init", "hello"))
	p.dir = filepath.Join(p.dir, "hello")
	path := filepath.Join(p.dir, "tasks/greet/main.go")
	source, err := os.ReadFile(path)
	check(b, err)
	compile := func() *exec.Cmd {
		cmd := exec.Command("make", "bin/greet.wasm")
		cmd.Dir, cmd.Env = p.dir, append(os.Environ(), "GOWORK=off")
		return cmd
	}
	output(b, compile())
	spent := map[string]time.Duration{}
	measure := func(name string, cmd *exec.Cmd) {
		output(b, cmd)
		spent[name] += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	}
	for b.Loop() {
		edit := fmt.Sprintf("func main() { println(%d);", time.Now().UnixNano())
		check(b, os.WriteFile(path, []byte(strings.Replace(string(source), "func main() {", edit, 1)), 0o600))
		measure("go", compile())
		measure("test", p.command("test"))
		measure("unchanged", p.command("test"))
	}
	for name, total := range spent {
		b.ReportMetric(total.Seconds()/float64(b.N), name+"-cpu-s")
	}
}
