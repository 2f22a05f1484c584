//go:build linux && amd64

package qemu

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"
	"time"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/vm/link"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/sandbox/vm/vmtest"
	"example.com/cordon/internal/sandbox/vm/wire"
	"example.com/cordon/internal/seal"
	"example.com/cordon/internal/store"
)

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(generous); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

func wrote(t *testing.T, disks []machine.Disk, words string) bool {
	return bytes.Contains(must(os.ReadFile(disks[4].File.Name()))(t), []byte(words))
}

func TestColdBoot(t *testing.T) {
	t.Parallel()
	p := must(New(Config{}).Plan(bounded(t), hardware(t, false)))(t).(*plan)
	disks := jobDisks(t, p, `echo "net:" $(ls /sys/class/net) "ports:" $(ls /sys/class/virtio-ports) .`)
	m := started(t, p, disks)
	check(t, m.Wait(bounded(t)))
	if m.want.Template != "" || !wrote(t, disks, "net: lo ports: .") {
		t.Error("it did not boot cold, with only loopback and no port")
	}
	check(t, p.Close())
}

func TestStream(t *testing.T) {
	t.Parallel()
	p := planned(t, true)
	m := started(t, p, jobDisks(t, p, "echo $((6*7))"))
	defer context.AfterFunc(bounded(t), func() { m.stream.Close() })()
	guest := link.Host(m.stream, nil)
	must(guest.Messages.Write(wire.AppendMessage(nil, wire.Clock, wire.EncodeClock(time.Now()))))(t)
	kind, body, err := wire.NewReader(guest.Messages).Next()
	if err != nil || kind != wire.Stdout || string(body) != "42\n" {
		t.Fatalf("got %c %q, %v", kind, body, err)
	}
	guest.Close()
	check(t, m.Wait(bounded(t)))
}

func TestGuestEndsTheMachine(t *testing.T) {
	t.Parallel()
	p := planned(t, false)
	for name, script := range map[string]string{"panic": "echo c >/proc/sysrq-trigger", "reboot": "reboot -nf", "power off": "poweroff -nf"} {
		t.Run(name, func(t *testing.T) { check(t, started(t, p, jobDisks(t, p, script+"; sleep 9999")).Wait(bounded(t))) })
	}
}

func TestDestroyEndsAGuestThatNeverStops(t *testing.T) {
	t.Parallel()
	p := planned(t, false)
	m := started(t, p, jobDisks(t, p, "sleep 9999"))
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := m.Wait(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Wait returned %v", err)
	}
	check(t, errors.Join(m.Destroy(), m.Destroy()))
	if err := m.Wait(t.Context()); alive(m.process.pid) || fault.CauseOf(err) != fault.Crash {
		t.Errorf("after Destroy, Wait returned %v", err)
	}
}

func TestFullHostDisk(t *testing.T) {
	t.Parallel()
	// A small file system, which needs no privilege to mount.
	holder := exec.Command("bwrap", "--unshare-user", "--ro-bind", "/", "/", "--size", "65536", "--tmpfs", "/mnt", "sh", "-c", "echo $$; read _")
	stdin, stdout := must(holder.StdinPipe())(t), must(holder.StdoutPipe())(t)
	check(t, holder.Start())
	defer func() { stdin.Close(); _ = holder.Wait() }()
	var pid int
	must(fmt.Fscan(stdout, &pid))(t)

	p := planned(t, false)
	disks := jobDisks(t, p, "head -c 4000000 /dev/zero")
	disks[4].File = blankFile(t, fmt.Sprint("/proc/", pid, "/root/mnt/out"))
	err := started(t, p, disks).Wait(bounded(t))
	if mentions(t, err, "the host's disk filled up"); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("%v is not ENOSPC", err)
	}
}

func TestCreateRefusesOtherDisks(t *testing.T) {
	p := drafted(t)
	disks := blankDisks(t, p)
	_, err := p.Create(t.Context(), "", disks[:4])
	mentions(t, err, "5 disks, not 4")
	disks[2].Writable = true
	_, err = p.Create(t.Context(), "", disks)
	mentions(t, err, `"in" (writable: true)`)
}

