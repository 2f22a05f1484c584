//go:build unix

package turns

import (
	"cmp"
	"errors"
	"io"
	"net"
	"syscall"
)

// A socket is read and written without waiting.
type socket struct {
	*net.TCPConn
	raw syscall.RawConn
}

func socketOf(c net.Conn) (socket, error) {
	tcp, ok := c.(*net.TCPConn)
	if !ok {
		return socket{}, errors.New("only a TCP connection can keep to a timetable")
	}
	raw, err := tcp.SyscallConn()
	return socket{tcp, raw}, err
}

func (s socket) read(p []byte) (int, error) {
	n, err := s.try(syscall.Read, p)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return max(n, 0), err
}

func (s socket) write(p []byte) (int, error) {
	n, err := s.try(syscall.Write, p)
	return max(n, 0), err
}

// try returns -1 and no error if the call would have had to wait.
func (s socket) try(call func(int, []byte) (int, error), p []byte) (n int, err error) {
	closed := s.raw.Control(func(fd uintptr) { n, err = call(int(fd), p) })
	if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EINTR) {
		return -1, nil
	}
	return n, cmp.Or(closed, err)
}
