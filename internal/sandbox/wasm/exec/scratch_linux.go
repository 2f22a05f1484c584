package exec

import "golang.org/x/sys/unix"

// scratch returns an empty buffer of this capacity, and the way to free it.
// Native code runs to tens of megabytes: on Go's heap it would take a fault for
// each small page, and stay until the next collection.
func scratch(size int) (buf []byte, free func(), err error) {
	mapped, err := unix.Mmap(-1, 0, max(size, 1), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, nil, err
	}
	_ = unix.Madvise(mapped, unix.MADV_HUGEPAGE) // only a hint
	return mapped[:0], func() { _ = unix.Munmap(mapped) }, nil
}
