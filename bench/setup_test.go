//go:build linux

// Package bench measures Cordon beside its peers. Each benchmark picks its own
// repetitions: run them with make bench and make bench-long, or with -benchtime 1x.
package bench

import (
	"bytes"
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"example.com/cordon"
	"example.com/cordon/internal/testbin"
)

// A project is an endorsed bundle, with a home of its own.
type project struct {
	cordon.Config
	dir, bundle string
}

// files are a project's sources, by name.
type files map[string]string

// build builds Cordon's programs, and then builds and endorses a bundle of sources.
func build(b *testing.B, sources files) *project {
	b.Helper()
	b.Chdir("..") // the programs are built with their own module's dependencies
	bin := testbin.Bin(b)
	b.Chdir("bench")
	p := &project{Config: cordon.Config{Home: b.TempDir(), Cache: testbin.Cache(b), Bin: bin}, dir: b.TempDir()}
	p.bundle = filepath.Join(b.TempDir(), "bench.cordon")
	for name, content := range sources {
		path := filepath.Join(p.dir, name)
		check(b, os.MkdirAll(filepath.Dir(path), 0o700))
		check(b, os.WriteFile(path, []byte(content), 0o600))
	}
	output(b, p.command("build", ".", "-o", p.bundle))
	bundle, err := cordon.Open(p.bundle, p.Config)
	check(b, err)
	report, err := bundle.Inspect()
	check(b, err)
	check(b, bundle.Endorse(report.Identity))
	return p
}

// command returns the cordon command, to be run in the project's folder.
func (p *project) command(args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(p.Bin, "cordon"), args...)
	cmd.Dir, cmd.Env = p.dir, append(os.Environ(), "CORDON_HOME="+p.Home, "CORDON_CACHE="+p.Cache)
	return cmd
}

// prepare returns a function of the project, which is closed with the benchmark.
func (p *project) prepare(b *testing.B, name string, opts cordon.Options) *cordon.Function {
	b.Helper()
	bundle, err := cordon.Open(p.bundle, p.Config)
	check(b, err)
	f, err := bundle.Prepare(name, opts)
	check(b, err)
	b.Cleanup(f.Close)
	return f
}

// output runs cmd, which must succeed, and returns its trimmed standard output.
func output(b *testing.B, cmd *exec.Cmd) string {
	b.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		b.Fatalf("%v: %v\n%s", cmd, err, &stderr)
	}
	return string(bytes.TrimSpace(out))
}

func check(b *testing.B, err error) {
	if err != nil {
		b.Helper()
		b.Fatal(err)
	}
}

func same(b *testing.B, got, want string) {
	if got != want {
		b.Helper()
		b.Fatalf("got %q, want %q", got, want)
	}
}

// compare times ours and the peer's in turns, so that other load hurts both
// alike, after one turn to warm up. It reports the median of each, and their
// ratio beside the most that the target allows.
func compare(b *testing.B, target float64, turns, perTurn int, ours, peer func()) {
	var times [2][]time.Duration
	for turn := range 1 + turns {
		for side, run := range []func(){ours, peer} {
			for range perTurn {
				start := time.Now()
				if run(); turn > 0 {
					times[side] = append(times[side], time.Since(start))
				}
			}
		}
	}
	ourTime, peerTime := median(times[0]).Seconds()*1000, median(times[1]).Seconds()*1000
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(ourTime, "cordon-ms")
	b.ReportMetric(peerTime, "peer-ms")
	b.ReportMetric(ourTime/peerTime, "ratio")
	b.ReportMetric(target, "target-ratio")
}

func median[T cmp.Ordered](all []T) T {
	slices.Sort(all)
	return all[len(all)/2]
}
