// Package wasm is the sandbox of programs and components: a fresh instance for each
// job, in an executor process that serves one step alone.
package wasm

import (
	"cmp"
	"context"
	"sync"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/sandbox"
	"example.com/cordon/internal/sandbox/wasm/client"
	"example.com/cordon/internal/value"
)

// A Task is a step's executors.
type Task struct {
	executor func() (client.Config, error)
	task     contract.Task
	binary   []byte
	resident bool
	files    bool // whether its type has any, which would otherwise be walked on every call

	mu               sync.Mutex
	pool             *client.Pool
	users            int
	compiled, closed bool
}

// New returns a task that, if resident, keeps executors waiting between calls.
// Any other holds processes and descriptors only while its step runs.
func New(executor func() (client.Config, error), task contract.Task, binary []byte, resident bool) *Task {
	return &Task{executor: executor, task: task, binary: binary, resident: resident, files: files.In(task.Type.Input()) || files.In(task.Type.Result)}
}

// open returns the pool, which stays open until done.
func (t *Task) open(ctx context.Context) (*client.Pool, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return nil, fault.Cancelled.Errorf("the function was closed")
	}
	if t.pool == nil {
		cfg, err := t.executor()
		if err != nil {
			return nil, err
		}
		prepare, task := client.Prepare, t.task
		if t.resident {
			prepare = client.Start
		}
		task.Limits.MaxOutput = min(task.Limits.MaxOutput, value.MaxSize) // only files may be larger
		if t.pool, err = prepare(ctx, cfg, task, func() ([]byte, error) { return t.binary, nil }); err != nil {
			return nil, err
		}
	}
	t.users, t.compiled = t.users+1, true
	return t.pool, nil
}

func (t *Task) done() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.users--; t.users == 0 && !t.resident {
		t.drop()
	}
}

func (t *Task) drop() {
	if t.pool != nil {
		t.pool.Close()
		t.pool = nil
	}
}

// Close stops the executors.
func (t *Task) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = true
	t.drop()
}

// Prepare compiles the task, or verifies its cached native code.
func (t *Task) Prepare(ctx context.Context, space *sandbox.Space) error {
	if t.files {
		if err := space.OpenScratch(); err != nil {
			return err
		}
	}
	t.mu.Lock()
	compiled, pool := t.compiled, t.pool
	t.mu.Unlock()
	if pool != nil {
		pool.Trim()
	}
	if compiled {
		return nil
	}
	_, err := t.open(ctx)
	if err == nil {
		t.done()
	}
	return err
}

type reserved struct {
	*Task
	space *sandbox.Space
	pool  *client.Pool
	free  chan *client.Sealed
}

// Reserve takes width sealed executors, and starts those that are lacking.
func (t *Task) Reserve(ctx context.Context, space *sandbox.Space, width int) (sandbox.Reserved, error) {
	pool, err := t.open(ctx)
	if err != nil {
		return nil, err
	}
	r := &reserved{t, space, pool, make(chan *client.Sealed, width)}
	for range width {
		e, err := pool.Seal(ctx)
		if err != nil {
			r.Release(ctx)
			return nil, err
		}
		r.free <- e
	}
	return r, nil
}

func (r *reserved) Release(ctx context.Context) {
	defer r.done()
	var all []*client.Sealed
	for len(r.free) > 0 {
		e := <-r.free
		if e.Failed() && r.resident {
			e, _ = r.pool.Seal(ctx) // the next call reports a lasting failure
		}
		if e != nil {
			all = append(all, e)
		}
	}
	for _, e := range all {
		e.Close(ctx)
	}
}

type sealed struct {
	*client.Sealed
	from *reserved
	job  sandbox.Job
}

func (r *reserved) Seal(ctx context.Context, job sandbox.Job) (sandbox.Sealed, error) {
	e := <-r.free
	if e.Failed() { // so the step is failing, and its context is about to end
		r.free <- e
		<-ctx.Done()
		return nil, ctx.Err()
	}
	return &sealed{e, r, job}, nil
}

func (s *sealed) Close() { s.from.free <- s.Sealed }

func (s *sealed) Exec(ctx context.Context) (_ value.Value, err error) {
	job, task := s.job, s.from.task
	call := client.Call{Args: job.Args, Env: job.Egress.Env(), HTTP: job.Egress, Log: job.Log}
	if !s.from.files {
		return s.Sealed.Exec(ctx, call)
	}
	stream := &files.Stream{Next: job.Egress, Scratch: s.from.space.Folder, Written: job.Written, Limit: task.Limits.MaxOutput}
	call.HTTP, call.Args = stream, make([]value.Value, len(job.Args))
	for i, param := range task.Type.Params {
		if call.Args[i], err = files.Rename(ctx, param.Type, job.Args[i], stream.Offer); err != nil {
			return nil, err
		}
	}
	result, err := s.Sealed.Exec(ctx, call)
	if err = cmp.Or(stream.Err(), err); err != nil {
		return nil, err
	}
	if result, err = files.Rename(ctx, task.Type.Result, result, stream.Resolve); err != nil {
		err = fault.BadResult.Errorf("the task's result: %w", err)
	}
	return result, err
}
