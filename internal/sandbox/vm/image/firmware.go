package image

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"sync"

	"github.com/fxamacker/cbor/v2"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/store"
)

// FirmwareBoot is [Store.Boot] for a machine with UEFI firmware and SCSI disks.
// The kernel is an EFI program, and there is a Loader. Both come from the kit,
// if one is imported. The caller closes all three files.
func (s *Store) FirmwareBoot(ctx context.Context, agentPath, kernelPath string) (boot machine.Boot, err error) {
	var source digest.Digest
	var load func() (*linux, error)
	if kernelPath != "" {
		if source, load, err = givenKernel(kernelPath, firmwareDrivers()); err != nil {
			return boot, err
		}
	} else {
		e, err := s.part(ctx, linuxPart)
		if err != nil {
			return boot, err
		}
		defer e.File.Close()
		source, load = e.Digest, func() (*linux, error) {
			k := new(linux)
			return k, cbor.NewDecoder(io.NewSectionReader(e.File, 0, e.Size)).Decode(k)
		}
	}
	source, load = key(source, firmwareDrivers()), sync.OnceValues(load)

	kernel, err := s.efiKernel(source, load)
	if err != nil {
		return boot, err
	}
	initramfs, err := s.initramfs(agentPath, source, load)
	if err != nil {
		kernel.File.Close()
		return boot, err
	}
	loader, err := s.part(ctx, loaderPart)
	if err != nil {
		kernel.File.Close()
		initramfs.File.Close()
		return boot, err
	}
	return machine.Boot{Kernel: fileOf(kernel), Initramfs: fileOf(initramfs), Loader: fileOf(loader)}, nil
}

func (s *Store) efiKernel(source digest.Digest, load func() (*linux, error)) (*store.Entry, error) {
	return s.config.Cache.Get("kernel", key(source), func(w io.Writer) error {
		k, err := load()
		if err != nil {
			return err
		}
		if !isBzImage(k.Image) || !bytes.HasPrefix(k.Image, []byte(efiMagic)) {
			return fault.Invalid("firmware cannot start this kernel: want a vmlinuz for amd64, built with CONFIG_EFI_STUB")
		}
		_, err = w.Write(k.Image)
		return err
	})
}

func (s *Store) fetchFirmwareKernel(ctx context.Context) (*store.Entry, error) {
	return s.config.Cache.Until(ctx).Get("kernel-kit", key("distribution", arch, firmwareDrivers(), fuseModule), func(w io.Writer) error {
		return s.fetchKernel(ctx, w, firmwareDrivers())
	})
}

func (s *Store) fetchLoader(ctx context.Context) (*store.Entry, error) {
	const program = "systemd-bootx64.efi"
	return s.config.Cache.Until(ctx).Get("loader", key("distribution", arch), func(w io.Writer) error {
		return s.fetch(ctx, "the boot loader", "systemd-boot-efi", func(deb *os.File) error {
			var code []byte
			err := walkDeb(deb, func(name string, content io.Reader) (err error) {
				if path.Base(name) == program {
					code, err = io.ReadAll(content)
				}
				return err
			})
			if err != nil || !bytes.HasPrefix(code, []byte(efiMagic)) {
				return errors.Join(fmt.Errorf("cannot find %s in the package systemd-boot-efi", program), err)
			}
			_, err = w.Write(code)
			return err
		})
	})
}
