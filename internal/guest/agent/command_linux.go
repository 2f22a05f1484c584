package agent

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"example.com/cordon/internal/sandbox/vm/wire"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// A command is ready to run.
type command struct {
	account
	args, env []string
	path, dir string
	company   *company    // nil if the command has the machine to itself
	spared    atomic.Bool // whether the other processes outlive the command, to end in their own time
}

// prepare finds the job's user and environment.
func prepare(job *wire.Job) (*command, error) {
	// An image need have neither file.
	passwd, _ := os.ReadFile("/etc/passwd")
	group, _ := os.ReadFile("/etc/group")
	who, err := findAccount(job.User, string(passwd), string(group))
	if err != nil {
		return nil, err
	}
	c := &command{account: who, args: job.Command, dir: path.Join("/", job.Dir)}
	seen := map[string]bool{}
	for _, pair := range slices.Backward(append([]string{"PATH=" + defaultPath, "HOSTNAME=" + hostname, "HOME=" + who.home}, job.Env...)) {
		if name, value, _ := strings.Cut(pair, "="); !seen[name] {
			seen[name] = true
			c.env = append(c.env, pair)
			if name == "PATH" {
				c.path = value
			}
		}
	}
	slices.Reverse(c.env)
	return c, nil
}

// makeFolder makes dir and the folders above it, for the command's user, if need be.
func (a account) makeFolder(dir string) error {
	if _, err := os.Stat(dir + "/"); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if err := cmp.Or(a.makeFolder(path.Dir(dir)), os.Mkdir(dir, 0o755)); err != nil {
		if _, problem := os.Stat(dir + "/"); problem == nil { // another call made it meanwhile
			return nil
		}
		return err
	}
	return os.Chown(dir, int(a.uid), int(a.gid))
}

// run returns the command's exit status, once all that it wrote is passed on.
// If it is alone, every process has then ended.
func (c *command) run(job *wire.Job, files stdio, orders orders) (uint8, error) {
	var ends *ends
	var err error
	newline := "\n"
	if job.Terminal {
		files.err, newline = files.out, "\r\n"
		ends, err = c.openTerminal(job.Size, orders.resized, files)
	} else {
		ends, err = c.openPipes(orders.closed, files)
	}
	if err != nil {
		return 0, err
	}
	pid, exited, err := c.company.admit(func() (int, error) { return c.start(ends.theirs[:], job.Terminal) })
	if err == nil && files.started != nil {
		files.started(pid)
	}
	ends.started()
	defer ends.drain()
	switch {
	case err != nil:
		exit := uint8(126)
		if errors.Is(err, unix.ENOENT) || errors.Is(err, errNotFound) {
			exit = 127
		}
		_, err = fmt.Fprintf(files.err, "cordon: cannot run %.200q: %v%s", c.args[0], err, newline)
		return exit, err
	case c.company != nil:
		return c.company.await(pid, exited, job, orders), nil
	}
	go func() {
		c.askToStop(pid, <-orders.stop, job.Terminal)
		time.Sleep(job.Grace)
		signalAll(unix.SIGKILL)
	}()
	return c.reap(pid), nil
}

// askToStop sends the command the named signal or, without one, every process SIGTERM.
func (c *command) askToStop(pid int, name string, terminal bool) {
	if signal := signalNamed(name); signal != 0 {
		_ = unix.Kill(pid, signal) // it may have ended
		return
	}
	c.spared.Store(true) // otherwise a shell that exits at once would cut short its children's time to stop
	signalAll(unix.SIGTERM)
	if terminal {
		signalAll(unix.SIGHUP) // an interactive shell ignores SIGTERM
	}
}

// signalNamed reads an image's StopSignal, and returns 0 if that is no signal.
func signalNamed(name string) unix.Signal {
	const firstRealTime, last = 34, 64 // as the C library numbers them
	name = strings.TrimPrefix(strings.ToUpper(name), "SIG")
	base := 0
	if offset, ok := strings.CutPrefix(name, "RTMIN+"); ok {
		name, base = offset, firstRealTime
	}
	if n, err := strconv.ParseUint(name, 10, 8); err == nil && base+int(n) <= last {
		return unix.Signal(base + int(n))
	}
	return unix.SignalNum("SIG" + name)
}

var errNotFound = errors.New("it is not on the image's PATH")

// start starts the command as a shell would, in a session of its own.
func (c *command) start(fds []uintptr, terminal bool) (int, error) {
	program, err := c.lookPath()
	if err != nil {
		return 0, err
	}
	attr := &syscall.ProcAttr{Dir: c.dir, Env: c.env, Files: fds, Sys: &syscall.SysProcAttr{
		Setsid:     true,
		Setctty:    terminal,
		Credential: &syscall.Credential{Uid: c.uid, Gid: c.gid, Groups: c.groups},
	}}
	pid, err := syscall.ForkExec(program, c.args, attr)
	if errors.Is(err, unix.ENOENT) && unix.Access(c.locate(program), unix.F_OK) == nil {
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
		if info, statErr := os.Stat(c.locate(candidate)); statErr == nil && !info.IsDir() {
			if program, err = candidate, nil; info.Mode()&0o111 != 0 {
				break
			}
		}
	}
	return program, err
}

// locate returns a path as the command would take it.
func (c *command) locate(name string) string {
	if path.IsAbs(name) {
		return name
	}
	return c.dir + "/" + name
}

func exitOf(status unix.WaitStatus) uint8 {
	if status.Signaled() {
		return 128 + uint8(status.Signal())
	}
	return uint8(status.ExitStatus())
}

// signalAll signals every process but the agent. There may be none.
func signalAll(signal unix.Signal) { _ = unix.Kill(-1, signal) }

// reap waits for every process, orphans too, and kills the rest once pid
// has ended, unless they are spared.
func (c *command) reap(pid int) (exit uint8) {
	for {
		var status unix.WaitStatus
		ended, err := unix.Wait4(-1, &status, unix.WALL, nil)
		if errors.Is(err, unix.ECHILD) {
			return exit
		}
		if ended != pid {
			continue
		}
		if exit = exitOf(status); !c.spared.Load() {
			signalAll(unix.SIGKILL)
		}
	}
}
