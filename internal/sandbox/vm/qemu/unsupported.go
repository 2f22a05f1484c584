//go:build !linux || !amd64

package qemu

import (
	"context"

	"example.com/cordon/internal/sandbox/vm/machine"
)

// A Backend is QEMU on this host.
type Backend struct{ config Config }

// Supported is whether the backend works on this platform.
const Supported = false

// Plan refuses: the backend needs Linux on amd64.
func (*Backend) Plan(context.Context, machine.Hardware) (machine.Plan, error) {
	return nil, machine.ErrNoBackend
}

// Doctor says that there is no backend.
func (*Backend) Doctor(context.Context, *machine.Boot) []machine.Check {
	return []machine.Check{{Name: "VM backend", Detail: machine.ErrNoBackend.Error()}}
}
