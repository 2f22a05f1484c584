package journal

import (
	"hash/fnv"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// marks show which runs are in progress. Each is a lock on one byte, far past the
// end of a file, so the kernel drops it however the process ends.
type marks struct {
	mu    sync.Mutex
	file  *os.File // while there are any
	count int
}

func byteOf(run string, kind int16) *unix.Flock_t {
	h := fnv.New64a()
	h.Write([]byte(run))
	return &unix.Flock_t{Type: kind, Start: int64(h.Sum64() >> 2), Len: 1}
}

// set marks a run, if it can. One without a mark only shows as having no outcome.
func (m *marks) set(path, run string) (unset func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.count == 0 {
		var err error
		if m.file, err = os.Open(path); err != nil {
			return func() {}
		}
	}
	m.count++
	_ = unix.FcntlFlock(m.file.Fd(), unix.F_OFD_SETLK, byteOf(run, unix.F_RDLCK))
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		_ = unix.FcntlFlock(m.file.Fd(), unix.F_OFD_SETLK, byteOf(run, unix.F_UNLCK))
		if m.count--; m.count == 0 {
			m.file.Close()
		}
	}
}

func marked(path, run string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	lock := byteOf(run, unix.F_WRLCK)
	return unix.FcntlFlock(file.Fd(), unix.F_OFD_GETLK, lock) == nil && lock.Type != unix.F_UNLCK
}
