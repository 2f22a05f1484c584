// Package machine is the interface between Cordon and a hypervisor.
//
// A backend plans a machine, creates it stopped, and measures it from the host.
// Only the certificate that package seal makes of that evidence can start it.
package machine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"syscall"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/seal"
)

// A File is an open file on the host. Unless it is a writable disk, it has a
// digest, which was taken or verified on this very descriptor.
type File struct {
	*os.File
	Digest digest.Digest
}

// A Disk is a raw disk.
type Disk struct {
	Name string // one of package wire's
	File
	Writable bool
	// Lasting is whether it must outlive a crash, and so honours the guest's flushes.
	Lasting bool
	// Spare, if set, frees room on the host. The first time that the host's disk fills
	// under a started machine, the machine is paused until Spare returns, and then
	// goes on. So Spare must not wait for the guest.
	Spare func()
}

// ErrHostFull is Wait's error for a machine that was killed for want of room.
var ErrHostFull = fmt.Errorf("the host's disk filled up while the VM wrote to it: free some space, or try cordon prune (%w)", syscall.ENOSPC)

// Boot is Cordon's own code that a machine starts with.
type Boot struct {
	// Kernel is a bzImage, or the ELF kernel in one. Its digest may have been
	// taken by an earlier run, so a backend must measure the copy that it boots.
	Kernel    File
	Initramfs File // the agent, and the kernel's modules
	// Loader is an EFI program that starts the kernel. Only a backend that boots
	// through firmware has one.
	Loader File
}

// Close closes its files, which were only read.
func (b Boot) Close() {
	b.Kernel.Close()
	b.Initramfs.Close()
	b.Loader.Close()
}

// Hardware is all that a machine has, apart from the content of its disks.
type Hardware struct {
	Tier     policy.Tier
	Screened bool
	// Stream is whether it has the live channel. Tiers 2 and 3 and screened runs do not.
	Stream    bool
	Memory    int64
	CPUs      int
	DataDisks int
	Boot      Boot
	// AllowEmulation lets tiers 2 and 3 run without a hardware hypervisor.
	AllowEmulation bool
	// AllowUnmeasured lets a machine with no stream run where the host cannot
	// show that it has no other live channel.
	AllowUnmeasured bool
}

// ErrNoBackend is for a platform on which no backend works.
var ErrNoBackend = errors.New("there is no VM backend for " + runtime.GOOS + "/" + runtime.GOARCH + ": VMs need Linux or Windows, on amd64")

// A Backend is a hypervisor. It is safe for concurrent use.
type Backend interface {
	// Plan decides everything about machines with this hardware, or refuses it.
	// It does the slow work, such as making a template, and precedes the first step.
	Plan(ctx context.Context, hardware Hardware) (Plan, error)
	// Doctor checks what machines need. Given boot, it also starts one.
	Doctor(ctx context.Context, boot *Boot) []Check
}

// A Plan makes any number of machines, which share nothing.
type Plan interface {
	// Create makes a stopped machine with these disks: job, root, in, scratch,
	// out, then the data disks. dir is private scratch space for it. The caller
	// keeps the files, and closes them after Destroy.
	Create(ctx context.Context, dir string, disks []Disk) (Machine, error)
	Close() error
}

// A Machine is one virtual machine. It cannot outlive this process.
type Machine interface {
	// Measure gathers evidence from the host and has package seal compare it
	// with the plan. A mismatch, or any doubt, is an error with cause fault.Seal.
	Measure(ctx context.Context) (*seal.Certificate, error)
	// Start runs the machine, given the certificate that Measure made for it.
	// It returns the one stream to the guest, or nil if the hardware has none.
	Start(ctx context.Context, certificate *seal.Certificate) (io.ReadWriteCloser, error)
	// Wait returns once the machine is off, or when ctx ends. It says if the
	// host's disk filled up.
	Wait(ctx context.Context) error
	// Destroy kills the machine if it is running, and removes all that Create
	// made. It returns only once nothing can write to the disks. It may be repeated.
	Destroy() error
}

// Unmeasured is Measure's error when the evidence could not be had.
func Unmeasured(doubt error) error {
	return fault.Seal.Errorf("%w", fault.Refused("the sandbox could not be measured: %w", doubt))
}

// ErrNotCertified is Start's error without the machine's own, unused certificate.
var ErrNotCertified = fault.Seal.Errorf("%w", fault.Refused("a VM starts only once, and only with its own certificate"))

// A Copier is a Machine that runs on copies of its disks. Any other writes to
// the very files given to Create.
type Copier interface {
	// CopyOut turns the machine off, and copies what it wrote on its output disk to the file
	// given to Create. It comes before Destroy, and at most once.
	CopyOut(ctx context.Context) error
}

// A Check is one line of cordon doctor.
type Check struct {
	Name   string
	OK     bool
	Detail string // what was found
	Fix    string // the command that mends it, if anything is amiss
}

// An Accel says how a guest's instructions run.
type Accel string

// The choices. The zero Accel is Auto.
const (
	Auto Accel = "auto" // KVM if it boots a guest, and otherwise emulation
	KVM  Accel = "kvm"  // with no trial and no fallback
	TCG  Accel = "tcg"  // software emulation
)
