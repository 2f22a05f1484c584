package agent

import (
	"errors"
	"io"
	"os"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"example.com/cordon/internal/sandbox/vm/wire"
)

// stdio is where a command's streams lead. A nil in is an empty one.
type stdio struct {
	in       io.Reader
	out, err io.Writer
}

// ends join a command to its stdio.
type ends struct {
	theirs  [3]uintptr
	started func() // begins to relay
	drain   func() // once no process is left, waits until their output is passed on
}

func (c *command) openPipes(closed <-chan wire.Kind, files stdio) (*ends, error) {
	var drained sync.WaitGroup
	e := &ends{drain: drained.Wait}
	var ours [3]*os.File
	for i := range ours {
		var err error
		if e.theirs[i], ours[i], err = c.pipe(i == 0); err != nil {
			return nil, err
		}
	}
	if files.in == nil {
		ours[0].Close()
	}
	e.started = func() {
		for _, fd := range e.theirs {
			unix.Close(int(fd))
		}
		if files.in != nil {
			go relay(ours[0], files.in, ours[0])
		}
		drained.Go(func() { relay(files.out, ours[1], ours[1]) })
		drained.Go(func() { relay(files.err, ours[2], ours[2]) })
		go func() {
			for kind := range closed { // the command's next write there is a broken pipe
				map[wire.Kind]*os.File{wire.Stdout: ours[1], wire.Stderr: ours[2]}[kind].Close()
			}
		}()
	}
	return e, nil
}

// openTerminal makes a terminal that belongs to the command's user.
func (c *command) openTerminal(size wire.Size, resized <-chan wire.Size, files stdio) (*ends, error) {
	const flags = unix.O_RDWR | unix.O_NOCTTY | unix.O_CLOEXEC
	fd, err := unix.Open("/dev/ptmx", flags|unix.O_NONBLOCK, 0)
	if err == nil {
		err = unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0)
	}
	if err != nil {
		return nil, wrap("open", "a terminal", err)
	}
	peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.TIOCGPTPEER, flags)
	if errno != 0 {
		return nil, wrap("open", "a terminal", errno)
	}
	resize := func(size wire.Size) error {
		return unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Col: size.Columns, Row: size.Rows})
	}
	modes, err := unix.IoctlGetTermios(int(peer), unix.TCGETS)
	if err == nil {
		modes.Iflag |= unix.IUTF8
		err = errors.Join(unix.IoctlSetTermios(int(peer), unix.TCSETS, modes), unix.Fchown(int(peer), int(c.uid), -1), resize(size),
			os.Symlink("pts/0", "/dev/console")) // it is the first
	}
	if err != nil {
		return nil, wrap("set up", "a terminal", err)
	}

	// ours is never closed, as that would hang up on the command.
	ours := os.NewFile(uintptr(fd), "terminal")
	var drained sync.WaitGroup
	started := func() {
		if files.in != nil {
			go pass(ours, io.MultiReader(files.in, strings.NewReader("\x04"))) // the end of input is Ctrl-D
		}
		drained.Go(func() { pass(files.out, ours) })
		go func() {
			for size := range resized {
				_ = resize(size) // the old size stays
			}
		}()
	}
	// Holding the command's end until now lets it close the terminal and open it again.
	drain := func() {
		unix.Close(int(peer))
		drained.Wait()
	}
	return &ends{[3]uintptr{peer, peer, peer}, started, drain}, nil
}

// pipe returns the command's end of a new pipe, which blocks, and the agent's.
func (c *command) pipe(commandReads bool) (uintptr, *os.File, error) {
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC); err != nil {
		return 0, nil, wrap("make", "a pipe", err)
	}
	ours, theirs := fds[0], fds[1]
	if commandReads {
		ours, theirs = theirs, ours
	}
	// Only a pipe's owner can open it again, as /dev/stdout.
	err := errors.Join(unix.Fchown(theirs, int(c.uid), int(c.gid)), unix.SetNonblock(ours, true))
	return uintptr(theirs), os.NewFile(uintptr(ours), "pipe"), err
}

// relay copies until either side ends, and then closes the pipe, so that the
// command finds out.
func relay(to io.Writer, from io.Reader, pipe io.Closer) {
	defer pipe.Close()
	pass(to, from)
}

func pass(to io.Writer, from io.Reader) {
	// The wrappers keep io.CopyBuffer to this buffer, which fits in a message.
	_, _ = io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, wire.MaxBody))
}
