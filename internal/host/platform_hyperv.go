//go:build (windows && amd64) || full

package host

import (
	"context"
	"path/filepath"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/vm/hyperv"
	"example.com/cordon/internal/sandbox/vm/image"
	"example.com/cordon/internal/sandbox/vm/machine"
)

// HyperV is the Platform of Windows. On other systems only its tests are built with it.
type HyperV struct{ *hyperv.Host }

func (p HyperV) open(h *Host) *hyperv.Backend {
	return hyperv.New(hyperv.Config{Host: p.Host, Records: filepath.Join(h.Home, "hyperv"), Notice: h.Events.Notice})
}

// Backend refuses the options that only QEMU has.
func (p HyperV) Backend(h *Host, opts VMOptions) (machine.Backend, error) {
	switch {
	case opts.Accel == machine.KVM || opts.Accel == machine.TCG:
		return nil, fault.Refused("VMs here run in Hyper-V, not under %s: drop --accel and $CORDON_ACCEL", opts.Accel)
	case opts.Pin != "":
		return nil, fault.Refused("VMs here run in Hyper-V, which cannot be pinned: drop --qemu-pin and $CORDON_QEMU_PIN")
	}
	return p.open(h), nil
}

// Boot includes a loader, since Hyper-V starts a guest through firmware.
func (HyperV) Boot(ctx context.Context, images *image.Store, agent, kernel string) (machine.Boot, error) {
	return images.FirmwareBoot(ctx, agent, kernel)
}

// Sweep removes the VMs that outlived their runs.
func (p HyperV) Sweep(h *Host) error {
	_, err := p.open(h).Sweep()
	return err
}
