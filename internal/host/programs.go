package host

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"

	"example.com/cordon/internal/author"
	"example.com/cordon/internal/sandbox/vm/image"
	"example.com/cordon/internal/sandbox/wasm/client"
	"example.com/cordon/internal/value"
)

// program finds one of Cordon's own programs.
func (h *Host) program(name string) (string, error) {
	dir := h.Bin
	if dir == "" {
		self, err := os.Executable()
		if err != nil {
			return "", err
		}
		dir = filepath.Dir(self)
	}
	path, err := filepath.Abs(filepath.Join(dir, name))
	if err != nil {
		return "", err
	}
	if _, err = os.Stat(path); err != nil && h.Bin == "" {
		path, err = exec.LookPath(name)
	}
	if err != nil {
		return "", fmt.Errorf("cannot find %s in %s or on PATH: install Cordon's programs side by side, with make install", name, dir)
	}
	return path, nil
}

// Keeper finds the program that keeps a sandbox: cordon, even if this one has been given another name.
func (h *Host) Keeper() (string, error) {
	if info, ok := debug.ReadBuildInfo(); ok && h.Bin == "" && info.Path == "example.com/cordon/cmd/cordon" {
		return os.Executable()
	}
	return h.program("cordon")
}

// Executor finds the program that runs WebAssembly.
func (h *Host) Executor() (client.Config, error) {
	name := "cordon-wasm"
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	path, err := h.program(name)
	return client.Config{Executor: path, Cache: h.Cache, MaxIdle: min(64, Descriptors()/20), Quick: h.throwaway, Progress: h.Events.Routine}, err
}

// GuestProgram finds a program of Cordon's that runs in a VM: the one installed
// with this release, or else the kit's.
func (h *Host) GuestProgram(name string) (string, error) {
	path, missing := h.program(name)
	if missing == nil {
		return path, nil
	}
	if path, err := h.Images(h.Events).KitProgram(name); path != "" || err != nil {
		return path, err
	}
	if runtime.GOOS == "windows" {
		return "", fmt.Errorf("there is no %s beside cordon.exe, and no kit: %s", name, image.KitAdvice)
	}
	return "", missing
}

// BuildTools returns what building the project in dir needs of this machine.
func (h *Host) BuildTools(dir string) author.Tools {
	executor, missing := h.Executor() // which a project of VM tasks does without
	return author.Tools{
		Notice: h.Events.Notice,
		Wasm: func(ctx context.Context, source []byte) ([]byte, error) {
			if missing != nil {
				return nil, missing
			}
			found, err := client.Describe(ctx, executor, source)
			return found.Binary, err
		},
		Export: func(ctx context.Context, binary []byte, name string) (string, value.Func, error) {
			return client.Export(ctx, executor, binary, name)
		},
		Image: func(ctx context.Context, what string) (_ string, err error) {
			if image.IsPath(what) && !filepath.IsAbs(what) {
				if what, err = filepath.Abs(filepath.Join(dir, strings.ReplaceAll(what, `\`, "/"))); err != nil {
					return "", err
				}
			}
			return h.Images(h.Events).Pin(ctx, what)
		},
	}
}
