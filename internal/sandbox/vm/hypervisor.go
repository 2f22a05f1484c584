package vm

import (
	"context"
	"sync"

	"example.com/cordon/internal/sandbox/vm/machine"
)

// Machines make sealed VMs.
type Machines interface {
	// Prepare does the slow work for machines with this hardware, such as making a template.
	Prepare(ctx context.Context, hardware machine.Hardware) error
	Seal(ctx context.Context, hardware machine.Hardware, job Job) (Sealed, error)
	Close()
}

// A Hypervisor is the Machines of a backend. It plans each kind of machine once.
type Hypervisor struct {
	Backend                         func() (machine.Backend, error)
	OpenBoot                        func(context.Context) (machine.Boot, error)
	AllowEmulation, AllowUnmeasured bool

	mu    sync.Mutex
	boot  *machine.Boot
	plans map[machine.Hardware]machine.Plan
}

func (h *Hypervisor) plan(ctx context.Context, hardware machine.Hardware) (machine.Plan, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	backend, err := h.Backend()
	if err != nil {
		return nil, err
	}
	if h.boot == nil {
		boot, err := h.OpenBoot(ctx)
		if err != nil {
			return nil, err
		}
		h.boot, h.plans = &boot, map[machine.Hardware]machine.Plan{}
	}
	hardware.Boot, hardware.AllowEmulation, hardware.AllowUnmeasured = *h.boot, h.AllowEmulation, h.AllowUnmeasured
	if h.plans[hardware] == nil {
		plan, err := backend.Plan(ctx, hardware)
		if err != nil {
			return nil, err
		}
		h.plans[hardware] = plan
	}
	return h.plans[hardware], nil
}

// Prepare plans machines with this hardware, or refuses them.
func (h *Hypervisor) Prepare(ctx context.Context, hardware machine.Hardware) error {
	_, err := h.plan(ctx, hardware)
	return err
}

// Seal makes a stopped machine for job, and measures it.
func (h *Hypervisor) Seal(ctx context.Context, hardware machine.Hardware, job Job) (Sealed, error) {
	plan, err := h.plan(ctx, hardware)
	if err != nil {
		return nil, err
	}
	return Seal(ctx, plan, hardware.Stream, job)
}

// Close frees the plans.
func (h *Hypervisor) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, plan := range h.plans {
		plan.Close()
	}
	if h.boot != nil {
		h.boot.Close()
	}
}
