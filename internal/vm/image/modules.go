package image

import (
	"bytes"
	"debug/elf"
	"fmt"
	"io"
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

func newModuleSet(wanted []string) moduleSet { return moduleSet{wanted, map[string][]byte{}} }

// add keeps the file if it is such a module.
func (set moduleSet) add(file string, content io.Reader) error {
	name, ok := set.moduleName(file)
	if !ok {
		return nil
	}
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

// libraries lists the modules that those drivers are known to depend on.
func libraries() []string {
	return []string{
		"jbd2", "mbcache", "crc16", "crc32c_generic",
		"scsi_common", "scsi_mod", "scsi_transport_fc", "vsock",
		"virtio", "virtio_ring", "virtio_pci_legacy_dev", "virtio_pci_modern_dev", "vmw_vsock_virtio_transport_common",
	}
}

// moduleName returns the name of the module in file, if it is wanted or one
// that a wanted module is known to depend on.
func (set moduleSet) moduleName(file string) (string, bool) {
	name, _, ok := strings.Cut(path.Base(file), ".ko")
	name = strings.ReplaceAll(name, "-", "_")
	return name, ok && (slices.Contains(set.wanted, name) || slices.Contains(libraries(), name))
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
		if name == "ext4" && set.code["crc32c_generic"] != nil { // it asks for this one only when it mounts
			needs = append(needs, "crc32c_generic")
		}
		for _, need := range needs {
			if set.code[need] == nil {
				return fmt.Errorf("module %s needs the module %q, which Cordon does not load; use a kernel with %[1]s built in", name, need)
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
			if err := visit(name); err != nil {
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
