// Package hyperv runs machines in Hyper-V, through one constant PowerShell
// script. It has never run on a live host: see docs/guides/hyperv.md.
package hyperv

import (
	"context"
	"errors"
	"io"
	"os/exec"
	"sync"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/seal"
)

// A Host is all that the backend needs of Windows.
type Host struct {
	// PowerShell returns the command for a PowerShell that may manage VMs, and
	// that does not end with this process.
	PowerShell func(args ...string) (*exec.Cmd, error)
	// Dial tries once to reach the agent of the VM with this id.
	Dial func(ctx context.Context, id string) (io.ReadWriteCloser, error)
}

// Config says where the backend works.
type Config struct {
	Host *Host
	// Records is the folder that has a record of each machine while it exists.
	Records string
	// Notice gets one-line messages for the user.
	Notice func(format string, args ...any)
}

// A Backend is Hyper-V on one host.
type Backend struct {
	config  Config
	untried sync.Once // the notice
}

var _ machine.Backend = (*Backend)(nil)

// New returns a backend. It looks at the host only when first used.
func New(config Config) *Backend { return &Backend{config: config} }

// memoryUnit is what Hyper-V allots memory in.
const memoryUnit = 2 << 20

// A plan is all that was decided about the machines of one Hardware.
type plan struct {
	config   Config
	hardware machine.Hardware
}

// Plan has no slow work to do: every machine boots cold. hardware.Boot's files
// must stay open until the plan is closed.
func (b *Backend) Plan(_ context.Context, hardware machine.Hardware) (machine.Plan, error) {
	if err := hardware.Check(); err != nil {
		return nil, err
	}
	if hardware.Boot.Loader.File == nil {
		return nil, errors.New("a Hyper-V machine needs a boot loader")
	}
	hardware.Memory = (hardware.Memory + memoryUnit - 1) / memoryUnit * memoryUnit
	p := &plan{b.config, hardware}
	if err := p.expected().Admit(); err != nil {
		return nil, fault.Refused("%w", err)
	}
	b.untried.Do(func() { b.config.Notice("%s: do not rely on it yet", seal.HyperVUntried) })
	return p, nil
}

// expected returns what the seal is to expect of every machine of this plan.
func (p *plan) expected() seal.HyperVPlan {
	hw := p.hardware
	return seal.HyperVPlan{
		Tier: hw.Tier, Screened: hw.Screened, Stream: hw.Stream, AllowUnmeasured: hw.AllowUnmeasured, Memory: hw.Memory, CPUs: hw.CPUs,
		Kernel: hw.Boot.Kernel.Digest, Agent: hw.Boot.Initramfs.Digest, Loader: hw.Boot.Loader.Digest,
	}
}

// Create copies each disk into dir, and makes a machine of the copies.
func (p *plan) Create(ctx context.Context, dir string, disks []machine.Disk) (machine.Machine, error) {
	if err := p.hardware.CheckDisks(disks); err != nil {
		return nil, err
	}
	m := &vm{host: p.config.Host, want: p.expected()}
	if err := m.create(ctx, p, dir, disks); err != nil {
		return nil, m.abandon("creating the VM", err)
	}
	return m, nil
}

func (*plan) Close() error { return nil }
