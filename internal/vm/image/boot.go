package image

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"

	"github.com/fxamacker/cbor/v2"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/vm/machine"
)

// A kit is what Cordon keeps of a kernel package.
type kit struct {
	Image   []byte // as shipped, which firmware can start too
	Modules []module
}

// errNewKit means that a kit was fetched again, and is not the one fetched before.
var errNewKit = errors.New("the kernel package changed while it was in use; try again")

// Boot returns the kernel, and an initramfs with the agent at agentPath as its
// init. The kernel is the distribution's, fetched on first use, unless
// kernelPath names a kernel image or a Debian package. The caller closes both files.
func (s *Store) Boot(ctx context.Context, agentPath, kernelPath string) (machine.Boot, error) {
	boot, err := s.boot(ctx, agentPath, kernelPath)
	if errors.Is(err, errNewKit) {
		return s.boot(ctx, agentPath, kernelPath)
	}
	return boot, err
}

func (s *Store) boot(ctx context.Context, agentPath, kernelPath string) (machine.Boot, error) {
	source, load, err := s.kit(ctx, kernelPath)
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
// machine never reads it, and the gate hashes the copy that a cold one boots.
func (s *Store) kernel(source digest.Digest, load func() (*kit, error)) (machine.File, error) {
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
	f, err := os.Open(filepath.Join(cache.Dir(), "kernel", slot.Hex()))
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

func (s *Store) initramfs(agentPath string, source digest.Digest, load func() (*kit, error)) (*store.Entry, error) {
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

// kit returns a digest that names the kit, and the function that loads it,
// which a warm start never calls.
func (s *Store) kit(ctx context.Context, kernelPath string) (digest.Digest, func() (*kit, error), error) {
	if kernelPath != "" {
		return givenKit(kernelPath)
	}
	cache, slot := s.config.Cache, key("distribution", arch)
	get := func() ([]byte, digest.Digest, error) {
		return cache.Bytes("kernel-kit", slot, func(w io.Writer) error {
			k, err := s.fetchKit(ctx)
			if err != nil {
				return err
			}
			return cbor.NewEncoder(w).Encode(k)
		})
	}
	// The pin ties the kernel and the initramfs to one kit, so that they always match.
	pin, _, err := cache.Bytes("kernel-pin", slot, func(w io.Writer) error {
		_, d, err := get()
		if err == nil {
			_, err = io.WriteString(w, string(d))
		}
		return err
	})
	return digest.Digest(pin), func() (*kit, error) {
		data, d, err := get()
		if err != nil {
			return nil, err
		}
		if d != digest.Digest(pin) {
			return nil, errors.Join(errNewKit, cache.Remove("kernel-pin", slot))
		}
		k := new(kit)
		return k, cbor.Unmarshal(data, k)
	}, err
}

func (s *Store) fetchKit(ctx context.Context) (*kit, error) {
	k, modules := new(kit), moduleSet{}
	var name string
	read := func(deb *os.File) error {
		s.config.Notice("unpacking %s", filepath.Base(deb.Name()))
		return walkFetchedDeb(ctx, deb, k.gather(modules))
	}
	err := s.fetch(ctx, "the kernel", func(ctx context.Context, a apt) (_ string, err error) {
		name, err = kernelPackage(ctx, a)
		return name, err
	}, read)
	if err == nil && len(modules) == 0 { // Ubuntu packs them apart
		err = s.fetch(ctx, "the kernel's modules", named(strings.Replace(name, "linux-image-", "linux-modules-", 1)), read)
	}
	if err != nil {
		return nil, err
	}
	return k, k.finish(modules)
}

func named(name string) func(context.Context, apt) (string, error) {
	return func(context.Context, apt) (string, error) { return name, nil }
}

// gather returns a visitor that keeps a package's kernel and modules.
func (k *kit) gather(modules moduleSet) func(string, io.Reader) error {
	return func(name string, content io.Reader) (err error) {
		if !strings.HasPrefix(path.Base(name), "vmlinuz") {
			return modules.add(name, content)
		}
		k.Image, err = io.ReadAll(io.LimitReader(content, maxKernel))
		return err
	}
}

func (k *kit) finish(modules moduleSet) (err error) {
	isARM := len(k.Image) > 0x40 && string(k.Image[0x38:0x3c]) == "ARM\x64"
	if !isBzImage(k.Image) && !isARM && !bytes.HasPrefix(k.Image, []byte(elfMagic)) {
		return errors.New("it holds no Linux kernel: want a vmlinuz, a vmlinux, or a linux-image .deb")
	}
	k.Modules, err = modules.inOrder()
	return err
}

// givenKit is kit for the user's own kernel. The modules of a bare image are
// those that the host has installed for its release, if any.
func givenKit(file string) (digest.Digest, func() (*kit, error), error) {
	if info, err := os.Stat(file); err == nil && (!info.Mode().IsRegular() || info.Size() > maxKernel) {
		return "", nil, fault.Invalid("--kernel %s: want a regular file of at most 512 MiB", file)
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return "", nil, fault.Invalid("--kernel: %w", err)
	}
	return digest.Of(data), func() (_ *kit, err error) {
		k, modules := new(kit), moduleSet{}
		if bytes.HasPrefix(data, []byte(debMagic)) {
			err = walkDeb(bytes.NewReader(data), k.gather(modules))
		} else if k.Image = data; fs.ValidPath(release(data)) {
			err = modules.addInstalled(os.DirFS(filepath.Join("/lib/modules", release(data))))
		}
		if err == nil {
			err = k.finish(modules)
		}
		if err != nil {
			return nil, fault.Invalid("--kernel %s: %w", file, err)
		}
		return k, nil
	}, nil
}

func (set moduleSet) addInstalled(dir fs.FS) error {
	return fs.WalkDir(dir, "kernel", func(name string, _ fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if _, ok := moduleName(name); err != nil || !ok {
			return err
		}
		f, err := dir.Open(name)
		if err != nil {
			return err
		}
		defer f.Close()
		return set.add(name, f)
	})
}
