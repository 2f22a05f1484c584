package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/sandbox/vm"
	"example.com/cordon/internal/trust"
	"example.com/cordon/internal/worktree"
)

// RunOptions describe one command in one VM. A zero limit is the default.
type RunOptions struct {
	CallOptions
	Command    []string // by default the image's own
	Image      string   // a name, reference or archive; "" for the base image
	Inputs     []string // [NAME=]PATH
	Env        []string // NAME=VALUE
	User       string   // USER[:GROUP]; by default the image's
	Dir        string   // the working folder; by default /work with Work, or else the image's
	AllowHosts []string // a host, *.host or service URL
	Tier       *int     // by default 0, or 1 with AllowHosts
	Work       string   // a folder to work on a copy of
	SaveImage  string   // a name to keep the root under, if the command succeeds

	Memory, Disk, MaxRequests int64
	CPUs                      int
	Timeout                   time.Duration // 0 for none

	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Terminal       *vm.Terminal
}

// ErrTimedOut is in the error of a run that passed its time limit.
var ErrTimedOut = errors.New("timed out")

// A command is what cordon run adds to a VM step: the caller's own streams,
// names and folders, and what became of them.
type command struct {
	RunOptions
	names   map[string]string // under /in, by parameter
	stage   *worktree.Stage
	working io.Closer // marks the run on stage as alive
	workOut string    // gets what the guest changed in stage
	root    *os.File  // gets the root's tar, for SaveImage

	stopSignal string // the image's, if the command is too

	job  vm.Job // as it was run
	done vm.Result
	err  error
}

// Run makes a one-step contract of a command, which asking for it endorses, and
// calls it. It returns the command's exit status, unless there is an error.
func (a *App) Run(ctx context.Context, opts RunOptions) (status int, r *receipt.Receipt, err error) {
	cmd := &command{RunOptions: opts, names: map[string]string{}}
	b, input, err := a.commandBundle(ctx, cmd)
	if err != nil {
		return 0, nil, err
	}
	caller, err := a.newCaller(b, b.Functions[0], trust.Typed(b.Analysis), opts.CallOptions, cmd)
	if err != nil {
		return 0, nil, err
	}
	defer caller.Close()
	c := caller.newCall()
	defer c.close()
	if caller.Gated() {
		return caller.runGated(ctx, c, cmd, input)
	}
	defer cmd.close()
	if err := cmd.prepare(ctx, c); err != nil {
		return 0, nil, err
	}
	_, r, err = caller.execute(ctx, c, input)
	if r == nil {
		return 0, nil, err
	}
	err = cmd.failure(ctx, r, err)
	if cmd.done.Finished { // even a command that failed or was stopped has made something
		err = errors.Join(err, cmd.collect(context.WithoutCancel(ctx), c, caller.out(), err == nil && cmd.done.Exit == 0))
	} else if cmd.done.Partial {
		err = cmd.rescuePartial(c, err)
	}
	return cmd.done.Exit, r, err
}

// failure words the error of the command's step for a caller who knows of no step.
func (cmd *command) failure(ctx context.Context, r *receipt.Receipt, err error) error {
	switch {
	case r.Steps[0].Cause == fault.Timeout:
		return fmt.Errorf("%w after %v", ErrTimedOut, cmd.Timeout)
	case ctx.Err() == nil && cmd.job.Command != nil:
		return cmd.err // nil for a mere exit status
	}
	return err
}

// linger is how long a stopped command's guest has to end it and hand over its output.
const linger = time.Minute

// customize adds the command's part to the job of its step.
func (cmd *command) customize(job *vm.Job) {
	job.Stdin, job.Stdout, job.Stderr, job.Terminal = cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Terminal
	job.Env, job.WorkOut = append(job.Env, cmd.Env...), cmd.workOut
	if cmd.root != nil {
		job.SaveRoot = cmd.root
	}
	if cmd.stage != nil {
		job.Work, job.Dir = files.Made(cmd.stage.Dir), ""
	}
	job.User, job.Dir = cmp.Or(cmd.User, job.User), cmp.Or(cmd.Dir, job.Dir)
	if !cmd.Gated() {
		job.Linger, job.StopSignal = linger, cmd.stopSignal
	}
	cmd.job = *job
}
