//go:build linux && amd64

package vm_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/sandbox/vm"
	"example.com/cordon/internal/sandbox/vm/disk"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/sandbox/vm/qemu"
	"example.com/cordon/internal/sandbox/vm/vmtest"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/testbin"
)

// A host runs jobs on real QEMU.
type host struct {
	plan   machine.Plan
	stream bool
	root   machine.File
}

func newHost(tb testing.TB, stream bool, dataDisks int) host {
	tb.Helper()
	backend := qemu.New(qemu.Config{Cache: store.OpenCache(testbin.Cache(tb))})
	plan, err := backend.Plan(tb.Context(), machine.Hardware{
		Stream: stream, Memory: 256 << 20, CPUs: 1, DataDisks: dataDisks, Boot: vmtest.Boot(tb),
	})
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { plan.Close() })
	return host{plan, stream, vmtest.Base(tb).File}
}

// An outcome is all that came of a run.
type outcome struct {
	vm.Result
	err                     error
	stdout, stderr, notices string
}

func (h host) run(ctx context.Context, tb testing.TB, job vm.Job) outcome {
	tb.Helper()
	var stdout, stderr, notices strings.Builder
	if job.Root.File == nil {
		job.Root = h.root
	}
	if job.Stdout == nil {
		job.Stdout = &stdout
	}
	if job.MaxOutput == 0 {
		job.MaxOutput = 64 << 20
	}
	job.Disk, job.Scratch, job.Stderr = 64<<20, tb.TempDir(), &stderr
	job.Notice = func(format string, args ...any) { fmt.Fprintf(&notices, format+"\n", args...) }
	result, err := vm.Run(ctx, h.plan, h.stream, job)
	if left, _ := os.ReadDir(job.Scratch); len(left) > 0 {
		tb.Errorf("left in the scratch folder: %v", left)
	}
	return outcome{result, err, stdout.String(), stderr.String(), notices.String()}
}

func (o outcome) want(tb testing.TB, exit int, stdout string) {
	tb.Helper()
	if o.err != nil || o.Exit != exit || o.stdout != stdout || !o.Finished || o.Certificate == nil {
		tb.Fatalf("got %+v, error %v, stderr %q, stdout:\n%s\nwant exit %d, stdout:\n%s", o.Result, o.err, o.stderr, o.stdout, exit, stdout)
	}
}

func (o outcome) wantError(tb testing.TB, cause fault.Cause, words string) {
	tb.Helper()
	if o.err == nil || fault.CauseOf(o.err) != cause || !strings.Contains(o.err.Error(), words) || o.Certificate == nil {
		tb.Fatalf("got %+v, stderr %q, error %v (%s); want %s, with %q", o.Result, o.stderr, o.err, fault.CauseOf(o.err), cause, words)
	}
}

func sh(script string) []string { return []string{"sh", "-c", script} }

func wantFile(t *testing.T, dir, name, want string) {
	t.Helper()
	if got, err := os.ReadFile(filepath.Join(dir, name)); err != nil || string(got) != want {
		t.Errorf("%s holds %q (%v), want %q", name, got, err, want)
	}
}

// onWrite cancels a run once its command has written something.
type onWrite context.CancelFunc

func (cancel onWrite) Write(p []byte) (int, error) {
	cancel()
	return len(p), nil
}

