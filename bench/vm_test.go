//go:build linux

package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"
	"time"

	"example.com/cordon"
	"example.com/cordon/internal/testbin"
)

// empty returns a project with no bundle, for cordon run, with its template made.
func empty(b *testing.B) *project {
	b.Chdir("..")
	bin := testbin.Bin(b)
	b.Chdir("bench")
	p := &project{Config: cordon.Config{Home: b.TempDir(), Cache: testbin.Cache(b), Bin: bin}, dir: b.TempDir()}
	output(b, p.command("run", "--", "true"))
	return p
}

func BenchmarkRunAgainstGVisor(b *testing.B) {
	p := empty(b)
	compare(b, 3, 20, 1, func() { output(b, p.command("run", "--", "true")) }, func() {
		output(b, exec.Command("runsc", "--network=none", "--ignore-cgroups", "do", "true"))
	})
}

func BenchmarkRunsInARow(b *testing.B) {
	p := empty(b)
	var slowest time.Duration
	for range 200 {
		start := time.Now()
		output(b, p.command("run", "--timeout", "30s", "--", "true"))
		slowest = max(slowest, time.Since(start))
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(slowest.Seconds()*1000, "slowest-of-200-ms")
}

// peakMemory runs cmd, and returns the most that its own process held, in MiB.
// Its rusage would count the VM too.
func peakMemory(b *testing.B, cmd *exec.Cmd) (mib float64) {
	cmd.Stderr = os.Stderr
	check(b, cmd.Start())
	done := make(chan error, 1)
	go func() { done <- cmd.Wait() }()
	for {
		select {
		case err := <-done:
			check(b, err)
			return mib
		case <-time.After(10 * time.Millisecond):
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
			if m := highWater.FindSubmatch(status); m != nil {
				kib, _ := strconv.ParseFloat(string(m[1]), 64)
				mib = kib / 1024
			}
		}
	}
}

var highWater = regexp.MustCompile(`VmHWM:\s*(\d+)`)

func BenchmarkRunTwoGiBInAndOut(b *testing.B) {
	p := empty(b)
	output(b, exec.Command("dd", "if=/dev/urandom", "bs=1M", "count=2048", "of="+filepath.Join(p.dir, "big")))
	peak := peakMemory(b, p.command("run", "--in", "big", "--out", "out", "--", "cp", "/in/big", "/out/big"))
	output(b, exec.Command("cmp", filepath.Join(p.dir, "big"), filepath.Join(p.dir, "out/big")))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(peak, "peak-MiB")
	b.ReportMetric(100, "target-MiB")
}

func BenchmarkRunManyFiles(b *testing.B) {
	for _, count := range []int{5_000, 50_000} {
		p := empty(b)
		for i := range count {
			dir := filepath.Join(p.dir, "many", fmt.Sprint(i/500))
			check(b, os.MkdirAll(dir, 0o700))
			check(b, os.WriteFile(filepath.Join(dir, fmt.Sprint(i)), fmt.Append(nil, i), 0o600))
		}
		start := time.Now()
		output(b, p.command("run", "--in", "many", "--out", "out", "--", "cp", "-r", "/in/many", "/out"))
		b.ReportMetric(time.Since(start).Seconds()*1000/float64(count), fmt.Sprintf("ms/file-of-%d", count))
		last, err := os.ReadFile(filepath.Join(p.dir, "out/many", fmt.Sprint((count-1)/500), fmt.Sprint(count-1)))
		check(b, err)
		same(b, string(last), fmt.Sprint(count-1))
	}
	b.ReportMetric(0, "ns/op")
}
