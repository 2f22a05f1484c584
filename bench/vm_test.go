//go:build linux

package bench

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"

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
	compare(b, 3, 9, 1, func() { output(b, p.command("run", "--", "true")) }, func() { gVisor(b) })
}

// stockInitramfs has a guest print an initramfs that only runs true.
const stockInitramfs = `mkdir /tmp/root && cd /tmp/root && cp /bin/busybox . &&
printf '#!/busybox sh\n/busybox true && echo it ran\n/busybox poweroff -f\n' >init &&
chmod +x init && find . | cpio -o -H newc`

// BenchmarkRunAgainstStockQEMU boots the bzImage that Cordon's kernel came
// from on a q35, with the same accelerator and memory, and no disk.
func BenchmarkRunAgainstStockQEMU(b *testing.B) {
	p := empty(b)
	var notices strings.Builder
	pack := p.command("run", "--", "sh", "-c", stockInitramfs)
	pack.Stderr = &notices
	initramfs, err := pack.Output()
	check(b, err)
	accel := "kvm"
	if strings.Contains(notices.String(), "software emulation") {
		accel = "tcg"
	}
	kernelPath, initramfsPath := filepath.Join(b.TempDir(), "bzImage"), filepath.Join(b.TempDir(), "initramfs")
	check(b, errors.Join(os.WriteFile(kernelPath, shippedKernel(b, p.Cache), 0o600), os.WriteFile(initramfsPath, initramfs, 0o600)))

	compare(b, 1.0/6, 3, 1, func() { output(b, p.command("run", "--", "true")) }, func() {
		console := output(b, exec.Command("qemu-system-x86_64", "-machine", "q35", "-accel", accel, "-m", "512", "-nic", "none", "-nographic",
			"-no-reboot", "-kernel", kernelPath, "-initrd", initramfsPath, "-append", "console=ttyS0 quiet panic=-1"))
		if !strings.Contains(console, "it ran") {
			b.Fatalf("the stock guest did not run true:\n%q", console)
		}
	})
}

// shippedKernel returns the distribution's bzImage, which the cache keeps.
func shippedKernel(b *testing.B, cache string) []byte {
	records, _ := filepath.Glob(filepath.Join(cache, "kernel-kit", "*.json"))
	if len(records) != 1 {
		b.Fatalf("want one kernel package in the cache, not %q", records)
	}
	data, err := os.ReadFile(strings.TrimSuffix(records[0], ".json"))
	check(b, err)
	var kit struct{ Image []byte }
	check(b, cbor.Unmarshal(data, &kit))
	return kit.Image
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
