package image

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// A module is a kernel module, decompressed.
type module struct {
	Name string
	Code []byte
}

// A moduleSet holds those of a kernel's modules that a guest might need.
type moduleSet struct {
	wanted []string          // one that a kernel does not have as a module is taken to be built in
	code   map[string][]byte // by name
}

// fuseModule is for the command, not the agent, so a kernel will do without it.
const fuseModule = "fuse"

func newModuleSet(drivers []string) moduleSet {
	return moduleSet{slices.Concat(drivers, []string{fuseModule}), map[string][]byte{}}
}

// add keeps a file of a package if it is a wanted module, or one of the libraries.
func (set moduleSet) add(file string, content io.Reader) error {
	if name := moduleName(file); slices.Contains(set.wanted, name) || slices.Contains(libraries(), name) {
		return set.keep(name, content)
	}
	return nil
}

// addInstalled keeps the wanted modules that root has for a release, and all that they depend on.
func (set moduleSet) addInstalled(root fs.FS, release string) error {
	files := map[string]string{}
	err := fs.WalkDir(root, path.Join("lib/modules", release, "kernel"), func(file string, _ fs.DirEntry, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		files[moduleName(file)] = file
		return err
	})
	if err != nil {
		return err
	}
	for queue := append([]string{checksumModule}, set.wanted...); len(queue) > 0; queue = queue[1:] {
		name := queue[0]
		if files[name] == "" || set.code[name] != nil {
			continue
		}
		var needs []string
		packed, err := fs.ReadFile(root, files[name])
		if err == nil {
			err = set.keep(name, bytes.NewReader(packed))
		}
		if err == nil {
			needs, err = dependencies(set.code[name])
		}
		if err != nil {
			return fmt.Errorf("module %s: %w", name, err)
		}
		queue = append(queue, needs...)
	}
	return nil
}

func (set moduleSet) keep(name string, content io.Reader) error {
	r, err := decompress(content)
	if err != nil {
		return err
	}
	defer r.Close()
	set.code[name], err = io.ReadAll(io.LimitReader(r, 64<<20))
	return err
}

// microvmDrivers lists what the agent uses on QEMU's microvm.
func microvmDrivers() []string {
	return []string{"virtio_ring", "virtio", "virtio_mmio", "virtio_blk", "virtio_console", "overlay", "ext4"}
}

// firmwareDrivers lists what the agent uses on Hyper-V. The virtio drivers let
// the same boot disk be tested under QEMU. They come last, since the first
// driver for vsock shuts out any other.
func firmwareDrivers() []string {
	return []string{"overlay", "ext4", "sd_mod", "hv_vmbus", "hv_storvsc", "hv_sock", "virtio_pci", "virtio_scsi", "vmw_vsock_virtio_transport"}
}

// checksumModule is one that ext4 asks for only when it mounts.
const checksumModule = "crc32c_generic"

// libraries lists the modules that those drivers are known to depend on. A
// package is read in one pass, so what to keep must be known beforehand.
func libraries() []string {
	return []string{
		"jbd2", "mbcache", "crc16", checksumModule,
		"scsi_common", "scsi_mod", "scsi_transport_fc", "vsock",
		"virtio", "virtio_ring", "virtio_pci_legacy_dev", "virtio_pci_modern_dev", "vmw_vsock_virtio_transport_common",
	}
}

// moduleName returns the name of the module in file, or "" if it is none.
func moduleName(file string) string {
	name, suffix, _ := strings.Cut(path.Base(file), ".")
	if !slices.Contains([]string{"ko", "ko.gz", "ko.xz", "ko.zst"}, suffix) {
		return ""
	}
	return strings.ReplaceAll(name, "-", "_")
}

// inOrder returns the wanted modules, each after those that it depends on.
func (set moduleSet) inOrder() ([]module, error) {
	var order []module
	seen := map[string]bool{}
	var visit func(name string) error
	visit = func(name string) error {
		if seen[name] {
			return nil
		}
		seen[name] = true
		needs, err := dependencies(set.code[name])
		if err != nil {
			return fmt.Errorf("module %s: %w", name, err)
		}
		if name == "ext4" && set.code[checksumModule] != nil {
			needs = append(needs, checksumModule)
		}
		for _, need := range needs {
			if set.code[need] == nil {
				return fmt.Errorf("module %s needs the module %q, which Cordon did not find; use a kernel with %[1]s built in", name, need)
			}
			if err := visit(need); err != nil {
				return err
			}
		}
		order = append(order, module{name, set.code[name]})
		return nil
	}
	for _, name := range set.wanted {
		if set.code[name] != nil {
			if err := visit(name); err != nil && name != fuseModule {
				return nil, err
			}
		}
	}
	return order, nil
}

func dependencies(code []byte) ([]string, error) {
	file, err := elf.NewFile(bytes.NewReader(code))
	if err != nil {
		return nil, err
	}
	section := file.Section(".modinfo")
	if section == nil {
		return nil, nil
	}
	info, err := section.Data()
	for field := range strings.SplitSeq(string(info), "\x00") {
		if list, ok := strings.CutPrefix(field, "depends="); ok && list != "" {
			return strings.Split(strings.ReplaceAll(list, "-", "_"), ","), err
		}
	}
	return nil, err
}
