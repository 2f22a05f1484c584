//go:build linux && amd64

package host

import (
	"context"

	"example.com/cordon/internal/sandbox/vm/image"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/sandbox/vm/qemu"
)

var local Platform = onQEMU{}

type onQEMU struct{}

func (onQEMU) Backend(h *Host, opts VMOptions) (machine.Backend, error) {
	return qemu.New(qemu.Config{Cache: h.Cache, Pin: opts.Pin, Accel: opts.Accel, Notice: h.Events.Routine}), nil
}

func (onQEMU) Boot(ctx context.Context, images *image.Store, agent, kernel string) (machine.Boot, error) {
	return images.Boot(ctx, agent, kernel)
}

func (onQEMU) Sweep(*Host) error { return nil } // its VMs die with their runs