func TestEnvironment(t *testing.T) {
	in, out := t.TempDir(), t.TempDir()
	if err := os.WriteFile(filepath.Join(in, "名 前"), []byte("private\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	never, _ := io.Pipe()
	defer never.Close()
	newHost(t, true, 0).run(t.Context(), t, vm.Job{
		Inputs: []disk.Source{{At: "in/data", Handle: files.Given(in)}},
		Env:    []string{"A=1", "A=\xff 2"}, Dir: "/new/folder", OutDir: out, Stdin: never,
		Command: sh(`
			echo "$A" $PWD $(id -u) $(hostname) $(umask)
			grep -c cordon /etc/hosts
			echo $(ls /dev) / $(ls /sys/class/net) $(cat /sys/class/net/lo/flags)
			echo $(ls /proc/self/fd) $(grep SigIgn /proc/self/status)
			for d in /in /in/data /task; do touch $d/x 2>/dev/null && echo wrote $d; done
			touch /tmp/x /etc/x /dev/shm/x && stat -c %a /tmp
			unshare -U true && echo namespaces
			kill 1
			(true &); while grep -qs '^State:.Z' /proc/[0-9]*/status; do :; done
			mkdir /out/sub; cp /in/data/* /out/sub/; mkfifo /out/pipe
			sleep 1000 &
			exit 7`),
	}).want(t, 7, "\xff 2 /new/folder 0 cordon 0022\n1\n"+
		"core fd full fuse mqueue null ptmx pts random shm stderr stdin stdout tty urandom zero / lo 0x9\n"+
		"0 1 2 3 SigIgn: 0000000000000000\n1777\nnamespaces\n")
	wantFile(t, out, "sub/名 前", "private\n")
}

func TestFourAtOnceAreFreshAndApart(t *testing.T) {
	h, before := newHost(t, true, 0), time.Now()
	var runs [4]outcome
	var wg sync.WaitGroup
	for i := range runs {
		wg.Go(func() {
			runs[i] = h.run(t.Context(), t, vm.Job{
				Stdin:   strings.NewReader(strconv.Itoa(i)),
				Command: sh(`cat >>/tmp/mine; echo $(cat /tmp/mine) $(date +%s) $(head -c 16 /dev/urandom | md5sum)`),
			})
		})
	}
	wg.Wait()
	seen := map[string]bool{}
	for i, o := range runs {
		var mine, clock int64
		var random string
		if _, err := fmt.Sscan(o.stdout, &mine, &clock, &random); err != nil || o.err != nil || mine != int64(i) {
			t.Fatalf("run %d: %+v", i, o)
		}
		if clock < before.Unix() || clock > time.Now().Unix()+1 {
			t.Errorf("the guest's clock says %v, in a run begun at %v", time.Unix(clock, 0), before)
		}
		if seen[random] {
			t.Errorf("two guests drew the same random bytes")
		}
		seen[random] = true
	}
}

func TestExitStatus(t *testing.T) {
	h := newHost(t, true, 0)
	for _, c := range []struct {
		name    string
		command []string
		exit    int
		says    string
	}{
		{"missing", []string{"nonesuch"}, 127, `cannot run "nonesuch"`},
		{"not executable", []string{"/etc/hosts"}, 126, "permission denied"},
		{"signal", sh("cat; kill -SEGV $$"), 139, ""},
		{"memory", sh("mount -o remount,size=1G /dev/shm; exec fallocate -l 900M /dev/shm/x"), 137, "ran out of memory"},
		{"disk", sh("fallocate -l 100M /big; cat /dev/zero >/more"), 1, "disk is full"},
	} {
		t.Run(c.name, func(t *testing.T) {
			o := h.run(t.Context(), t, vm.Job{Command: c.command})
			o.want(t, c.exit, "")
			if !strings.Contains(o.stderr+o.notices, c.says) || o.OutOfMemory != (c.name == "memory") || o.DiskFull != (c.name == "disk") {
				t.Errorf("got %+v, want it to say %q", o, c.says)
			}
		})
	}
}

func TestLargeStreamsArriveWhole(t *testing.T) {
	data := make([]byte, 20e6)
	rand.Read(data)
	o := newHost(t, true, 0).run(t.Context(), t, vm.Job{
		Stdin: bytes.NewReader(data), Command: sh("cat >/tmp/x; cat /tmp/x >&2 & cat /tmp/x; wait"),
	})
	if o.err != nil || o.Exit != 0 || o.stdout != string(data) || o.stderr != string(data) {
		t.Fatalf("exit %d, error %v, with %d and %d bytes", o.Exit, o.err, len(o.stdout), len(o.stderr))
	}
}

// The first guest makes the image, which is also the data disk, of the second.
func TestImageUserAndDataDisk(t *testing.T) {
	tree, home, out := t.TempDir(), t.TempDir(), t.TempDir()
	newHost(t, true, 0).run(t.Context(), t, vm.Job{OutDir: tree, Command: sh(`
		cd /out; mkdir etc tools; cp $(which busybox) tools/; ln -s busybox tools/sh
		echo ada:x:1000:100::/home/ada:/tools/sh >etc/passwd
		printf 'users:x:100:\naudio:x:29:bob,ada\n' >etc/group`),
	}).want(t, 0, "")
	if _, _, err := disk.PackData(t.Context(), home, "tree", files.Filter{}, files.Made(tree)); err != nil {
		t.Fatal(err)
	}
	var disks [2]machine.File
	for i := range disks {
		data, err := disk.OpenData(home, "tree")
		if err != nil {
			t.Fatal(err)
		}
		defer data.Close()
		disks[i] = data.File
	}
	h := newHost(t, true, 1)
	job := vm.Job{
		Root: disks[0], Data: []vm.Mount{{At: "/in/set", File: disks[1]}}, OutDir: out,
		User: "ada", Env: []string{"PATH=/tools"}, Dir: "/work",
		Command: sh(`echo $(busybox id -u) $(busybox id -G) $HOME /in/set/* >/dev/stdout
			echo mine >here && echo mine >/tmp/x && echo mine >/out/x; echo >/etc/x || echo denied`),
	}
	h.run(t.Context(), t, job).want(t, 0, "1000 100 29 /home/ada /in/set/etc /in/set/tools\ndenied\n")
	wantFile(t, out, "x", "mine\n")

	job.User = "eve"
	h.run(t.Context(), t, job).wantError(t, fault.Crash, `no user "eve"`)
}

func TestNoStream(t *testing.T) {
	h, out := newHost(t, false, 0), t.TempDir()
	o := h.run(t.Context(), t, vm.Job{OutDir: out, Command: sh("cat; ls /sys/class/virtio-ports; echo out; echo err >&2; echo file >/out/f; exit 3")})
	o.want(t, 3, "out\n")
	if o.stderr != "err\n" {
		t.Errorf("stderr is %q", o.stderr)
	}
	wantFile(t, out, "f", "file\n")

	h.run(t.Context(), t, vm.Job{MaxOutput: 1000, Command: sh("head -c 1001 /dev/zero")}).wantError(t, fault.Cap, "larger than")
	h.run(t.Context(), t, vm.Job{Command: sh("poweroff -f")}).wantError(t, fault.Crash, "stopped before")
}

func TestLinger(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	out := t.TempDir()
	o := newHost(t, true, 0).run(ctx, t, vm.Job{
		Linger: time.Minute, OutDir: out, Stdout: onWrite(cancel),
		Command: sh(`trap 'echo asked >/out/f' TERM; echo ready; while :; do sleep 1; done`),
	})
	o.wantError(t, fault.Cancelled, "stopped")
	if !errors.Is(o.err, context.Canceled) || !o.Finished || o.Exit != 137 {
		t.Errorf("got %+v", o)
	}
	wantFile(t, out, "f", "asked\n")
}

func TestBadGuest(t *testing.T) {
	h := newHost(t, true, 0)
	t.Run("panics", func(t *testing.T) {
		h.run(t.Context(), t, vm.Job{Command: sh("echo c >/proc/sysrq-trigger")}).wantError(t, fault.Crash, "")
	})
	t.Run("never stops", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		h.run(ctx, t, vm.Job{Stdin: rand.Reader, Stdout: onWrite(cancel), Command: sh("echo; while :; do :; done")}).
			wantError(t, fault.Cancelled, "stopped")
	})
	t.Run("writes too much", func(t *testing.T) {
		h.run(t.Context(), t, vm.Job{OutDir: t.TempDir(), Command: sh("truncate -s 10G /out/x")}).wantError(t, fault.Cap, "large")
	})
	t.Run("writes garbage", func(t *testing.T) {
		dir := t.TempDir()
		build := exec.Command("go", "build", "-buildvcs=false", "-o", dir, "./testdata/garble")
		build.Env = append(os.Environ(), "CGO_ENABLED=0")
		if out, err := build.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		h.run(t.Context(), t, vm.Job{Inputs: []disk.Source{{At: "task", Handle: files.Made(dir)}}, Command: []string{"/task/garble"}}).
			wantError(t, fault.Crash, "broken protocol")
	})
}

func BenchmarkRun(b *testing.B) {
	h := newHost(b, true, 0)
	for b.Loop() {
		h.run(b.Context(), b, vm.Job{Command: []string{"true"}}).want(b, 0, "")
	}
}
