//go:build full && linux && amd64

package efi_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/cordon/internal/sandbox/vm"
	"example.com/cordon/internal/sandbox/vm/efi"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/sandbox/vm/vhdx"
	"example.com/cordon/internal/sandbox/vm/vmtest"
	"example.com/cordon/internal/sandbox/vm/wire"
	"example.com/cordon/internal/seal"
)

const (
	ovmf   = "/usr/share/OVMF/OVMF_CODE.fd"
	memory = 256 << 20
)

// A rig is a plan, and its one machine: QEMU made as like Hyper-V as it can be.
// It has UEFI firmware, writable VHDX files on one SCSI controller, a clock that
// keeps local time, and a reboot that starts it again. It has no seal.
type rig struct {
	t      *testing.T
	stream bool
	luns   map[int]int // disks that are not where they belong; -1 is nowhere

	dir    string
	out    machine.Disk
	qemu   *exec.Cmd
	vsock  *vsockDevice
	off    context.Context
	ending error // QEMU's, once off
}

// run returns the command's stdout too.
func (r *rig) run(job vm.Job) (vm.Result, string, error) {
	ctx, cancel := context.WithTimeout(r.t.Context(), 15*time.Minute)
	defer cancel()
	var stdout, stderr strings.Builder
	job.Root, job.Stdout, job.Stderr = vmtest.Base(r.t).File, &stdout, &stderr
	job.Disk, job.MaxOutput, job.Scratch, r.dir = 64<<20, 64<<20, r.t.TempDir(), r.t.TempDir()
	result, err := vm.Run(ctx, r, r.stream, job)
	r.t.Logf("stderr: %s", &stderr)
	if ctx.Err() != nil {
		r.t.Fatalf("the machine did not turn itself off: %v\n%q", err, r.serial())
	}
	return result, stdout.String(), err
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) serial() string {
	said, _ := os.ReadFile(r.path("serial"))
	return string(said)
}

func (r *rig) Create(ctx context.Context, _ string, disks []machine.Disk) (machine.Machine, error) {
	boot := machine.Disk{Name: "boot", File: machine.File{File: create(r.t)}}
	if err := efi.Write(boot.File.File, vmtest.FirmwareBoot(r.t), r.stream); err != nil {
		return nil, err
	}
	r.qemu = exec.CommandContext(ctx, "qemu-system-x86_64", "-nodefaults", "-no-user-config", "-display", "none",
		"-machine", "q35,accel=tcg,sata=off,memory-backend=ram", "-m", fmt.Sprint(memory, "B"),
		"-object", fmt.Sprintf("memory-backend-file,id=ram,share=on,size=%d,mem-path=%s", memory, r.path("ram")),
		"-drive", "if=pflash,format=raw,readonly=on,file="+ovmf, "-serial", "file:"+r.path("serial"),
		"-rtc", "base=localtime", "-device", "virtio-scsi-pci")
	r.qemu.Env = append(os.Environ(), "TZ=NPT-5:45")
	for lun, d := range append([]machine.Disk{boot}, disks...) {
		if d.Name == wire.OutDisk {
			r.out = d
		}
		if other, moved := r.luns[lun]; moved {
			if lun = other; lun < 0 {
				continue
			}
		}
		f, err := os.Create(r.path(d.Name))
		if err != nil {
			return nil, err
		}
		if err := errors.Join(vhdx.Write(ctx, f, d.File.File), f.Close()); err != nil {
			return nil, err
		}
		r.qemu.Args = append(r.qemu.Args, "-drive", fmt.Sprintf("if=none,format=vhdx,id=%s,file=%s", d.Name, f.Name()),
			"-device", fmt.Sprintf("scsi-hd,drive=%s,scsi-id=0,lun=%d", d.Name, lun))
	}
	return r, nil
}

func (r *rig) Measure(context.Context) (*seal.Certificate, error) { return nil, nil }

func (r *rig) Start(context.Context, *seal.Certificate) (io.ReadWriteCloser, error) {
	if r.stream {
		r.vsock = addVsock(r.t, r.qemu, r.path("ram"))
	}
	var said bytes.Buffer
	r.qemu.Stderr = &said
	if err := r.qemu.Start(); err != nil {
		return nil, err
	}
	off, turnedOff := context.WithCancel(context.Background())
	r.off = off
	go func() {
		defer turnedOff()
		if err := r.qemu.Wait(); err != nil {
			r.ending = fmt.Errorf("QEMU: %w: %s", err, &said)
		}
	}()
	if !r.stream {
		return nil, nil
	}
	host, guest := net.Pipe()
	r.vsock.start(off, guest)
	select { // as on Hyper-V, so that no limit on the stream includes the boot
	case <-r.vsock.joined:
	case <-off.Done():
	}
	return host, nil
}

func (r *rig) Wait(ctx context.Context) error {
	select {
	case <-r.off.Done():
		return r.ending
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Destroy waits for the guest to turn the machine off, and reads its output disk.
func (r *rig) Destroy() error {
	if r.off == nil {
		return nil
	}
	if err := r.Wait(context.Background()); err != nil {
		return err
	}
	content, err := os.Open(r.path(wire.OutDisk))
	if err != nil {
		return err
	}
	defer content.Close()
	size, err := content.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	disk, err := vhdx.Open(content, size)
	if err != nil {
		return err
	}
	return disk.CopyTo(r.t.Context(), r.out)
}

func (r *rig) Close() error { return nil }
