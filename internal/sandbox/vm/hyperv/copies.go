package hyperv

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/rogpeppe/go-internal/robustio"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/sandbox/vm/efi"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/sandbox/vm/vhdx"
	"example.com/cordon/internal/sandbox/vm/wire"
	"example.com/cordon/internal/seal"
)

// copies are the VHDX files of one machine, the boot disk first. Hyper-V cannot
// attach a disk read-only, so no two machines share one.
type copies []diskCopy

type diskCopy struct {
	seal.HyperVDisk
	raw  *os.File // what it was made from
	size int64    // of that
}

func (c *copies) make(ctx context.Context, dir string, hw machine.Hardware, disks []machine.Disk) error {
	boot, err := create(filepath.Join(dir, "boot"))
	if err != nil {
		return err
	}
	defer os.Remove(boot.Name())
	defer boot.Close()
	if err := efi.Write(boot, hw.Boot, hw.Stream); err != nil {
		return fmt.Errorf("making the boot disk: %w", err)
	}
	sum, err := digest.Read(io.NewSectionReader(boot, 0, 1<<62))
	if err != nil {
		return err
	}
	for _, disk := range append([]machine.Disk{{Name: "boot", File: machine.File{File: boot, Digest: sum}}}, disks...) {
		if err := c.add(ctx, dir, disk); err != nil {
			return fmt.Errorf("copying the disk %q: %w", disk.Name, err)
		}
	}
	return nil
}

func create(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
}

func (c *copies) add(ctx context.Context, dir string, disk machine.Disk) error {
	info, err := disk.Stat()
	if err != nil {
		return err
	}
	f, err := create(filepath.Join(dir, disk.Name+".vhdx"))
	if err != nil {
		return err
	}
	planned := seal.HyperVDisk{Name: disk.Name, Path: f.Name(), Digest: disk.Digest, Writable: disk.Writable}
	*c = append(*c, diskCopy{planned, disk.File.File, info.Size()})
	return errors.Join(vhdx.Write(ctx, f, disk.File.File), f.Close())
}

func (c copies) paths() (paths []string) {
	for _, disk := range c {
		paths = append(paths, disk.Path)
	}
	return paths
}

func (c copies) planned() (disks []seal.HyperVDisk) {
	for _, disk := range c {
		disks = append(disks, disk.HyperVDisk)
	}
	return disks
}

// measure reads each copy afresh by its path, as Hyper-V will.
func (c copies) measure(ctx context.Context) (map[string]digest.Digest, error) {
	found := map[string]digest.Digest{}
	for _, disk := range c {
		err := disk.read(ctx, func(content *vhdx.Disk) (err error) {
			if found[disk.Path] = ""; !disk.Writable {
				found[disk.Path], err = disk.hash(content)
			}
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("the disk %q: %w", disk.Name, err)
		}
	}
	return found, nil
}

// hash leaves out the zeros that a small disk is padded with.
func (d diskCopy) hash(content *vhdx.Disk) (digest.Digest, error) {
	padding := make([]byte, content.Size()-d.size)
	if _, err := content.ReadAt(padding, d.size); err != nil {
		return "", err
	}
	if bytes.Count(padding, []byte{0}) != len(padding) {
		return "", errors.New("it has data past its end")
	}
	return digest.Read(io.NewSectionReader(content, 0, d.size))
}

// readBack copies the output to its raw file, which is still blank. The other
// disks are not read again, whatever the guest did to them.
func (c copies) readBack(ctx context.Context) error {
	for _, disk := range c {
		if disk.Name != wire.OutDisk {
			continue
		}
		if err := disk.read(ctx, func(content *vhdx.Disk) error { return content.CopyTo(ctx, disk.raw) }); err != nil {
			return fmt.Errorf("reading the VM's output: %w", err)
		}
	}
	return nil
}

func (d diskCopy) read(ctx context.Context, use func(*vhdx.Disk) error) error {
	f, err := os.Open(d.Path)
	if err != nil {
		return err
	}
	defer f.Close()
	defer context.AfterFunc(ctx, func() { f.Close() })() // which ends a long read
	info, err := f.Stat()
	if err != nil {
		return err
	}
	content, err := vhdx.Open(f, info.Size())
	if err != nil {
		return err
	}
	if want := max(d.size, vhdx.MinSize); content.Size() != want {
		return fmt.Errorf("it has %d bytes, not %d", content.Size(), want)
	}
	return use(content)
}

// remove gives Hyper-V, or a virus scanner, a moment to let go of each file.
func (c copies) remove() (err error) {
	for _, disk := range c {
		err = errors.Join(err, robustio.RemoveAll(disk.Path))
	}
	return err
}
