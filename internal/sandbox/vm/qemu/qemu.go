//go:build linux && amd64

// Package qemu runs machines in QEMU's microvm, inside a bubblewrap jail.
package qemu

import (
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/store"
)

// Config says which QEMU to use.
type Config struct {
	// Cache keeps templates, and the verdict on KVM. Without one, every boot is cold.
	Cache *store.Cache
	// Binary is QEMU's executable. The default is qemu-system-x86_64 on the PATH.
	Binary string
	// Pin, if set, is the digest that the executable must have.
	Pin digest.Digest
	// Accel is the caller's choice of accelerator.
	Accel machine.Accel
	// Notice, if set, gets one-line messages for the user.
	Notice func(format string, args ...any)
}

var _ machine.Backend = (*Backend)(nil)

// New returns a backend. It looks at the host only when first used.
func New(config Config) *Backend {
	if config.Notice == nil {
		config.Notice = func(string, ...any) {}
	}
	return &Backend{config: config}
}
