package keeper

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"

	"example.com/cordon/internal/sandbox/proc"
)

// Supported is nil where a keeper can run.
var Supported error

// at gives use the address of a socket in dir, whose own path may be too long for one.
func at[T any](dir, name string, use func(network string, address *net.UnixAddr) (T, error)) (none T, err error) {
	folder, err := os.Open(dir)
	if err != nil {
		return none, err
	}
	defer folder.Close()
	return use("unix", &net.UnixAddr{Name: proc.Self.Path(fmt.Sprint("fd/", folder.Fd(), "/", name)), Net: "unix"})
}

func dial(dir, name string) (*net.UnixConn, error) {
	return at(dir, name, func(network string, address *net.UnixAddr) (*net.UnixConn, error) {
		return net.DialUnix(network, nil, address)
	})
}

func listen(dir, name string) (*net.UnixListener, error) {
	return at(dir, name, func(network string, address *net.UnixAddr) (*net.UnixListener, error) {
		_ = os.Remove(address.Name) // a killed keeper's
		l, err := net.ListenUnix(network, address)
		if err != nil {
			return nil, err
		}
		l.SetUnlinkOnClose(false) // by then the address means something else
		return l, os.Chmod(address.Name, 0o600)
	})
}

// isOwn reports whether this user is at the other end, whatever has become of the folder's permissions.
func isOwn(conn *net.UnixConn) bool {
	raw, err := conn.SyscallConn()
	if err != nil {
		return false
	}
	var peer *unix.Ucred
	problem := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	return errors.Join(problem, err) == nil && int(peer.Uid) == os.Geteuid()
}

// hasLeft reports whether the other end has closed, even with data unread.
func hasLeft(conn *net.UnixConn) bool {
	raw, err := conn.SyscallConn()
	state := []unix.PollFd{{}}
	return err != nil || raw.Control(func(fd uintptr) {
		state[0].Fd = int32(fd)
		_, _ = unix.Poll(state, 0) // or the next look tells
	}) != nil || state[0].Revents&unix.POLLHUP != 0
}

// startApart starts cmd out of reach of this terminal's signals, with none of its descriptors.
func startApart(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return proc.StartWithoutInherited(cmd)
}
