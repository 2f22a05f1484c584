package disk

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// Reserve has f take size bytes of the host's disk.
func Reserve(f *os.File, size int64) error { return unix.Fallocate(int(f.Fd()), 0, 0, size) }

// Lock takes a lasting disk, until every copy of the descriptor f is closed. It waits a
// little, since the machine of a keeper that was killed takes a moment to follow it.
func Lock(f *os.File) error {
	for until := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if !errors.Is(err, unix.EWOULDBLOCK) {
			return err
		}
		if time.Now().After(until) {
			return errors.New("another VM still has the sandbox's disk")
		}
	}
}
