package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/release"
	"example.com/cordon/internal/sandbox"
	"example.com/cordon/internal/sandbox/vm"
	"example.com/cordon/internal/sandbox/vm/image"
	"example.com/cordon/internal/value"
	"example.com/cordon/internal/worktree"
)

// A Command is the call of a contract.Command, with the caller's own streams and
// folders. It is the driver of its one step's VM.
type Command struct {
	Call
	// Begun, if set, gets the name of the run once that is in the log.
	Begun      func(run string)
	Names      map[string]string // of the inputs under /in, by parameter
	Env        []string
	User, Dir  string
	StopSignal string
	Work       string // a folder to work on a copy of
	SaveImage  string // a name to keep the root under, if the command succeeds

	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Terminal, if set, is called just before the VM is made. It replaces the streams.
	Terminal func() (io.ReadWriter, *vm.Terminal, error)

	Exit int // set by Execute; under the screen, always 0

	terminal *vm.Terminal
	gated    []*os.File // behind a gate, stdout and stderr
	stage    *worktree.Stage
	workOut  string   // gets what the guest changed in stage
	gitOut   string   // and what it committed there
	root     *os.File // gets the root's tar, for SaveImage
	job      vm.Job   // as it was run
	done     vm.Result

	base *image.Base // what root is saved on
}

// ErrTimedOut is in the error of a command that passed its time limit.
var ErrTimedOut = errors.New("timed out")

// linger is how long a stopped command's guest has to end it and hand over its output.
const linger = time.Minute

func (c *Command) read(ctx context.Context, x *execution) error {
	x.onBegun = c.Begun
	x.tasks = []sandbox.Task{x.vmTask(x.plan.Steps[0], c)}
	x.space.Filter.Notice = x.say.Notice // what is left out of the input is not the command's doing
	prepare := c.prepareFolders
	if x.gate != nil {
		prepare = c.prepareStreams
	}
	if err := prepare(ctx, x); err != nil {
		return err
	}
	return c.Call.read(ctx, x)
}

// create makes a scratch file.
func (x *execution) create(name string) (*os.File, error) {
	dir, err := x.space.Folder()
	if err != nil {
		return nil, err
	}
	f, err := os.Create(filepath.Join(dir, name))
	x.onClose(func() { f.Close() })
	return f, err
}

// prepareStreams makes files of stdout and stderr, which go through the gate like any other.
func (c *Command) prepareStreams(_ context.Context, x *execution) error {
	if c.Terminal != nil || c.Work != "" || c.SaveImage != "" {
		return fault.Invalid("behind %s, a command has no terminal, work folder or saved image", x.plan.Output)
	}
	if c.Stdin != nil && !isEmpty(c.Stdin) {
		x.say.Notice("warning: stdin is not read, since this VM has no live channel; give input with --in")
	}
	stdout, err := x.create("stdout")
	stderr, problem := x.create("stderr")
	c.Stdin, c.Stdout, c.Stderr, c.gated = nil, stdout, stderr, []*os.File{stdout, stderr}
	return cmp.Or(err, problem)
}

// isEmpty does not read r, since reading a pipe could wait for ever.
func isEmpty(r io.Reader) bool {
	f, _ := r.(*os.File)
	info, err := f.Stat()
	return err == nil && info.Mode().IsRegular() && info.Size() == 0
}

// prepareFolders copies the work folder, and makes room for what will come back.
func (c *Command) prepareFolders(ctx context.Context, x *execution) (err error) {
	x.space.Filter.Times = true // for make
	if c.SaveImage != "" {
		if err := cmp.Or(image.CheckName(c.SaveImage), x.Host.CheckState(false, "images", "images/blobs")); err != nil {
			return err
		}
		if c.root, err = x.create("root.tar"); err != nil {
			return err
		}
		c.base = x.space.Images.Base(x.plan.Steps[0].Task.ImageDigest())
		x.onClose(c.base.Close)
	}
	if c.Work == "" {
		return nil
	}
	dir, problem := x.space.Folder()
	c.workOut, err = x.space.Folder()
	if err := cmp.Or(x.Host.CheckState(false, "changes"), problem, err); err != nil {
		return err
	}
	if c.stage, err = x.copyWork(ctx, c.Work, filepath.Join(dir, "work")); err != nil {
		return err
	}
	c.gitOut = filepath.Join(dir, "git")
	alive, err := x.Host.Changes.Begin(x.id, c.stage)
	if err == nil {
		x.onClose(func() { alive.Close() })
	}
	return err
}

