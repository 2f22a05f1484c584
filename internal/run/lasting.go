package run

import (
	"context"
	"os"
	"path/filepath"

	"example.com/cordon/internal/files"
	"example.com/cordon/internal/lasting"
	"example.com/cordon/internal/plan"
	"example.com/cordon/internal/sandbox"
	"example.com/cordon/internal/sandbox/vm"
	"example.com/cordon/internal/sandbox/vm/link"
	"example.com/cordon/internal/value"
	"example.com/cordon/internal/worktree"
)

// A Lasting is a Command whose VM keeps its disks, and takes calls until it is stopped: one start of a sandbox.
type Lasting struct {
	Command
	Folder  lasting.Folder
	Machine vm.Lasting
	// Ready is called once the guest takes calls. It must not block.
	Ready func(Live)
}

func (l *Lasting) copy() string { return filepath.Join(l.Folder.Work(), "copy") }

func (l *Lasting) read(ctx context.Context, x *execution) error {
	x.tasks = []sandbox.Task{x.vmTask(x.plan.Steps[0], l)}
	x.space.Filter.Times, x.sandbox = true, l.Folder.Name
	l.Machine.Dir, l.Machine.Ready = l.Folder.Dir, func(guest *link.Link) { l.Ready(Live{guest, &x.steps[0].first}) }
	if l.Work != "" && l.Machine.Input == "" {
		if err := l.keepCopy(ctx, x); err != nil {
			return err
		}
	}
	return l.Call.read(ctx, x)
}

func (l *Lasting) keepCopy(ctx context.Context, x *execution) error {
	var stage *worktree.Stage
	err := os.RemoveAll(l.Folder.Work()) // what a first start that was killed had made of it
	if err == nil {
		stage, err = x.copyWork(ctx, l.Work, l.copy())
	}
	if err != nil {
		return err
	}
	return x.Host.Changes.Keep(stage, l.Folder.Work())
}

// Fill makes the command's job a lasting one.
func (l *Lasting) Fill(job *vm.Job, args value.Value) {
	if l.Work != "" {
		job.Work, job.Dir = files.Made(l.copy()), ""
	}
	l.Command.Fill(job, args)
	job.Lasting, job.Salvage = &l.Machine, false
}

// A Live is a sandbox whose guest takes calls.
type Live struct {
	Guest *link.Link
	use   *use
}

// Run returns the ID of this start.
func (l Live) Run() string { return l.use.x.id }

// Follow has the guest reach the services of p from now on, and cuts it off from any other.
func (l Live) Follow(ctx context.Context, p plan.Plan) error {
	allowed, err := l.use.x.Network.Prepare(ctx, p.Steps[0].Rules)
	if err == nil {
		l.use.session.Replan(allowed)
	}
	return err
}

// CutOff has it reach none.
func (l Live) CutOff() {
	none, _ := l.use.x.Network.Prepare(context.Background(), nil) // which has nothing to fail at
	l.use.session.Replan(none)
}

// Forget has each denial told once more, for a new audience.
func (l Live) Forget() {
	l.use.mu.Lock()
	defer l.use.mu.Unlock()
	l.use.denied = nil
}

// Report tells of the requests that have failed, and returns once every event so far is passed on.
func (l Live) Report() {
	l.use.tellFailures()
	l.use.x.flush()
}
