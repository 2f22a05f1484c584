package app

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"sync"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/vm/hyperv"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/sandbox/vm/qemu"
)

// VMOptions are the caller's choices for virtual machines.
type VMOptions struct {
	Kernel         string // a kernel image or .deb, in place of the distribution's: $CORDON_KERNEL
	Pin            string // the digest that the hypervisor's binary must have: $CORDON_QEMU_PIN
	Accel          string // kvm, tcg or auto: $CORDON_ACCEL
	AllowEmulation bool   // at tiers 2 and 3
	// AllowUnmeasured accepts, at tiers 2 and 3 and behind the screen, what Hyper-V cannot show.
	AllowUnmeasured bool
}

type backend interface {
	machine.Backend
	Doctor(ctx context.Context, boot *machine.Boot) []machine.Check
}

// A hypervisor plans machines for one Caller, each kind once.
type hypervisor struct {
	app  *App
	opts VMOptions

	mu      sync.Mutex
	backend backend
	boot    *machine.Boot
	plans   map[machine.Hardware]machine.Plan
}

// canRunVMs returns an error on a platform that has no backend.
func (a *App) canRunVMs() error {
	if a.hyperV == nil && !qemu.Supported {
		return machine.ErrNoBackend
	}
	return nil
}

func (a *App) hyperVBackend() *hyperv.Backend {
	return hyperv.New(hyperv.Config{Host: a.hyperV, Records: filepath.Join(a.home, "hyperv"), Notice: a.log.notice})
}

func (h *hypervisor) openBackend() (err error) {
	if h.backend == nil {
		h.plans = map[machine.Hardware]machine.Plan{}
		h.backend, err = h.newBackend()
	}
	return err
}

func (h *hypervisor) newBackend() (backend, error) {
	if err := h.app.canRunVMs(); err != nil {
		return nil, err
	}
	pin := cmp.Or(h.opts.Pin, os.Getenv("CORDON_QEMU_PIN"))
	accel := qemu.Accel(cmp.Or(h.opts.Accel, os.Getenv("CORDON_ACCEL"), string(qemu.Auto)))
	if accel != qemu.Auto && accel != qemu.KVM && accel != qemu.TCG {
		return nil, fault.Invalid("the accelerator (--accel or $CORDON_ACCEL) is %q: choose kvm, tcg or auto", accel)
	}
	if h.app.hyperV != nil {
		if accel != qemu.Auto {
			return nil, fault.Refused("VMs here run in Hyper-V, not under %s: drop --accel and $CORDON_ACCEL", accel)
		}
		if pin != "" {
			return nil, fault.Refused("VMs here run in Hyper-V, which cannot be pinned: drop --qemu-pin and $CORDON_QEMU_PIN")
		}
		return h.app.hyperVBackend(), nil
	}
	cfg := qemu.Config{Cache: h.app.cache, Accel: accel, Notice: h.app.routine(h.app.log)}
	if pin != "" {
		var err error
		if cfg.Pin, err = digest.Parse(pin); err != nil {
			return nil, fault.Invalid("the pin of QEMU: %w", err)
		}
	}
	return qemu.New(cfg), nil
}

func (h *hypervisor) openBoot(ctx context.Context) error {
	if h.boot != nil {
		return nil
	}
	agent, err := h.app.guestProgram("cordon-guest")
	if err != nil {
		return err
	}
	open := h.app.images().Boot
	if h.app.hyperV != nil {
		open = h.app.images().FirmwareBoot
	}
	boot, err := open(ctx, agent, cmp.Or(h.opts.Kernel, os.Getenv("CORDON_KERNEL")))
	if err == nil {
		h.boot = &boot
	}
	return err
}

func (h *hypervisor) plan(ctx context.Context, hardware machine.Hardware) (machine.Plan, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.openBackend(); err != nil {
		return nil, err
	}
	if err := h.openBoot(ctx); err != nil {
		return nil, err
	}
	hardware.Boot, hardware.AllowEmulation, hardware.AllowUnmeasured = *h.boot, h.opts.AllowEmulation, h.opts.AllowUnmeasured
	if h.plans[hardware] == nil {
		plan, err := h.backend.Plan(ctx, hardware)
		if err != nil {
			return nil, err
		}
		h.plans[hardware] = plan
	}
	return h.plans[hardware], nil
}

func (h *hypervisor) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, plan := range h.plans {
		plan.Close()
	}
	if h.boot != nil {
		h.boot.Close()
	}
}
