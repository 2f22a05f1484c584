package guest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"example.com/cordon/internal/vm/wire"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// stdio is where a command's streams lead. A nil in is an empty one.
type stdio struct {
	in       io.Reader
	out, err io.Writer
}

// A command is ready to run in the current folder.
type command struct {
	account
	args, env []string
	path      string
}

// prepare finds the job's user, gives them /out, and enters the working folder.
func prepare(job *wire.Job) (*command, error) {
	// An image need have neither file.
	passwd, _ := os.ReadFile("/etc/passwd")
	group, _ := os.ReadFile("/etc/group")
	who, err := findAccount(job.User, string(passwd), string(group))
	if err != nil {
		return nil, err
	}
	c := &command{account: who, args: job.Command}
	seen := map[string]bool{}
	for _, pair := range slices.Backward(append([]string{"PATH=" + defaultPath, "HOME=" + who.home}, job.Env...)) {
		if name, value, _ := strings.Cut(pair, "="); !seen[name] {
			seen[name] = true
			c.env = append(c.env, pair)
			if name == "PATH" {
				c.path = value
			}
		}
	}
	slices.Reverse(c.env)

	dir := path.Join("/", job.Dir)
	if err = os.Chdir(dir); errors.Is(err, os.ErrNotExist) {
		if err = os.MkdirAll(dir, 0o755); err == nil {
			err = errors.Join(os.Chown(dir, int(c.uid), int(c.gid)), os.Chdir(dir))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the working folder: %w", err)
	}
	return c, os.Chown("/out", int(c.uid), int(c.gid))
}

// run returns the command's exit status, once every process has ended and all
// that they wrote is passed on.
func (c *command) run(files stdio, stop <-chan struct{}, grace time.Duration) (uint8, error) {
	var theirs [3]uintptr
	var ours [3]*os.File
	for i := range theirs {
		var err error
		if theirs[i], ours[i], err = c.pipe(i == 0); err != nil {
			return 0, err
		}
	}
	if files.in == nil {
		ours[0].Close()
	}
	pid, err := c.start(theirs[:])
	for _, fd := range theirs {
		unix.Close(int(fd))
	}
	if err != nil {
		exit := uint8(126)
		if errors.Is(err, unix.ENOENT) || errors.Is(err, errNotFound) {
			exit = 127
		}
		_, err = fmt.Fprintf(files.err, "cordon: cannot run %.200q: %v\n", c.args[0], err)
		return exit, err
	}

	if files.in != nil {
		go relay(ours[0], files.in, ours[0])
	}
	var drained sync.WaitGroup
	drained.Go(func() { relay(files.out, ours[1], ours[1]) })
	drained.Go(func() { relay(files.err, ours[2], ours[2]) })
	go func() {
		<-stop
		signalAll(unix.SIGTERM)
		time.Sleep(grace)
		signalAll(unix.SIGKILL)
	}()
	exit := reap(pid)
	drained.Wait()
	return exit, nil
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
	// The wrappers keep io.CopyBuffer to this buffer, which fits in a message.
	_, _ = io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, wire.MaxBody))
}

var errNotFound = errors.New("it is not on the image's PATH")

// start starts the command as a shell would, in a session of its own.
func (c *command) start(fds []uintptr) (int, error) {
	program, err := c.lookPath()
	if err != nil {
		return 0, err
	}
	attr := &syscall.ProcAttr{Env: c.env, Files: fds, Sys: &syscall.SysProcAttr{
		Setsid:     true,
		Credential: &syscall.Credential{Uid: c.uid, Gid: c.gid, Groups: c.groups},
	}}
	pid, err := syscall.ForkExec(program, c.args, attr)
	if errors.Is(err, unix.ENOENT) && unix.Access(program, unix.F_OK) == nil {
		err = fmt.Errorf("the image lacks its interpreter or loader: %w", err)
	}
	return pid, err
}

// lookPath returns the first executable of the command's name on its PATH, or
// failing that a file of that name, so that the error says what is wrong with it.
func (c *command) lookPath() (string, error) {
	name := c.args[0]
	if strings.Contains(name, "/") {
		return name, nil
	}
	program, err := "", errNotFound
	for dir := range strings.SplitSeq(c.path, ":") {
		candidate := path.Join(dir, name)
		if info, statErr := os.Stat(candidate); statErr == nil && !info.IsDir() {
			if program, err = candidate, nil; info.Mode()&0o111 != 0 {
				break
			}
		}
	}
	return program, err
}

// signalAll signals every process but the agent. There may be none.
func signalAll(signal unix.Signal) { _ = unix.Kill(-1, signal) }

// reap waits for every process, orphans too, and kills the rest once pid has ended.
func reap(pid int) (exit uint8) {
	for {
		var status unix.WaitStatus
		ended, err := unix.Wait4(-1, &status, unix.WALL, nil)
		if errors.Is(err, unix.ECHILD) {
			return exit
		}
		if ended != pid {
			continue
		}
		if exit = uint8(status.ExitStatus()); status.Signaled() {
			exit = 128 + uint8(status.Signal())
		}
		signalAll(unix.SIGKILL)
	}
}
