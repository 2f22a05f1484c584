//go:build !linux || !amd64

package qemu

import (
	"context"
	"fmt"
	"runtime"

	"example.com/cordon/internal/vm/machine"
)

// A Backend is QEMU on this host.
type Backend struct{ config Config }

const platform = runtime.GOOS + "/" + runtime.GOARCH

// Plan refuses: the backend needs Linux on amd64.
func (*Backend) Plan(context.Context, machine.Hardware) (machine.Plan, error) {
	return nil, fmt.Errorf("there is no VM backend for %s: run VM tasks on linux/amd64", platform)
}

// Doctor says that there is no backend.
func (*Backend) Doctor(context.Context, *machine.Boot) []machine.Check {
	return []machine.Check{{Name: "VM backend", Detail: "there is none for " + platform, Fix: "run VM tasks on linux/amd64"}}
}
