package seal

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// inert are the types of object that a machine may have any number of: QEMU's
// bookkeeping, and sockets for devices, which are listed in their own right.
var inert = []string{"container", "memory-region", "irq", "virtio-mmio", "virtio-mmio-bus"}

// A quota is how many objects of one type a machine has.
type quota struct{ least, most int }

// quotas is the allowlist of every other object in QEMU.
func quotas(plan QEMUPlan) map[string]quota {
	exactly := func(n int) quota { return quota{n, n} }
	q := map[string]quota{
		"microvm-machine":    exactly(1),
		"memory-backend-ram": exactly(1),
		"virtio-blk-device":  exactly(len(plan.Disks)),
		"chardev-socket":     exactly(len(plan.chardevs())),
		// The board, which differs a little between versions.
		"System": {0, 1}, "ISA": {0, 1}, "isabus-bridge": {0, 1}, "fw_cfg_io": {0, 1},
		"mc146818rtc": {0, 1}, "kvmvapic": {0, 1}, "ioapic": {0, 2},
		// The power button and reset register, under its names before and from 8.2.
		// It has no backend: a guest can only use it to turn itself off.
		"acpi-ged-x86": {0, 1}, "acpi-ged": {0, 1},
		// The host's own monitor, which is an object from 11.1. No guest can address it.
		"monitor-qmp": {0, 1},
	}
	if plan.KVM {
		q["host-x86_64-cpu"], q["kvm-apic"] = exactly(plan.CPUs), exactly(plan.CPUs)
		q["kvm-accel"], q["kvm-ioapic"], q["kvmclock"] = quota{0, 1}, quota{0, 1}, quota{0, 1}
	} else {
		q["max-x86_64-cpu"], q["apic"] = exactly(plan.CPUs), exactly(plan.CPUs)
		q["tcg-accel"] = quota{0, 1}
	}
	if plan.Console {
		q["isa-debugcon"] = exactly(1)
	}
	if plan.Stream {
		q["virtio-serial-device"], q["virtio-serial-bus"], q["virtserialport"] = exactly(1), exactly(1), exactly(1)
	}
	return q
}

// objectLine is a line of "info qom-tree": an indent, "/name", and "(type)".
var objectLine = regexp.MustCompile(`^ */.* \(([^ ()]+)\)$`)

// devices checks every object in QEMU, whether or not it is attached to anything.
func (a *audit) devices(plan QEMUPlan, found QEMUEvidence) {
	tree, ok := reply[string](a, found, "info qom-tree /")
	if !ok {
		return
	}
	want, counts := quotas(plan), map[string]int{}
	for line := range strings.Lines(tree) {
		if m := objectLine.FindStringSubmatch(strings.TrimRight(line, "\r\n")); m == nil {
			a.require(false, "its list of devices is unreadable at %.100q", line)
		} else if !slices.Contains(inert, m[1]) {
			counts[m[1]]++
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		a.require(counts[kind] <= want[kind].most, "it has %s (%d of %.100q, planned %d)",
			describe(kind, "an unplanned device"), counts[kind], kind, want[kind].most)
	}
	for _, kind := range slices.Sorted(maps.Keys(want)) {
		a.require(counts[kind] >= want[kind].least, "it lacks a device (%d of %q, planned %d)", counts[kind], kind, want[kind].least)
	}
	a.claim(Measured, "devices", fmt.Sprintf("a microvm board, CPUs (%d) and disks (%d); no optical drive, share, "+
		"extra serial port, snapshot, passthrough device or guest-service channel", plan.CPUs, len(plan.Disks)))
}

// describe puts a refused device type or option in plain words. It decides nothing.
func describe(name, otherwise string) string {
	for _, kind := range []struct{ what, hints string }{
		{"a passthrough device", "vfio usb-host scsi-generic scsi-block"},
		{"a network backend", "-netdev"},
		{"a network adapter", "-net -nic e1000 rtl8139 ne2k"},
		{"a CD-ROM drive", "-cd"},
		{"a share", "9p -fs virtfs"},
		{"a serial port", "serial console debugcon"},
		{"a snapshot", "-snapshot -loadvm"},
		{"shared memory", "ivshmem memory-backend-"},
		{"a guest-service channel", "vsock chardev"},
		{"an extra disk", "-blk -hd -drive"},
	} {
		if slices.ContainsFunc(strings.Fields(kind.hints), func(hint string) bool { return strings.Contains(name, hint) }) {
			return kind.what
		}
	}
	return otherwise
}
