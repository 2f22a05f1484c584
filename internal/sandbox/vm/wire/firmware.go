package wire

import (
	"hash/crc32"
	"io"
)

// VsockPort is where the agent of a machine with firmware listens for the stream.
const VsockPort = 0x636f7264 // "cord"

// A machine with firmware has Firmware=WithStream or Firmware=WithoutStream on
// its kernel's command line, which Linux puts in the agent's environment.
const (
	Firmware      = "CORDON_FIRMWARE"
	WithStream    = "stream"
	WithoutStream = "sealed"
)

// A Mark tells a disk from the others of its job, where disks have no names.
// It catches a mix-up, and is no defence against forgery.
type Mark struct {
	Span int64  // how much of the disk, from its start
	Sum  uint32 // the CRC-32 of that
}

// MarkOf returns the mark of the first span bytes of disk.
func MarkOf(disk io.ReaderAt, span int64) (Mark, error) {
	sum := crc32.NewIEEE()
	n, err := io.Copy(sum, io.NewSectionReader(disk, 0, span))
	return Mark{n, sum.Sum32()}, err
}
