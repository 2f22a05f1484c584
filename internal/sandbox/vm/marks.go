package vm

import (
	"math"
	"slices"

	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/sandbox/vm/wire"
)

// markDisks marks each disk by its first block, or if another input starts the
// same way, by all of it.
func markDisks(disks []machine.Disk) (_ []wire.Mark, err error) {
	heads := make([]wire.Mark, len(disks))
	for i, d := range disks {
		if heads[i], err = wire.MarkOf(d, wire.Block); err != nil {
			return nil, err
		}
	}
	marks := slices.Clone(heads)
	for i, d := range disks {
		for j, other := range disks {
			if !d.Writable && heads[i] == heads[j] && d.Digest != other.Digest {
				if marks[i], err = wire.MarkOf(d, math.MaxInt64); err != nil {
					return nil, err
				}
				break
			}
		}
	}
	return marks, nil
}
