package image

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/fxamacker/cbor/v2"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/text"
)

// A linux is what Cordon keeps of a kernel package.
type linux struct {
	Image   []byte // as shipped, which firmware can start too
	Modules []module
}

// errNewKernel means that a kernel was fetched again, and is not the one fetched before.
var errNewKernel = errors.New("the kernel package changed while it was in use; try again")

// Boot returns the kernel, and an initramfs with the agent at agentPath as its
// init. The kernel is the distribution's, fetched or copied on first use, unless
// kernelPath names a kernel image or a Debian package. The caller closes both files.
func (s *Store) Boot(ctx context.Context, agentPath, kernelPath string) (machine.Boot, error) {
	boot, err := s.boot(ctx, agentPath, kernelPath)
	if errors.Is(err, errNewKernel) {
		return s.boot(ctx, agentPath, kernelPath)
	}
	return boot, err
}

func (s *Store) boot(ctx context.Context, agentPath, kernelPath string) (machine.Boot, error) {
	source, load, err := s.linux(ctx, kernelPath)
	if err != nil {
		return machine.Boot{}, err
	}
	load = sync.OnceValues(load)
	kernel, err := s.kernel(source, load)
	if err != nil {
		return machine.Boot{}, err
	}
	initramfs, err := s.initramfs(agentPath, source, load)
	if err != nil {
		kernel.Close()
		return machine.Boot{}, err
	}
	return machine.Boot{Kernel: kernel, Initramfs: fileOf(initramfs)}, nil
}

// kernel hashes the cached kernel only when its size or time is new. A restored
// machine never reads it, and the seal hashes the copy that a cold one boots.
func (s *Store) kernel(source digest.Digest, load func() (*linux, error)) (machine.File, error) {
	cache, slot := s.config.Cache, key(source)
	var verified machine.File
	verify := func(note io.Writer) error {
		e, err := cache.Get("kernel", slot, func(w io.Writer) error {
			k, err := load()
			if err == nil {
				_, err = w.Write(unpackKernel(k.Image))
			}
			return err
		})
		if err == nil {
			verified = fileOf(e)
			_, err = io.WriteString(note, string(e.Digest))
		}
		return err
	}
	f, err := cache.Open("kernel", slot)
	if err != nil {
		err = verify(io.Discard)
		return verified, err
	}
	var noted []byte
	info, err := f.Stat()
	if err == nil {
		noted, _, err = cache.Bytes("kernel-digest", key(source, fmt.Sprint(info.Size(), info.ModTime().UnixNano())), verify)
	}
	switch {
	case err != nil:
		f.Close()
		verified.Close()
		return machine.File{}, err
	case verified.File != nil: // f may have been replaced
		f.Close()
		return verified, nil
	}
	return machine.File{File: f, Digest: digest.Digest(noted)}, nil
}

func fileOf(e *store.Entry) machine.File { return machine.File{File: e.File, Digest: e.Digest} }

func (s *Store) initramfs(agentPath string, source digest.Digest, load func() (*linux, error)) (*store.Entry, error) {
	agent, err := os.ReadFile(agentPath)
	if err != nil {
		return nil, fmt.Errorf("cannot read the guest agent: %w; install cordon-guest beside cordon", err)
	}
	return s.config.Cache.Get("initramfs", key(source, digest.Of(agent)), func(w io.Writer) error {
		k, err := load()
		if err != nil {
			return err
		}
		return writeInitramfs(w, agent, k.Modules)
	})
}

// linux returns a digest that names the microvm's kernel, and the function that loads it,
// which a warm start never calls.
func (s *Store) linux(ctx context.Context, kernelPath string) (digest.Digest, func() (*linux, error), error) {
	if kernelPath != "" {
		return givenKernel(kernelPath, microvmDrivers())
	}
	cache, slot := s.config.Cache.Until(ctx), key("distribution", arch, fuseModule)
	get := func() ([]byte, digest.Digest, error) {
		return cache.Bytes("kernel-kit", slot, func(w io.Writer) error {
			var fresh bytes.Buffer
			err := s.distributionKernel(ctx, &fresh)
			data := fresh.Bytes()
			if err != nil && ctx.Err() == nil {
				data, err = s.earlierKernel(err)
			}
			if err == nil {
				_, err = w.Write(data)
			}
			return err
		})
	}
	// The pin ties the kernel and the initramfs to one package, so that they always match.
	pin, _, err := cache.Bytes("kernel-pin", slot, func(w io.Writer) error {
		_, d, err := get()
		if err == nil {
			_, err = io.WriteString(w, string(d))
		}
		return err
	})
	return digest.Digest(pin), func() (*linux, error) {
		data, d, err := get()
		if err != nil {
			return nil, err
		}
		if d != digest.Digest(pin) {
			return nil, errors.Join(errNewKernel, cache.Remove("kernel-pin", slot))
		}
		k := new(linux)
		return k, cbor.Unmarshal(data, k)
	}, err
}

