// Package efi makes the disk from which UEFI firmware starts Cordon's guest.
package efi

import (
	"errors"
	"fmt"
	"os"
	"path"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/fat32"
	"github.com/diskfs/go-diskfs/partition/gpt"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/sandbox/vm/wire"
)

const (
	sector   = 512
	mebibyte = 1 << 20
	// margin is the room for a partition table, at each end of the disk.
	margin = mebibyte
	// minVolume has the 65,525 clusters without which firmware takes FAT32 for FAT16.
	minVolume = 34 * mebibyte
	// maxFiles keeps the volume to the sizes at which a cluster is one sector.
	maxFiles = 240 * mebibyte
)

// kernelOptions make a panic restart the machine, whose agent then turns it off.
// The check of the timer can fail on a busy host.
const kernelOptions = "quiet panic=-1 oops=panic no_timer_check cryptomgr.notests"

// An entry is a file of the EFI system partition.
type entry struct {
	path    string
	content []byte
}

// Write makes the empty file dst a raw GPT disk, of whole mebibytes, with one
// FAT32 EFI system partition. That holds boot.Loader, which must be systemd-boot,
// and the kernel and initramfs that it starts. Each is checked against its digest.
// stream tells the agent whether to listen for the host.
func Write(dst *os.File, boot machine.Boot, stream bool) error {
	entries := []entry{
		{"/loader/loader.conf", []byte("timeout 0\neditor no\nauto-entries no\nauto-firmware no\n")},
		{"/loader/entries/cordon.conf", loaderEntry(stream)},
	}
	var total int64
	for _, f := range []struct {
		what, path string
		machine.File
	}{
		{"boot loader", "/EFI/BOOT/BOOTX64.EFI", boot.Loader},
		{"kernel", "/vmlinuz", boot.Kernel},
		{"initramfs", "/initrd", boot.Initramfs},
	} {
		content, err := readVerified(f.File, maxFiles-total)
		if err != nil {
			return fmt.Errorf("the VM's %s: %w", f.what, err)
		}
		entries, total = append(entries, entry{f.path, content}), total+int64(len(content))
	}
	// The two allocation tables take a 64th of the volume.
	volume := max(minVolume, (total+total/32)/mebibyte*mebibyte+2*mebibyte)
	if err := errors.Join(partition(dst, volume), format(dst, volume, entries)); err != nil {
		return fmt.Errorf("writing the boot disk: %w", err)
	}
	return nil
}

func loaderEntry(stream bool) []byte {
	channel := wire.WithoutStream
	if stream {
		channel = wire.WithStream
	}
	return fmt.Appendf(nil, "linux /vmlinuz\ninitrd /initrd\noptions %s %s=%s\n", kernelOptions, wire.Firmware, channel)
}

// readVerified returns the very bytes that match f's digest.
func readVerified(f machine.File, room int64) ([]byte, error) {
	if f.File == nil {
		return nil, errors.New("there is none")
	}
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > room {
		return nil, fault.Invalid("a boot disk holds at most %d MiB: use a smaller kernel", maxFiles/mebibyte)
	}
	content := make([]byte, info.Size())
	if _, err := f.ReadAt(content, 0); err != nil {
		return nil, err
	}
	if digest.Of(content) != f.Digest {
		return nil, fault.Seal.Errorf("%s does not match its digest %s", f.Name(), f.Digest)
	}
	return content, nil
}

func partition(dst *os.File, volume int64) error {
	size := margin + volume + margin
	if err := dst.Truncate(size); err != nil {
		return err
	}
	table := gpt.Table{
		LogicalSectorSize: sector, PhysicalSectorSize: sector, ProtectiveMBR: true,
		Partitions: []*gpt.Partition{{Index: 1, Type: gpt.EFISystemPartition, Start: margin / sector, Size: uint64(volume)}},
	}
	return table.Write(dst, size)
}

func format(dst *os.File, volume int64, entries []entry) error {
	fs, err := fat32.Create(file.New(dst, false), volume, margin, sector, "CORDON", true)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if err := fs.Mkdir(path.Dir(e.path)); err != nil {
			return err
		}
		f, err := fs.OpenFile(e.path, os.O_CREATE|os.O_RDWR)
		if err != nil {
			return err
		}
		_, err = f.Write(e.content)
		if err := errors.Join(err, f.Close()); err != nil {
			return err
		}
	}
	return nil
}
