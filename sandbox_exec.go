package cordon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"
	"time"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/vm"
	"example.com/cordon/internal/sandbox/vm/wire"
)

// A Process is a command to run in a sandbox. Its fields are as in a Command, and by default the sandbox's.
type Process struct {
	Args, Env []string
	User, Dir string
	Timeout   time.Duration

	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Terminal       func() (io.ReadWriter, *Terminal, error)

	Started func(pid int)         // if set, gets the guest's ID of the process, before any output
	Signals <-chan syscall.Signal // for it and its process group, by Linux's numbers
}

// Exec runs a process in the sandbox, and returns its exit status. What it leaves in the background
// goes on. When ctx ends it gets SIGTERM, and if this program dies it is killed, with its session.
func (s *Sandbox) Exec(ctx context.Context, p Process) (status int, err error) {
	if len(p.Args) == 0 || p.Timeout < 0 {
		return 0, fault.Invalid("give a command to run after --, and no negative timeout")
	}
	unwatch, err := s.keeper.Watch(ctx, p.Args)
	if err != nil {
		return 0, err
	}
	done, err := s.exec(ctx, p)
	patience, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	if stopped := unwatch(patience); patience.Err() == nil && (err != nil || done.Exit != 0) {
		err = cmp.Or(stopped, err)
	}
	return done.Exit, err
}

func (s *Sandbox) exec(ctx context.Context, p Process) (done vm.Result, err error) {
	job := vm.Job{Command: p.Args, Env: p.Env, User: p.User, Dir: p.Dir, Stdin: p.Stdin, Stdout: p.Stdout, Stderr: p.Stderr,
		Started: p.Started, Signals: p.Signals, Linger: 20 * time.Second, Notice: s.host.Events.Notice}
	if p.Terminal != nil {
		var screen io.ReadWriter
		if screen, job.Terminal, err = p.Terminal(); err != nil {
			return done, err
		}
		job.Stdin, job.Stdout = screen, screen
	}
	conn, err := s.keeper.Call(wire.Exec)
	if err != nil {
		return done, err
	}
	if p.Timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, p.Timeout, ErrTimedOut)
		defer cancel()
	}
	if done, err = vm.Call(ctx, conn, job); err != nil && errors.Is(context.Cause(ctx), ErrTimedOut) {
		err = fmt.Errorf("%w after %v", ErrTimedOut, p.Timeout)
	}
	return done, err
}