// distributionKernel writes the microvm's kernel, fetched or copied, as a linux in CBOR.
func (s *Store) distributionKernel(ctx context.Context, w io.Writer) error {
	if !fromHost() {
		return s.fetchKernel(ctx, w, microvmDrivers())
	}
	k, file, err := hostKernel(os.DirFS("/"))
	if err != nil {
		return err
	}
	s.config.Notice("copying the kernel, once: %s", text.Escape(file))
	return cbor.NewEncoder(w).Encode(k)
}

// earlierKernel returns the kernel that was cached without FUSE, for a host that
// cannot get another. If there is none, it returns the reason for wanting it.
func (s *Store) earlierKernel(reason error) ([]byte, error) {
	data, _, err := s.config.Cache.Bytes("kernel-kit", key("distribution", arch), func(io.Writer) error { return reason })
	if err != nil {
		return nil, reason
	}
	s.config.Notice("keeping the cached kernel, which has no FUSE (%v); to try again, run cordon prune --cache", reason)
	return data, nil
}

// fetchKernel writes the distribution's kernel and these drivers, as a linux in CBOR.
func (s *Store) fetchKernel(ctx context.Context, w io.Writer, drivers []string) error {
	k, modules := new(linux), newModuleSet(drivers)
	err := s.fetchAll(ctx, "the kernel", kernelPackages, func(debs []string) error {
		for _, deb := range debs {
			s.config.Notice("unpacking %s", filepath.Base(deb))
			if err := walkFetchedDeb(ctx, deb, k.gather(modules)); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil {
		err = k.finish(modules)
	}
	if err != nil {
		return err
	}
	return cbor.NewEncoder(w).Encode(k)
}

// gather returns a visitor that keeps a package's kernel and modules.
func (k *linux) gather(modules moduleSet) func(string, io.Reader) error {
	return func(name string, content io.Reader) (err error) {
		if !strings.HasPrefix(path.Base(name), "vmlinuz") {
			return modules.add(name, content)
		}
		k.Image, err = io.ReadAll(io.LimitReader(content, maxKernel))
		return err
	}
}

func (k *linux) finish(modules moduleSet) (err error) {
	isARM := len(k.Image) > 0x40 && string(k.Image[0x38:0x3c]) == "ARM\x64"
	if !isBzImage(k.Image) && !isARM && !bytes.HasPrefix(k.Image, []byte(elfMagic)) {
		return errors.New("it holds no Linux kernel: want a vmlinuz, a vmlinux, or a linux-image .deb")
	}
	k.Modules, err = modules.inOrder()
	return err
}

// givenKernel is [Store.linux] for the user's own kernel. The modules of a bare image are
// those that the host has installed for its release, if any.
func givenKernel(file string, drivers []string) (digest.Digest, func() (*linux, error), error) {
	if info, err := os.Stat(file); err == nil && (!info.Mode().IsRegular() || info.Size() > maxKernel) {
		return "", nil, fault.Invalid("the kernel %s: want a regular file of at most 512 MiB", file)
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return "", nil, fault.Invalid("cannot read the kernel: %w", err)
	}
	return digest.Of(data), func() (_ *linux, err error) {
		k, modules := new(linux), newModuleSet(drivers)
		if bytes.HasPrefix(data, []byte(debMagic)) {
			err = walkDeb(bytes.NewReader(data), k.gather(modules))
		} else if k.Image = data; release(data) != "" {
			err = modules.addInstalled(os.DirFS("/"), release(data))
		}
		if err == nil {
			err = k.finish(modules)
		}
		if err != nil {
			return nil, fault.Invalid("the kernel %s: %w", file, err)
		}
		return k, nil
	}, nil
}
