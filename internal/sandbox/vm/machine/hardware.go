package machine

import (
	"errors"
	"fmt"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/sandbox/vm/wire"
	"example.com/cordon/internal/text"
)

const (
	minMemory = 128 << 20
	maxMemory = 1 << 40
	maxCPUs   = 64
)

// MaxDataDisks is what QEMU's microvm has room for: of its 23 working sockets,
// five disks take the rest, and the stream one of these.
const MaxDataDisks = 18

// Check refuses hardware that no backend may plan.
func (hw Hardware) Check() error {
	if err := hw.Tier.Allows(policy.Wants{Stream: hw.Stream, Screened: hw.Screened}); err != nil {
		return fault.Refused("%w", err)
	}
	switch {
	case hw.Memory < minMemory || hw.Memory > maxMemory:
		return fault.Invalid("a VM needs from %s to %s of memory, not %s", text.Size(minMemory), text.Size(maxMemory), text.Size(hw.Memory))
	case hw.CPUs < 1 || hw.CPUs > maxCPUs:
		return fault.Invalid("a VM needs from 1 to %d CPUs, not %d", maxCPUs, hw.CPUs)
	case hw.DataDisks < 0 || hw.DataDisks > MaxDataDisks:
		return fault.Invalid("a VM takes up to %d data disks, not %d: merge some", MaxDataDisks, hw.DataDisks)
	case hw.Boot.Kernel.File == nil || hw.Boot.Initramfs.File == nil:
		return errors.New("a VM needs a kernel and an initramfs")
	}
	return nil
}

// Slots returns the disks that a machine must be given, without their files.
func (hw Hardware) Slots() []Disk {
	disks := []Disk{{Name: wire.JobDisk}, {Name: wire.RootDisk}, {Name: wire.InDisk}, {Name: wire.ScratchDisk, Writable: true}, {Name: wire.OutDisk, Writable: true}}
	for i := range hw.DataDisks {
		disks = append(disks, Disk{Name: fmt.Sprint(wire.DataDisk, i)})
	}
	return disks
}

// CheckDisks refuses disks that do not fill the slots.
func (hw Hardware) CheckDisks(disks []Disk) error {
	slots := hw.Slots()
	if len(disks) != len(slots) {
		return fmt.Errorf("the VM was planned with %d disks, not %d", len(slots), len(disks))
	}
	for i, slot := range slots {
		if d := disks[i]; d.Name != slot.Name || d.Writable != slot.Writable || d.File.File == nil {
			return fault.Seal.Errorf("%w", fault.Refused("disk %d must be an open file named %q (writable: %t), but is %q (writable: %t)",
				i, slot.Name, slot.Writable, d.Name, d.Writable))
		}
	}
	return nil
}