func TestDamagedTemplate(t *testing.T) {
	t.Parallel()
	hw, cache := hardware(t, false), store.OpenCache(t.TempDir())
	key := planned(t, false).template.key
	path := filepath.Join(cache.Dir(), templateKind, key.Hex())
	replan := func() *plan {
		p := must(New(Config{Cache: cache}).Plan(bounded(t), hw))(t)
		t.Cleanup(func() { p.Close() })
		return p.(*plan)
	}
	junk := func(w io.Writer) error { _, err := io.WriteString(w, "no saved state"); return err }

	// One that matches its record but does not load is reported, and forgotten.
	must(cache.Get(templateKind, key, junk))(t).File.Close()
	p := replan()
	_, err := p.Create(bounded(t), "", blankDisks(t, p))
	mentions(t, err, "loading its template")
	if _, err := os.Stat(path); err == nil {
		t.Error("the template is still cached")
	}

	// One that does not match its record is made again.
	must(cache.Get(templateKind, key, junk))(t).File.Close()
	check(t, os.WriteFile(path, []byte("No saved state"), 0o600))
	p = replan()
	lines := must(created(t, p, blankDisks(t, p)).Measure(bounded(t)))(t).Lines()
	want := seal.Line{Claim: "template", Basis: seal.Measured, Detail: string(must(digest.File(path))(t)) + ", hashed on the descriptor that it was loaded from"}
	if !slices.Contains(lines, want) {
		t.Errorf("the certificate lacks %v: %v", want, lines)
	}
}

const childVariable = "CORDON_QEMU_TEST_CHILD"

// TestKilledHost has a host process, not root, make a machine, and kills it with SIGKILL.
func TestKilledHost(t *testing.T) {
	if stage := os.Getenv(childVariable); stage != "" {
		fmt.Println(hostChild(t, stage), os.Getuid())
		time.Sleep(generous)
		return
	}
	t.Parallel()
	boot := vmtest.Boot(t)
	dir := must(os.MkdirTemp("", "cordon-test"))(t)
	defer os.RemoveAll(dir)
	check(t, os.Chmod(dir, 0o755))
	for name, f := range map[string]machine.File{"kernel": boot.Kernel, "agent": boot.Initramfs} {
		check(t, os.WriteFile(filepath.Join(dir, name), must(io.ReadAll(io.NewSectionReader(f, 0, 1<<30)))(t), 0o644))
	}
	for _, stage := range []string{"building the jail", "running"} {
		t.Run(stage, func(t *testing.T) {
			host := exec.Command("/proc/self/exe", "-test.run=^TestKilledHost$")
			host.Dir, host.Env = dir, []string{childVariable + "=" + stage, "PATH=" + os.Getenv("PATH")}
			if os.Getuid() == 0 {
				host.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
			}
			out := bufio.NewReader(must(host.StdoutPipe())(t))
			check(t, host.Start())
			defer func() { _ = host.Process.Kill(); _ = host.Wait() }()
			var pid, uid int
			line, _ := out.ReadString('\n')
			if _, err := fmt.Sscan(line, &pid, &uid); err != nil {
				t.Fatalf("%s%s", line, must(io.ReadAll(out))(t))
			}
			if uid == 0 || !alive(pid) {
				t.Fatalf("user %d has no process %d", uid, pid)
			}
			check(t, host.Process.Kill())
			eventually(t, "the jail is gone", func() bool { return !alive(pid) })
		})
	}
}

// hostChild gets a machine to this stage, and returns its process ID.
func hostChild(t *testing.T, stage string) int {
	open := func(name string) machine.File {
		return machine.File{File: must(os.Open(name))(t), Digest: must(digest.File(name))(t)}
	}
	p := must(New(Config{}).draft(smallest(machine.Boot{Kernel: open("kernel"), Initramfs: open("agent")})))(t)
	if stage == "running" {
		return must(p.bootBlank(bounded(t), generous))(t).process.pid
	}
	// Bubblewrap blocks on a pipe that it holds both ends of.
	r, w, err := os.Pipe()
	check(t, err)
	options, _ := p.qemu.jail(false)
	return must(startProcess(slices.Concat([]string{p.bwrap, "--block-fd", "3"}, options), []string{p.qemu.path}, []*os.File{r, w}))(t).pid
}

// BenchmarkRestore is the backend's share of a run: from planning until the guest may go.
func BenchmarkRestore(b *testing.B) {
	first := planned(b, true)
	backend, disks := New(first.config), blankDisks(b, first)
	for b.Loop() {
		p := must(backend.Plan(b.Context(), first.hardware))(b)
		m := must(p.Create(b.Context(), "", disks))(b)
		must(m.Start(b.Context(), must(m.Measure(b.Context()))(b)))(b)
		check(b, errors.Join(m.Destroy(), p.Close()))
	}
}
