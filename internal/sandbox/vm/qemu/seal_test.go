//go:build linux && amd64

package qemu

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/seal"
)

var record = flag.Bool("record", false, "rewrite the evidence that package seal's tests read")

// refused checks that the seal refuses m in these words, and leaves nothing to start.
func refused(ctx context.Context, t *testing.T, m *vm, words ...string) {
	t.Helper()
	certificate, err := m.Measure(ctx)
	mentions(t, err, words...)
	if certificate != nil || !errors.Is(err, fault.ErrRefused) || fault.CauseOf(err) != fault.Seal {
		t.Errorf("got %v and %v, want a refusal by the seal", certificate, err)
	}
	if alive(m.process.pid) {
		t.Error("the refused machine is still there")
	}
}

// tampered launches a machine that change has altered. The plan takes on the new
// command line, so that no mere difference from it is what the seal finds.
func tampered(t *testing.T, p *plan, change func(*layout)) *vm {
	t.Helper()
	how := fromTemplate
	if p.template == nil {
		how = cold
	}
	l := must(p.layOut(blankDisks(t, p), how))(t)
	change(l)
	l.want.Argv = l.argv
	m := must(l.launch(bounded(t), p.template))(t)
	t.Cleanup(func() { check(t, m.Destroy()) })
	return m
}

func adding(options string) func(*layout) {
	return func(l *layout) { l.argv = append(l.argv, strings.Fields(options)...) }
}

const nic = "-netdev hubport,id=n,hubid=0 -device virtio-net-device,netdev=n"

func TestSealRefuses(t *testing.T) {
	t.Parallel()
	p := drafted(t)
	const null, share = "-blockdev driver=null-co,node-name=x ", "-fsdev local,id=f,path=/usr/lib,security_model=none,readonly=on "
	for name, c := range map[string]struct {
		change func(*layout)
		words  []string
	}{
		"NIC":            {adding(nic), []string{`a network adapter (1 of "virtio-net-device"`}},
		"netdev alone":   {adding("-netdev hubport,id=lone,hubid=0"), []string{`a network backend ("hub 0`}},
		"CD-ROM":         {adding("-device virtio-scsi-device -device scsi-cd"), []string{"a CD-ROM drive", "a removable drive"}},
		"extra disk":     {adding(null + "-device virtio-blk-device,id=more,drive=x"), []string{`an extra disk ("more")`}},
		"loose disk":     {adding(null), []string{`a loose disk ("x")`}},
		"share":          {adding(share + "-device virtio-9p-device,fsdev=f,mount_tag=t"), []string{`a share (1 of "virtio-9p-device"`}},
		"share alone":    {adding(share), []string{`a share ("-fsdev`}},
		"ISA serial":     {adding("-chardev null,id=c -device isa-serial,chardev=c"), []string{`a serial port (1 of "isa-serial"`, `its channels are ["c"`}},
		"console":        {adding("-chardev null,id=console -device " + consoleDevice), []string{`a serial port (1 of "isa-debugcon"`}},
		"second port":    {adding("-device virtio-serial-device,id=s -device virtserialport,bus=s.0"), []string{`a serial port (2 of "virtserialport"`}},
		"shared memory":  {adding("-object memory-backend-memfd,id=m,size=256M,share=on -machine memory-backend=m"), []string{`shared memory ("m")`}},
		"unknown device": {adding("-device virtio-balloon-device"), []string{`an unplanned device (1 of "virtio-balloon-device"`}},
		"snapshot": {func(l *layout) {
			l.jail = append(l.jail[:len(l.jail)-2], "--dir", "/var/tmp", "--dir", "/tmp")
			adding("-drive if=none,file=null-co://,format=raw,snapshot=on")(l)
		}, []string{"it has a snapshot"}},
		"writable input": {func(l *layout) {
			i := 3 // after the monitor, the stream and the job
			defer l.files[i].Close()
			l.files[i] = must(os.OpenFile(must(os.Readlink(l.files[i].Name()))(t), os.O_RDWR, 0))(t)
			i = slices.IndexFunc(l.argv, func(s string) bool { return strings.Contains(s, "node-name=root") })
			l.argv[i] = strings.Replace(l.argv[i], "read-only=on", "read-only=off", 1)
		}, []string{`input disk "root" is writable`, `input disk "root" is open for writing`}},
		"swapped disks": {func(l *layout) { l.files[3], l.files[4] = l.files[4], l.files[3] }, []string{`disk "root" is another file`}},
		"leaked file":   {func(l *layout) { l.pass(blankFile(t, filepath.Join(t.TempDir(), "leak")).File) }, []string{`/leak"`}},
		"extra mount": {func(l *layout) { l.jail = slices.Insert(l.jail, 1, "--bind", t.TempDir(), "/home") },
			[]string{`its jail shows "/home"`, `it can write to "/home"`}},
		"no seccomp":   {func(l *layout) { l.argv[slices.Index(l.argv, seal.QEMUSandbox)] = "off" }, []string{"lacks QEMU's seccomp filter"}},
		"other kernel": {func(l *layout) { l.want.Kernel = l.want.Agent }, []string{"its kernel is"}},
	} {
		t.Run(name, func(t *testing.T) { refused(bounded(t), t, tampered(t, p, c.change), c.words...) })
	}
}