func (x *execution) copyWork(ctx context.Context, dir, into string) (*worktree.Stage, error) {
	// Or the guest could be given a folder that is half applied.
	if err := x.Host.Changes.Recover(x.say.Notice); err != nil {
		x.say.Notice("warning: %v", err)
	}
	return worktree.Copy(ctx, dir, x.space.Filter, into)
}

// Place is the name that the caller gave an input.
func (c *Command) Place(param string) string { return c.Names[param] }

// Fill adds the caller's part to the job.
func (c *Command) Fill(job *vm.Job, _ value.Value) {
	job.Stdin, job.Stdout, job.Stderr, job.Terminal = c.Stdin, c.Stdout, c.Stderr, c.terminal
	job.Env, job.WorkOut, job.Salvage = append(job.Env, c.Env...), c.workOut, true
	if c.root != nil {
		job.SaveRoot, job.SaveLayer = c.root, c.base.Layered()
	}
	if c.stage != nil {
		job.Work, job.GitOut, job.Dir = files.Made(c.stage.Dir), c.gitOut, ""
	}
	if job.User, job.Dir = cmp.Or(c.User, job.User), cmp.Or(c.Dir, job.Dir); c.gated == nil {
		job.Linger, job.StopSignal = linger, c.StopSignal
	}
}

// Finish keeps how the job went. The step has no value: its files are taken from the job.
func (c *Command) Finish(_ context.Context, job vm.Job, _ sandbox.Job, done vm.Result, err error) (value.Value, error) {
	if c.job, c.done = job, done; err == nil && done.Exit != 0 {
		err = exited{done.Failure()}
	}
	return value.Null, err
}

// exited is the failure of a command that ran to its end. The receipt has it, and the caller has the status.
type exited struct{ error }

func (e exited) Unwrap() error { return e.error }

func (c *Command) run(ctx context.Context, x *execution) ([]engine.Outcome, error) {
	if c.Terminal != nil {
		screen, size, err := c.Terminal()
		if err != nil {
			return nil, err
		}
		c.Stdin, c.Stdout, c.terminal = screen, screen, size
	}
	outcomes, err := c.Call.run(ctx, x)
	switch failure := outcomes[0].Err; { // in words for a caller who knows of no step
	case fault.CauseOf(failure) == fault.Timeout:
		err = fmt.Errorf("%w after %v", ErrTimedOut, x.steps[0].Task.Limits.Timeout)
	case ctx.Err() == nil:
		err = failure
	}
	return outcomes, err
}

func unlessExited(failure error) error {
	if _, ok := errors.AsType[exited](failure); ok {
		return nil
	}
	return failure
}

func (c *Command) deliver(ctx context.Context, x *execution, pass release.Pass, failure error) error {
	err := unlessExited(failure)
	if c.Exit = c.done.Exit; c.done.Finished { // even a command that failed or was stopped has made something
		return errors.Join(err, c.collect(context.WithoutCancel(ctx), x, pass, failure == nil))
	}
	if c.done.Partial {
		return c.rescuePartial(x, err)
	}
	return err
}

func (c *Command) hold(ctx context.Context, x *execution, failure error) error {
	g, failure := x.gate, unlessExited(failure)
	if x.record.Steps[0].Certificate == nil { // it never started, so it has had no say
		return failure
	}
	var lost error
	if c.done.Finished {
		g.held.ExitStatus = &c.done.Exit
		lost = g.holdTree(context.WithoutCancel(ctx), "out", files.Made(c.job.OutDir))
	}
	for _, stream := range c.gated {
		if !isEmpty(stream) {
			lost = errors.Join(lost, g.holdTree(context.WithoutCancel(ctx), filepath.Base(stream.Name()), files.Made(stream.Name())))
		}
	}
	problem := g.pass(ctx, failure, lost)
	if x.plan.Output.Screens() {
		return problem
	}
	c.Exit = c.done.Exit
	return errors.Join(failure, problem)
}
