//go:build linux

package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/cordon"
	"example.com/cordon/internal/sandbox/vm/vmtest"
)

// sandbox creates one that is removed at the end.
func (p *project) sandbox(b *testing.B, name string, flags ...string) {
	b.Cleanup(func() { _ = p.command("sandbox", "rm", "--force", name).Run() })
	output(b, p.command(append([]string{"sandbox", "create", name}, flags...)...))
}

func gVisor(b *testing.B) {
	output(b, exec.Command("runsc", "--network=none", "--ignore-cgroups", "do", "true"))
}

func BenchmarkSandboxExec(b *testing.B) {
	p := empty(b)
	p.sandbox(b, "box")
	compare(b, 0.5, 9, 3, func() { output(b, p.command("sandbox", "exec", "box", "--", "true")) }, func() { gVisor(b) })
}

// BenchmarkSandboxIdle counts the processor time of the keeper and all beneath it.
func BenchmarkSandboxIdle(b *testing.B) {
	const period = 20 * time.Second
	p := empty(b)
	p.sandbox(b, "box", "--allow-host", "api.test", "--route", "https://api.test=http://127.0.0.1:1", "-p", "0:80")
	output(b, p.command("sandbox", "exec", "box", "--", "true"))
	var list []cordon.SandboxInfo
	check(b, json.Unmarshal([]byte(output(b, p.command("sandbox", "list", "--json"))), &list))
	before := cpuTime(strconv.Itoa(list[0].PID))
	time.Sleep(period)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(100*(cpuTime(strconv.Itoa(list[0].PID))-before).Seconds()/period.Seconds(), "percent-of-a-core")
	b.ReportMetric(2, "target-percent")
}

func cpuTime(pid string) (total time.Duration) {
	threads, _ := filepath.Glob("/proc/" + pid + "/task/*")
	for _, thread := range threads {
		var running time.Duration
		stat, _ := os.ReadFile(thread + "/schedstat") // it may have ended
		_, _ = fmt.Sscan(string(stat), &running)
		total += running
		children, _ := os.ReadFile(thread + "/children")
		for child := range strings.FieldsSeq(string(children)) {
			total += cpuTime(child)
		}
	}
	return total
}

// BenchmarkSandboxFork forks a stopped sandbox and saves an image, on a small and a large base, with little and much written.
func BenchmarkSandboxFork(b *testing.B) {
	p := empty(b)
	output(b, p.command("run", "--save-image", "small", "--", "true"))
	output(b, p.command("image", "import", vmtest.Debian(b, "python3"), "large"))
	for _, base := range []string{"small", "large"} {
		for _, mib := range []int{0, 64} {
			name, write := fmt.Sprint(base, mib), fmt.Sprintf("dd if=/dev/urandom of=/x bs=1M count=%d", mib)
			measure := func(what string, args ...string) {
				start, before := time.Now(), diskUse(b, p.Home)
				output(b, p.command(args...))
				b.Logf("%s base, %d MiB written: %s takes %v and %d KiB", base, mib, what, time.Since(start).Round(time.Millisecond), (diskUse(b, p.Home)-before)>>10)
			}
			p.sandbox(b, name, "--image", base)
			output(b, p.command("sandbox", "exec", name, "--", "sh", "-c", write))
			output(b, p.command("sandbox", "stop", name))
			measure("a fork", "sandbox", "fork", name, name+"-fork")
			measure("a run that saves an image", "run", "--image", base, "--save-image", name, "--", "sh", "-c", write)
		}
	}
	b.ReportMetric(0, "ns/op")
}

// diskUse counts each file's blocks once, however many names it has.
func diskUse(b *testing.B, dir string) (total int64) {
	seen := map[uint64]bool{}
	check(b, filepath.Walk(dir, func(_ string, info os.FileInfo, err error) error {
		if err != nil {
			return err
		}
		if stat := info.Sys().(*syscall.Stat_t); !seen[stat.Ino] {
			seen[stat.Ino], total = true, total+512*stat.Blocks
		}
		return nil
	}))
	return total
}
