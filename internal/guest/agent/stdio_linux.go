package agent

import (
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"example.com/cordon/internal/sandbox/vm/wire"
)

// stdio is where a command's streams lead. A nil in is an empty one.
type stdio struct {
	in       io.Reader
	out, err io.Writer
	started  func(pid int) // may be nil
}

// ends join a command to its stdio.
type ends struct {
	theirs  [3]uintptr
	started func() // begins to relay
	drain   func() // once the command has ended, waits until its output is passed on
}

func (c *command) openPipes(closed <-chan wire.Kind, files stdio) (*ends, error) {
	var drained sync.WaitGroup
	var ours [3]*os.File
	e := &ends{drain: func() {
		c.hurry(ours[1], ours[2])
		drained.Wait()
		ours[0].Close()
	}}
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
		for i, to := range []io.Writer{files.out, files.err} {
			drained.Add(1)
			go func() {
				defer ours[i+1].Close() // so that the command finds out if nobody reads
				passOutput(to, ours[i+1], drained.Done)
			}()
		}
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
		err = errors.Join(unix.IoctlSetTermios(int(peer), unix.TCSETS, modes), unix.Fchown(int(peer), int(c.uid), -1), resize(size))
	}
	if err == nil && c.company == nil {
		err = os.Symlink("pts/0", "/dev/console") // it is the first
	}
	if err != nil {
		return nil, wrap("set up", "a terminal", err)
	}

	ours := os.NewFile(uintptr(fd), "terminal")
	var drained sync.WaitGroup
	started := func() {
		if files.in != nil {
			go func() { _ = pass(ours, io.MultiReader(files.in, strings.NewReader("\x04"))) }() // the end of input is Ctrl-D
		}
		drained.Add(1)
		go passOutput(files.out, ours, drained.Done)
		go func() {
			defer ours.Close() // which hangs up, now that the host has left
			for size := range resized {
				_ = resize(size) // the old size stays
			}
		}()
	}
	// Holding the command's end until now lets it close the terminal and open it again.
	drain := func() {
		unix.Close(int(peer))
		c.hurry(ours)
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
	_ = pass(to, from) // either end may have gone
}

var buffers = sync.Pool{New: func() any { return new([wire.MaxBody]byte) }}

func pass(to io.Writer, from io.Reader) error {
	buf := buffers.Get().(*[wire.MaxBody]byte)
	defer buffers.Put(buf)
	// The wrappers keep io.CopyBuffer to this buffer, which fits in a message.
	_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, buf[:])
	return err
}

// hurry stops waiting for output soon, since what the command left running in a sandbox may hold it open.
func (c *command) hurry(outputs ...*os.File) {
	for _, f := range outputs {
		if c.company != nil {
			_ = f.SetReadDeadline(time.Now().Add(200 * time.Millisecond)) // it may be closed already
		}
	}
}

// passOutput copies to the end of from, or until it is hurried and has nothing waiting. It
// then discards the rest, so that a server in the background does not die of a broken pipe.
func passOutput(to io.Writer, from *os.File, done func()) {
	const maxPipe = 1 << 20
	if !errors.Is(pass(to, from), os.ErrDeadlineExceeded) {
		done()
		return
	}
	_ = from.SetReadDeadline(time.Time{})
	if raw, err := from.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = pass(to, io.LimitReader(waiting(fd), maxPipe)) })
	}
	done()
	_, _ = io.Copy(io.Discard, struct{ io.Reader }{from})
}

// A waiting reads what a descriptor that does not block has now.
type waiting int

func (fd waiting) Read(p []byte) (int, error) {
	if n, _ := unix.Read(int(fd), p); n > 0 {
		return n, nil
	}
	return 0, io.EOF
}
