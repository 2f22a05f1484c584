//go:build linux && amd64

package qemu

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"example.com/cordon/internal/sandbox/vm/disk"
	"example.com/cordon/internal/sandbox/vm/machine"
)

func TestALastingDiskIsSparedOnce(t *testing.T) {
	t.Parallel()
	p := planned(t, false)
	for megabytes, want := range map[int]error{4: nil, 16: machine.ErrHostFull} {
		holder := exec.Command("bwrap", "--unshare-user", "--ro-bind", "/", "/", "--size", fmt.Sprint(10*mebibyte), "--tmpfs", "/mnt", "sh", "-c", "echo $$; read _")
		stdin, stdout := must(holder.StdinPipe())(t), must(holder.StdoutPipe())(t)
		check(t, holder.Start())
		t.Cleanup(func() { stdin.Close(); _ = holder.Wait() })
		var pid int
		must(fmt.Fscan(stdout, &pid))(t)
		dir := fmt.Sprint("/proc/", pid, "/root/mnt/")
		check(t, os.WriteFile(dir+"reserve", make([]byte, 8*mebibyte), 0o600))

		disks := jobDisks(t, p, fmt.Sprintf("dd if=/dev/zero of=/tmp/f bs=1M count=%d conv=fsync", megabytes))
		d := &disks[3]
		d.File = blankFile(t, dir+"disk")
		check(t, d.Truncate(0))
		check(t, disk.FormatLasting(d.File.File, 256*mebibyte))
		var calls atomic.Int32
		d.Lasting, d.Spare = true, func() { calls.Add(1); os.Remove(dir + "reserve") }
		m := started(t, p, disks)
		if err := m.Wait(bounded(t)); !errors.Is(err, want) || calls.Load() != 1 {
			t.Errorf("%d MiB: got %v after %d calls, want %v after 1", megabytes, err, calls.Load(), want)
		}
		if n := strings.Count(strings.Join(m.want.Argv, " "), "no-flush"); n != 1 {
			t.Errorf("%d disks ignore flushes, want only the output", n)
		}
	}
}