func TestAnEmbeddersDescriptorStaysItsOwn(t *testing.T) {
	p := planned(t, true)
	r, w, err := os.Pipe()
	check(t, err)
	defer r.Close()
	inheritable := must(unix.FcntlInt(w.Fd(), unix.F_DUPFD, 200))(t) // above all that QEMU is given
	w.Close()
	m := created(t, p, blankDisks(t, p))
	if flags, err := unix.FcntlInt(uintptr(inheritable), unix.F_GETFD, 0); err != nil || flags != 0 {
		t.Errorf("it is no longer inheritable: flags %d, %v", flags, err)
	}
	check(t, unix.Close(inheritable))
	must(m.Measure(bounded(t)))(t)
	check(t, r.SetReadDeadline(time.Now().Add(generous)))
	if _, err := r.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("one of the machine's processes holds the pipe open: %v", err)
	}
}

func TestSealRefusesAMissingJail(t *testing.T) {
	t.Parallel()
	m := tampered(t, planned(t, true), func(l *layout) { l.jail = []string{l.jail[0], "--die-with-parent", "--dev-bind", "/", "/"} })
	refused(bounded(t), t, m, "it is not jailed: it has no net namespace", `it can write to "/`)
}

// QEMU itself loads a template into a machine that has more devices.
func TestSealRefusesAfterRestore(t *testing.T) {
	t.Parallel()
	m := tampered(t, planned(t, true), adding(nic))
	if m.want.Template == "" {
		t.Fatal("it was not restored")
	}
	refused(bounded(t), t, m, "a network adapter")
}

func TestSealRefusesAnUnansweredQuery(t *testing.T) {
	t.Parallel()
	m := tampered(t, drafted(t), func(*layout) {})
	check(t, syscall.Kill(m.process.pid, syscall.SIGSTOP))
	eventually(t, "QEMU stops", func() bool {
		status, _ := os.ReadFile(fmt.Sprint("/proc/", m.process.pid, "/status"))
		return strings.Contains(string(status), "State:\tT")
	})
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	refused(ctx, t, m, `no usable answer to "query-block"`)
}

func TestSealRefusesAMachineThatWasKilled(t *testing.T) {
	t.Parallel()
	m := tampered(t, drafted(t), func(*layout) {})
	check(t, m.process.kill())
	refused(bounded(t), t, m, "could not be measured: QEMU quit")
}

func TestStartNeedsItsOwnCertificate(t *testing.T) {
	t.Parallel()
	p, ctx := planned(t, true), bounded(t)
	m, other := created(t, p, blankDisks(t, p)), created(t, p, blankDisks(t, p))
	lookalike := must(seal.QEMU(m.want, must(m.evidence(ctx))(t)))(t) // true of m, but not what Measure made
	for _, certificate := range []*seal.Certificate{nil, {}, must(other.Measure(ctx))(t), lookalike} {
		_, err := m.Start(ctx, certificate)
		mentions(t, err, "its own certificate")
	}
	own := must(m.Measure(ctx))(t) // which finds it still paused
	must(m.Start(ctx, own))(t)
	_, err := m.Start(ctx, own)
	mentions(t, err, "only once")
	refused(ctx, t, m, `its state is "running"`)
}

func TestOnlyStartResumes(t *testing.T) {
	var resumers []string
	for _, path := range must(filepath.Glob("*.go"))(t) {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		for _, decl := range must(parser.ParseFile(token.NewFileSet(), path, nil, 0))(t).Decls {
			ast.Inspect(decl, func(n ast.Node) bool {
				if literal, ok := n.(*ast.BasicLit); ok && strings.Trim(literal.Value, "\"`") == "cont" {
					name := path
					if f, ok := decl.(*ast.FuncDecl); ok {
						name = f.Name.Name
					}
					resumers = append(resumers, name)
				}
				return true
			})
		}
	}
	if !slices.Equal(resumers, []string{"spare", "Start"}) {
		t.Errorf(`"cont" is in %v, want only Start, and spare for a machine that it has started`, resumers)
	}
}

// passes checks that the seal certifies m, and with -record keeps the evidence.
func passes(t *testing.T, m *vm, name string) {
	t.Helper()
	found := must(m.evidence(bounded(t)))(t)
	must(seal.QEMU(m.want, found))(t)
	if *record {
		for fd, d := range found.Descriptors {
			if strings.HasPrefix(d.Target, os.TempDir()) {
				d.Target = "/run/" + filepath.Base(d.Target)
				found.Descriptors[fd] = d
			}
		}
		data := must(json.Marshal(map[string]any{"Plan": m.want, "Found": found}))(t)
		v := must(drafted(t).qemu.version(bounded(t)))(t)
		check(t, os.WriteFile(fmt.Sprintf("../../../seal/testdata/qemu-%v-%s.json", v, name), append(data, '\n'), 0o644))
	}
}

func TestSealPasses(t *testing.T) {
	t.Parallel()
	p := planned(t, true)
	passes(t, created(t, p, blankDisks(t, p)), "restored")

	disks := blankDisks(t, p)
	for i := range disks {
		disks[i].Digest = digest.Of(nil)
	}
	l := must(drafted(t).layOut(disks, coldWithConsole))(t)
	defer l.console.Close()
	blank := must(l.launch(bounded(t), nil))(t)
	passes(t, blank, "blank")
	check(t, blank.Destroy())

	hw := hardware(t, true)
	hw.CPUs, hw.DataDisks, hw.Memory = 3, machine.MaxDataDisks, 300*mebibyte+1
	_, err := New(Config{}).draft(hw)
	mentions(t, err, "up to 17 data disks, not 18")
	hw.DataDisks--
	p = must(New(Config{Pin: must(digest.File(p.qemu.path))(t)}).draft(hw))(t)
	must(created(t, p, blankDisks(t, p)).Measure(bounded(t)))(t)
}
