package host

import (
	"context"
	"sync"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/sandbox/vm"
	"example.com/cordon/internal/sandbox/vm/image"
	"example.com/cordon/internal/sandbox/vm/machine"
)

// VMOptions are the caller's choices for virtual machines.
type VMOptions struct {
	Kernel string        // a kernel image or .deb, in place of the distribution's
	Pin    digest.Digest // that the hypervisor's binary must have
	Accel  machine.Accel
	// These accept, behind a gate, emulation and what Hyper-V cannot show.
	AllowEmulation, AllowUnmeasured bool
}

// A Platform is a system's way to run VMs.
type Platform interface {
	Backend(h *Host, opts VMOptions) (machine.Backend, error)
	Boot(ctx context.Context, images *image.Store, agent, kernel string) (machine.Boot, error)
	// Sweep removes the VMs of runs that were killed.
	Sweep(h *Host) error
}

// Hypervisor returns one that looks at the machine only when it is first used.
func (h *Host) Hypervisor(opts VMOptions) *vm.Hypervisor {
	return &vm.Hypervisor{
		AllowEmulation: opts.AllowEmulation, AllowUnmeasured: opts.AllowUnmeasured,
		Backend: sync.OnceValues(func() (machine.Backend, error) {
			if h.Platform == nil {
				return nil, machine.ErrNoBackend
			}
			return h.Platform.Backend(h, opts)
		}),
		OpenBoot: func(ctx context.Context) (machine.Boot, error) {
			agent, err := h.GuestProgram("cordon-guest")
			if err != nil {
				return machine.Boot{}, err
			}
			return h.Platform.Boot(ctx, h.Images(h.Events), agent, opts.Kernel)
		},
	}
}
