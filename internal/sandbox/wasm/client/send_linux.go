package client

import (
	"cmp"
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// sendFile moves the first size bytes of file into pipe, without copying them here.
func sendFile(pipe, file *os.File, size int64) (sent int64, err error) {
	raw, err := pipe.SyscallConn()
	if err != nil {
		return 0, err
	}
	source := int(file.Fd())
	waitErr := raw.Write(func(fd uintptr) (done bool) {
		for sent < size && err == nil {
			offset := sent
			switch n, e := unix.Sendfile(int(fd), source, &offset, int(size-sent)); {
			case errors.Is(e, unix.EAGAIN):
				return false
			case errors.Is(e, unix.EINTR):
			case e != nil || n == 0:
				err = cmp.Or(e, io.ErrUnexpectedEOF)
			default:
				sent += int64(n)
			}
		}
		return true
	})
	return sent, errors.Join(err, waitErr)
}

// resize asks for a pipe of this capacity.
func resize(pipe *os.File, capacity int) {
	if raw, err := pipe.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, capacity) }) // only a hint
	}
}
