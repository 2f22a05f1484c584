package vm

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/sandbox"
	"example.com/cordon/internal/sandbox/vm/disk"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/sandbox/vm/proxy"
	"example.com/cordon/internal/value"
)

// A Task runs a step's command, in a fresh VM each time.
type Task struct {
	*contract.Node
	Machines Machines
	Hardware machine.Hardware // but for its data disks, which depend on the input
	Driver   Driver
}

// A Driver stands between a step's values and its VM. A contract's task has one, and cordon run another.
type Driver interface {
	// Place returns where under /in a file or dir goes, given its place in the arguments.
	Place(at string) string
	// Fill completes a job. args has the arguments, with those places.
	Fill(job *Job, args value.Value)
	// Finish returns the step's value, given how the job went.
	Finish(ctx context.Context, job Job, use sandbox.Job, done Result, err error) (value.Value, error)
}

func (t *Task) hardware(space *sandbox.Space) machine.Hardware {
	hardware := t.Hardware
	hardware.DataDisks = space.DataDisks(t.Node)
	return hardware
}

// Prepare verifies the image while it plans the machine.
func (t *Task) Prepare(ctx context.Context, space *sandbox.Space) error {
	var group errgroup.Group
	group.Go(func() error {
		_, err := space.Root(ctx, t.Task.ImageDigest())
		return cmp.Or(err, space.OpenScratch())
	})
	err := t.Machines.Prepare(ctx, t.hardware(space))
	if problem := group.Wait(); !errors.Is(err, machine.ErrNoBackend) { // without which no image would help
		return cmp.Or(problem, err)
	}
	return err
}

// Reserve starts nothing: a VM is made with its job's disks.
func (t *Task) Reserve(_ context.Context, space *sandbox.Space, _ int) (sandbox.Reserved, error) {
	return reserved{t, space}, nil
}

// Close does nothing, since no VM outlasts its job.
func (*Task) Close() {}

type reserved struct {
	*Task
	space *sandbox.Space
}

func (reserved) Release(context.Context) {}

func (r reserved) Seal(ctx context.Context, use sandbox.Job) (sandbox.Sealed, error) {
	job, err := r.job(ctx, use)
	if err != nil {
		return nil, err
	}
	sealed, err := r.Machines.Seal(ctx, r.hardware(r.space), job)
	if err != nil {
		return nil, err
	}
	return sealedStep{sealed, r, job, use}, nil
}

type sealedStep struct {
	Sealed
	from reserved
	job  Job
	use  sandbox.Job
}

func (s sealedStep) Exec(ctx context.Context) (value.Value, error) {
	done, err := s.Sealed.Exec(ctx)
	s.from.space.NoteAttempts(done.Attempts...)
	return s.from.Driver.Finish(ctx, s.job, s.use, done, err)
}

func (r reserved) job(ctx context.Context, use sandbox.Job) (Job, error) {
	task := r.Node.Task
	root, err := r.space.Root(ctx, task.ImageDigest())
	if err != nil {
		return Job{}, err
	}
	job := Job{
		Root: root.File, Filter: r.space.Filter, Disk: task.Disk, MaxOutput: task.Limits.MaxOutput,
		Command: task.Command, Env: slices.Concat(root.Config.Env, use.Egress.Env()), User: root.Config.User, Dir: root.Config.Dir,
		Stdout: use.Log, Stderr: use.Log, Notice: r.space.Events.Notice, Sinkhole: task.Tier == policy.Hostile,
	}
	dir, err := r.space.Folder()
	if err != nil {
		return Job{}, err
	}
	if job.Scratch = filepath.Join(dir, "disks"); task.Type.Result != nil {
		job.OutDir = filepath.Join(dir, "out")
	}
	if err := errors.Join(os.Mkdir(job.Scratch, 0o700), os.Mkdir(filepath.Join(dir, "out"), 0o700)); err != nil {
		return Job{}, err
	}
	params := task.Type.Input()
	args, err := files.Rename(ctx, params, value.NewRecord(params.Fields, use.Args), func(_ value.Kind, at, handle string) (string, error) {
		place := "in/" + r.Driver.Place(at)
		if name, isData := strings.CutPrefix(handle, sandbox.DataPrefix); isData {
			job.Data = append(job.Data, Mount{At: place, File: r.space.Data[name].File})
		} else {
			job.Inputs = append(job.Inputs, disk.Source{At: place, Handle: files.Handle(handle)})
		}
		return "/" + place, nil
	})
	r.Driver.Fill(&job, args)
	if err == nil && (len(r.Services) > 0 || job.Lasting != nil && task.Tier == policy.Networked) { // a sandbox may be allowed some later
		job.Egress, err = proxy.New(use.Egress)
	}
	return job, err
}
