//go:build linux

package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"
)

// BenchmarkGrowth reports what the host and its executor gain in memory and
// descriptors over 100,000 calls, once their heaps have settled. The target is nothing.
func BenchmarkGrowth(b *testing.B) {
	const settle, calls = 10_000, 100_000
	for _, guest := range []struct{ name, wasm string }{{"component", addComponent}, {"program", program(b, "add")}} {
		b.Run(guest.name, func(b *testing.B) {
			call := warm(b, guest.wasm, addInput, addResult)
			for range settle {
				call()
			}
			executor := onlyChild(b)
			debug.FreeOSMemory()
			hostBefore, executorBefore := usageOf(b, "self"), usageOf(b, executor)
			for range calls {
				call()
			}
			same(b, onlyChild(b), executor) // a replacement would hide a leak
			debug.FreeOSMemory()
			b.ReportMetric(0, "ns/op")
			usageOf(b, "self").report(b, "host", hostBefore)
			usageOf(b, executor).report(b, "executor", executorBefore)
		})
	}
}

type usage struct{ residentKiB, descriptors int }

func (u usage) report(b *testing.B, who string, before usage) {
	b.ReportMetric(float64(u.residentKiB), who+"-KiB")
	b.ReportMetric(float64(u.residentKiB-before.residentKiB), who+"-KiB-gained")
	b.ReportMetric(float64(u.descriptors-before.descriptors), who+"-fds-gained")
}

func usageOf(b *testing.B, pid string) (u usage) {
	status, err := os.ReadFile("/proc/" + pid + "/status")
	check(b, err)
	_, rest, _ := strings.Cut(string(status), "\nVmRSS:")
	_, err = fmt.Sscan(rest, &u.residentKiB)
	check(b, err)
	// An executor hides its descriptors, but since Linux 6.2 their count is the folder's size.
	info, err := os.Stat("/proc/" + pid + "/fd")
	check(b, err)
	if u.descriptors = int(info.Size()); u.descriptors == 0 {
		b.Skip("this kernel does not count descriptors")
	}
	return u
}

func onlyChild(b *testing.B) string {
	all, err := filepath.Glob("/proc/[0-9]*/status")
	check(b, err)
	var children []string
	for _, path := range all {
		status, _ := os.ReadFile(path) // it may have exited
		if strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", os.Getpid())) {
			children = append(children, filepath.Base(filepath.Dir(path)))
		}
	}
	if len(children) != 1 {
		b.Fatalf("the children are %v, want one executor", children)
	}
	return children[0]
}
