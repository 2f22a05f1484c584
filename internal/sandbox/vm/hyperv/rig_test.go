package hyperv

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/vm/hyperv/hypervtest"
	"example.com/cordon/internal/sandbox/vm/machine"
)

// A rig is a backend on a stand-in, with disks that nothing will boot.
type rig struct {
	*testing.T
	hypervtest.StandIn
	backend  *Backend
	hardware machine.Hardware
	dir      string // for the machine
	disks    []machine.Disk
}

func newRig(t *testing.T, quirks ...string) *rig {
	return rigIn(t, hypervtest.New(t, quirks...), t.TempDir())
}

func rigIn(t *testing.T, standIn hypervtest.StandIn, root string) *rig {
	r := &rig{T: t, StandIn: standIn, dir: filepath.Join(root, "machine")}
	r.check(os.MkdirAll(r.dir, 0o700))
	r.backend = New(Config{Records: filepath.Join(root, "records"), Notice: t.Logf, Host: &Host{
		PowerShell: standIn.PowerShell,
		Dial:       func(context.Context, string) (io.ReadWriteCloser, error) { return nil, errors.New("nobody listens") },
	}})
	file := func(name string) machine.File {
		content := append([]byte("MZ"+name), make([]byte, 4094-len(name))...)
		f, err := os.Create(filepath.Join(root, name))
		r.check(err)
		t.Cleanup(func() { f.Close() })
		_, err = f.Write(content)
		r.check(err)
		return machine.File{File: f, Digest: digest.Of(content)}
	}
	r.hardware = machine.Hardware{Memory: 255 << 20, CPUs: 2, DataDisks: 1, AllowUnmeasured: true,
		Boot: machine.Boot{Kernel: file("kernel"), Initramfs: file("agent"), Loader: file("loader")}}
	for _, disk := range r.hardware.Slots() {
		if disk.File = file(disk.Name); disk.Writable {
			disk.Digest = ""
			r.check(errors.Join(disk.Truncate(0), disk.Truncate(4<<20)))
		}
		r.disks = append(r.disks, disk)
	}
	return r
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) tryCreate() (*vm, error) {
	p, err := r.backend.Plan(r.Context(), r.hardware)
	r.check(err)
	m, err := p.Create(r.Context(), r.dir, r.disks)
	if err != nil {
		return nil, err
	}
	r.Cleanup(func() { _ = m.Destroy() })
	return m.(*vm), nil
}

func (r *rig) create() *vm {
	r.Helper()
	m, err := r.tryCreate()
	r.check(err)
	return m
}

func (r *rig) tryStart(m *vm) (io.ReadWriteCloser, error) {
	certificate, err := m.Measure(r.Context())
	if err != nil {
		return nil, err
	}
	return m.Start(r.Context(), certificate)
}

func (r *rig) running() *vm {
	r.Helper()
	m := r.create()
	_, err := r.tryStart(m)
	r.check(err)
	return m
}

// only returns the stand-in's one VM.
func (r *rig) only() hypervtest.VM {
	r.Helper()
	vms := r.VMs(r)
	if len(vms) != 1 {
		r.Fatalf("there are %d VMs", len(vms))
	}
	return vms[0]
}

func (r *rig) setState(state string) {
	vm := r.only()
	vm.VM["State"] = state
	r.Put(r, vm)
}

// files returns what is left of records and copies.
func (r *rig) files() (left []string) {
	for _, root := range []string{r.dir, r.backend.config.Records} {
		_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, _ error) error {
			if path != root && filepath.Base(path) != "all.lock" {
				left = append(left, path)
			}
			return nil
		})
	}
	return left
}

func (r *rig) nothingLeft() {
	r.Helper()
	if vms, files := r.VMs(r), r.files(); len(vms)+len(files) > 0 {
		r.Errorf("%d VMs are left, and %q", len(vms), files)
	}
}

func (r *rig) fails(err error, words string) {
	r.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		r.Errorf("got %v, want an error with %q", err, words)
	}
}

func (r *rig) refused(err error, words string) {
	r.Helper()
	if r.fails(err, words); !errors.Is(err, fault.ErrRefused) || fault.CauseOf(err) != fault.Seal {
		r.Errorf("%v is not the seal's refusal", err)
	}
}

// replace changes the first old in a file.
func (r *rig) replace(path, old, with string) {
	r.Helper()
	data, err := os.ReadFile(path)
	if r.check(err); !bytes.Contains(data, []byte(old)) {
		r.Fatalf("%s lacks %q", path, old)
	}
	r.check(os.WriteFile(path, bytes.Replace(data, []byte(old), []byte(with), 1), 0o600))
}
