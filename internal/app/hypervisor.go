package app

import (
	"cmp"
	"context"
	"os"
	"sync"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/vm/machine"
	"example.com/cordon/internal/vm/qemu"
)

// VMOptions are the caller's choices for virtual machines.
type VMOptions struct {
	Kernel         string // a kernel image or .deb, in place of the distribution's: $CORDON_KERNEL
	Pin            string // the digest that the hypervisor's binary must have: $CORDON_QEMU_PIN
	AllowEmulation bool   // at tiers 2 and 3
}

// A hypervisor plans machines for one Caller, each kind once.
type hypervisor struct {
	app  *App
	opts VMOptions

	mu      sync.Mutex
	backend *qemu.Backend
	boot    *machine.Boot
	plans   map[machine.Hardware]machine.Plan
}

func (h *hypervisor) openBackend() error {
	if h.backend != nil {
		return nil
	}
	cfg := qemu.Config{Cache: h.app.cache, Notice: h.app.log.notice}
	if pin := cmp.Or(h.opts.Pin, os.Getenv("CORDON_QEMU_PIN")); pin != "" {
		var err error
		if cfg.Pin, err = digest.Parse(pin); err != nil {
			return fault.Invalid("the pin of QEMU: %w", err)
		}
	}
	h.backend, h.plans = qemu.New(cfg), map[machine.Hardware]machine.Plan{}
	return nil
}

func (h *hypervisor) openBoot(ctx context.Context) error {
	if h.boot != nil {
		return nil
	}
	agent, err := h.app.program("cordon-guest")
	if err != nil {
		return err
	}
	boot, err := h.app.images().Boot(ctx, agent, cmp.Or(h.opts.Kernel, os.Getenv("CORDON_KERNEL")))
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
	hardware.Boot, hardware.AllowEmulation = *h.boot, h.opts.AllowEmulation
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
		h.boot.Kernel.Close()
		h.boot.Initramfs.Close()
	}
}
