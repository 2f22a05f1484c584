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
	"example.com/cordon/internal/vm/machine"
)

const (
	verdictKind    = "kvm"
	verdictVersion = 1
	verdictBoots   = "boots"
	verdictFails   = "fails"

	// kvmDeadline is many times what a boot takes under a KVM that works.
	kvmDeadline = 15 * time.Second

	enableKVM = "enable virtualisation in the firmware (in a VM: nested virtualisation), then: sudo modprobe kvm_intel || sudo modprobe kvm_amd"
)

// whyNoKVM returns nil if KVM has booted a guest since the host started.
func (p *plan) whyNoKVM(ctx context.Context, afresh bool) (*machine.Check, error) {
	if why := kvmObstacle(p.cpu, "/dev/kvm"); why != nil {
		return why, nil
	}
	boots, err := p.kvmVerdict(ctx, kvmDeadline, afresh)
	if boots || err != nil {
		return nil, err
	}
	return &machine.Check{Name: "KVM", Detail: "/dev/kvm opens, but did not boot a guest", Fix: enableKVM}, nil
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

// kvmVerdict reports whether a small machine boots under KVM. The verdict is
// cached until the host restarts, or QEMU, the kernel or the agent changes.
func (p *plan) kvmVerdict(ctx context.Context, deadline time.Duration, afresh bool) (bool, error) {
	probe := *p
	probe.kvm, probe.hardware = true, smallest(p.hardware.Boot)
	cache := p.config.Cache
	if cache == nil {
		return probe.boots(ctx, deadline)
	}
	hostBoot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return false, err
	}
	key := probe.key(verdictVersion, string(hostBoot))
	if afresh {
		if err := cache.Remove(verdictKind, key); err != nil {
			return false, err
		}
	}
	verdict, _, err := cache.Bytes(verdictKind, key, func(w io.Writer) error {
		boots, err := probe.boots(ctx, deadline)
		if err == nil {
			_, err = io.WriteString(w, map[bool]string{true: verdictBoots, false: verdictFails}[boots])
		}
		return err
	})
	return string(verdict) == verdictBoots, err
}

// boots reports whether the agent comes up in time. A refusal is an error, and no verdict.
func (p *plan) boots(ctx context.Context, deadline time.Duration) (bool, error) {
	limited, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	m, err := p.bootBlank(limited)
	switch {
	case err == nil:
		return true, m.Destroy()
	case ctx.Err() != nil:
		return false, ctx.Err()
	case errors.Is(err, fault.ErrRefused) && limited.Err() == nil:
		return false, fmt.Errorf("trying KVM: %w", err)
	}
	// It is no verdict on KVM either if the jail is at fault.
	if check := checkJail(ctx, p.bwrap, p.qemu); !check.OK {
		return false, fmt.Errorf("%s: %s", check.Detail, check.Fix)
	}
	return false, nil
}

func smallest(boot machine.Boot) machine.Hardware {
	return machine.Hardware{Memory: 256 * mebibyte, CPUs: 1, Boot: boot}
}
