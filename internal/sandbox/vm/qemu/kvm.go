//go:build linux && amd64

package qemu

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/vm/machine"
)

const (
	proofKind    = "kvm"
	proofVersion = 2

	// trialSilence is many times the longest pause in a boot under a KVM that works.
	trialSilence = 20 * time.Second

	enableKVM = "enable virtualisation in the firmware (in a VM: nested virtualisation), then: sudo modprobe kvm_intel || sudo modprobe kvm_amd"
)

// whyNoKVM returns nil if p is to use KVM. A backend that has fallen back stays so, and does not wait for a second trial.
func (b *Backend) whyNoKVM(ctx context.Context, p *plan) (_ *machine.Check, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.noKVM == nil {
		b.noKVM, err = p.whyNoKVM(ctx, false)
	}
	return b.noKVM, err
}

// whyNoKVM returns nil if the caller chose KVM, or it has booted a guest since the host started.
func (p *plan) whyNoKVM(ctx context.Context, afresh bool) (*machine.Check, error) {
	if p.config.Accel == machine.TCG {
		return &machine.Check{Name: "KVM", Detail: "the accelerator is set to tcg", Fix: "drop --accel tcg, or unset CORDON_ACCEL"}, nil
	}
	why := kvmObstacle(p.cpu, "/dev/kvm")
	switch {
	case p.config.Accel == machine.KVM && why != nil:
		return why, fault.Refused("the accelerator is set to kvm, but %s: %s", why.Detail, why.Fix)
	case p.config.Accel == machine.KVM || why != nil:
		return why, nil
	}
	return p.tryKVM(ctx, trialSilence, afresh)
}

// kvmObstacle returns what rules KVM out without a boot, if anything does.
func kvmObstacle(cpu processor, device string) *machine.Check {
	if !cpu.virtualises() {
		return &machine.Check{Name: "KVM", Detail: "this CPU offers no hardware virtualisation (vmx or svm)", Fix: enableKVM}
	}
	f, err := os.OpenFile(device, os.O_RDWR, 0)
	switch {
	case errors.Is(err, fs.ErrPermission):
		return &machine.Check{Name: "KVM", Detail: "you may not open " + device, Fix: `sudo usermod -aG kvm "$USER", then log in again`}
	case err != nil:
		return &machine.Check{Name: "KVM", Detail: err.Error(), Fix: enableKVM}
	}
	f.Close()
	return nil
}

// A failedTrial is a boot under KVM that hung or ended, with nothing else to blame.
type failedTrial struct{ error }

// tryKVM boots a small machine under KVM. Success is cached until the host restarts,
// or QEMU, the kernel or the agent changes. Failure never is: the host may only be busy.
func (p *plan) tryKVM(ctx context.Context, silence time.Duration, afresh bool) (*machine.Check, error) {
	trial := *p
	trial.kvm, trial.hardware = true, smallest(p.hardware.Boot)
	err := trial.once(afresh, func() error { return trial.boots(ctx, silence) })
	if failed, ok := errors.AsType[failedTrial](err); ok {
		return &machine.Check{
			Name:   "KVM",
			Detail: "a trial of KVM failed, and the next command tries again (--accel kvm or tcg skips it): " + failed.Error(),
			Fix:    "if the host was only busy: export CORDON_ACCEL=kvm; otherwise " + enableKVM,
		}, nil
	}
	return nil, err
}

// once calls try, unless it has succeeded for this plan since the host started.
func (p *plan) once(afresh bool, try func() error) error {
	cache := p.config.Cache
	if cache == nil {
		return try()
	}
	hostBoot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return err
	}
	key := p.key(proofVersion, string(hostBoot))
	if afresh {
		if err := cache.Remove(proofKind, key); err != nil {
			return err
		}
	}
	_, _, err = cache.Bytes(proofKind, key, func(io.Writer) error { return try() })
	return err
}

// boots returns nil if the agent comes up.
func (p *plan) boots(ctx context.Context, silence time.Duration) error {
	m, err := p.bootBlank(ctx, silence)
	switch {
	case err == nil:
		return m.Destroy()
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, fault.ErrRefused):
		return fmt.Errorf("trying KVM: %w", err)
	}
	if check := checkJail(ctx, p.bwrap, p.qemu); !check.OK {
		return fmt.Errorf("%s: %s", check.Detail, check.Fix)
	}
	return failedTrial{err}
}

func smallest(boot machine.Boot) machine.Hardware {
	return machine.Hardware{Memory: 256 * mebibyte, CPUs: 1, Boot: boot}
}
