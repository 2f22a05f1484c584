//go:build linux && amd64

package qemu

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"sync"

	"example.com/cordon/internal/distro"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/seal"
)

const mebibyte = 1 << 20

// A Backend is QEMU on this host.
type Backend struct {
	config    Config
	emulation sync.Once // the notice

	mu    sync.Mutex
	noKVM *machine.Check // why this backend emulates, once it has decided to
}

// A plan is all that was decided about the machines of one Hardware.
type plan struct {
	config   Config
	hardware machine.Hardware
	qemu     hypervisor
	bwrap    string
	cpu      processor
	kvm      bool
	template *template // nil if machines boot cold
}

// Plan chooses the accelerator and, with a cache, prepares a template.
// hardware.Boot's files must stay open until the plan is closed.
func (b *Backend) Plan(ctx context.Context, hardware machine.Hardware) (machine.Plan, error) {
	p, err := b.draft(hardware)
	if err != nil {
		return nil, err
	}
	noKVM, err := b.whyNoKVM(ctx, p)
	if err != nil {
		return nil, err
	}
	p.kvm = noKVM == nil
	if err := p.expected().Admit(); err != nil {
		return nil, fault.Refused("%w", err)
	}
	if !p.kvm {
		b.emulation.Do(func() {
			b.config.Notice("using software emulation, which is slow and not a security boundary: %s", noKVM.Detail)
		})
	}
	if err := p.prepareTemplate(ctx); err != nil {
		return nil, err
	}
	return p, nil
}

// draft returns a plan for cold boots under emulation.
func (b *Backend) draft(hw machine.Hardware) (p *plan, err error) {
	if err := hw.Check(); err != nil {
		return nil, err
	}
	if most := machine.MaxDataDisks - 1; hw.Stream && hw.DataDisks > most { // a device in the 24th socket gets no interrupts
		return nil, fault.Invalid("a VM at tier 0 or 1 takes up to %d data disks, not %d: merge some", most, hw.DataDisks)
	}
	hw.Memory = (hw.Memory + mebibyte - 1) / mebibyte * mebibyte
	p = &plan{config: b.config, hardware: hw}
	if p.qemu, err = findQEMU(b.config); errors.Is(err, fault.ErrRefused) {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("VMs need QEMU (%s): %w", distro.Install(distro.QEMU), err)
	}
	if p.bwrap, err = exec.LookPath("bwrap"); err != nil {
		return nil, fmt.Errorf("VMs need bubblewrap (%s): %w", distro.Install(distro.Bubblewrap), err)
	}
	p.cpu, err = hostProcessor()
	return p, err
}

// expected returns what the seal is to expect of every machine of this plan.
func (p *plan) expected() seal.QEMUPlan {
	hw := p.hardware
	return seal.QEMUPlan{
		Tier: hw.Tier, Screened: hw.Screened, Stream: hw.Stream, KVM: p.kvm, AllowEmulation: hw.AllowEmulation, Memory: hw.Memory, CPUs: hw.CPUs,
		Kernel: hw.Boot.Kernel.Digest, Agent: hw.Boot.Initramfs.Digest,
		Exe: p.qemu.identity, ExeDigest: p.qemu.digest, Pin: p.config.Pin,
	}
}

// Create needs no scratch space: all that QEMU gets is descriptors.
func (p *plan) Create(ctx context.Context, _ string, disks []machine.Disk) (machine.Machine, error) {
	if err := p.hardware.CheckDisks(disks); err != nil {
		return nil, err
	}
	how := fromTemplate
	if p.template == nil {
		how = cold
	}
	l, err := p.layOut(disks, how)
	if err != nil {
		return nil, err
	}
	m, err := l.launch(ctx, p.template)
	if err != nil {
		return nil, err
	}
	return m, nil
}

func (p *plan) Close() error { return p.template.close() }
