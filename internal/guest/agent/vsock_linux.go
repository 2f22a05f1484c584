package agent

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"example.com/cordon/internal/sandbox/vm/wire"
)

// acceptHost returns the first connection from the host. It hangs up on any
// other, and listens no longer once it has one.
func acceptHost() (*os.File, error) {
	listener, err := unix.Socket(unix.AF_VSOCK, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, wrap("open", "vsock", err)
	}
	defer unix.Close(listener)
	if err = unix.Bind(listener, &unix.SockaddrVM{CID: unix.VMADDR_CID_ANY, Port: wire.VsockPort}); err == nil {
		err = unix.Listen(listener, 1)
	}
	if err != nil {
		return nil, wrap("listen on", "vsock", err)
	}
	for {
		fd, address, err := unix.Accept4(listener, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
		if errors.Is(err, unix.EINTR) || errors.Is(err, unix.ECONNABORTED) {
			continue
		} else if err != nil {
			return nil, wrap("accept on", "vsock", err)
		}
		if from, ok := address.(*unix.SockaddrVM); ok && from.CID == unix.VMADDR_CID_HOST {
			return os.NewFile(uintptr(fd), "vsock"), nil
		}
		unix.Close(fd)
	}
}
