package disk

import (
	"os"

	"golang.org/x/sys/unix"
)

// Reserve has f take size bytes of the host's disk.
func Reserve(f *os.File, size int64) error { return unix.Fallocate(int(f.Fd()), 0, 0, size) }
