package app

import (
	"context"
	"fmt"
	"os"
	"runtime"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/vm/image"
	"example.com/cordon/internal/store"
)

// ExportKit writes to path what a host without apt needs to run VMs, and returns its digest.
func (a *App) ExportKit(ctx context.Context, path string) (d digest.Digest, err error) {
	err = store.Write(path, 0o644, func(f *os.File) (err error) {
		d, err = a.images().ExportKit(ctx, f, a.guestProgram)
		return err
	})
	return d, err
}

// ImportKit takes the kit at path in place of any other, if it has the digest want.
func (a *App) ImportKit(path, want string) error {
	d, err := digest.Parse(want)
	if err != nil {
		return fault.Invalid("the kit's digest: %w", err)
	}
	return a.images().ImportKit(path, d)
}

// guestProgram finds a program of Cordon's that runs in a VM: the one installed
// with this release, or else the kit's.
func (a *App) guestProgram(name string) (string, error) {
	path, missing := a.program(name)
	if missing == nil {
		return path, nil
	}
	if path, err := a.images().KitProgram(name); path != "" || err != nil {
		return path, err
	}
	if runtime.GOOS == "windows" {
		return "", fmt.Errorf("there is no %s beside cordon.exe, and no kit: %s", name, image.KitAdvice)
	}
	return "", missing
}
