package app

import (
	"cmp"
	"context"
	"sync"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/sandbox/wasm/client"
	"example.com/cordon/internal/seal"
	"example.com/cordon/internal/value"
)

// A wasmSandbox is a step's executors. A resident one keeps an executor sealed
// and waiting; any other holds processes and descriptors only while it runs.
type wasmSandbox struct {
	app      *App
	task     contract.Task
	binary   []byte
	resident bool
	files    bool // hasFiles(task), which would otherwise walk its type on every call

	mu               sync.Mutex
	pool             *client.Pool
	running          int
	compiled, closed bool
}

// acquire returns the pool, which stays open until release.
func (w *wasmSandbox) acquire(ctx context.Context) (*client.Pool, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return nil, fault.Cancelled.Errorf("the function was closed")
	}
	if w.pool == nil {
		cfg, err := w.app.wasm()
		if err != nil {
			return nil, err
		}
		prepare := client.Prepare
		if w.resident {
			prepare = client.Start
		}
		task := w.task
		task.Limits.MaxOutput = min(task.Limits.MaxOutput, value.MaxSize) // only files may be larger
		if w.pool, err = prepare(ctx, cfg, task, func() ([]byte, error) { return w.binary, nil }); err != nil {
			return nil, err
		}
	}
	w.running, w.compiled = w.running+1, true
	return w.pool, nil
}

func (w *wasmSandbox) release() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running--
}

func (w *wasmSandbox) prepare(ctx context.Context, _ *call) error {
	w.mu.Lock()
	done := w.compiled && !w.resident
	w.mu.Unlock()
	if done {
		return nil
	}
	pool, err := w.acquire(ctx)
	if err != nil {
		return err
	}
	if w.resident {
		defer w.release()
		return pool.Warm(ctx, 1)
	}
	w.release()
	w.settle(ctx)
	return nil
}

func (w *wasmSandbox) run(ctx context.Context, j job) (value.Value, *seal.Certificate, error) {
	pool, err := w.acquire(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer w.release()
	use := client.Call{Args: j.args, Env: j.gate.Env(), HTTP: j.gate, Log: j.log}
	if !w.files {
		return pool.Run(ctx, use)
	}
	stream := &files.Stream{Next: j.gate, Scratch: j.call.folder, Written: j.written, Limit: w.task.Limits.MaxOutput}
	use.HTTP, use.Args = stream, make([]value.Value, len(j.args))
	for i, param := range w.task.Type.Params {
		if use.Args[i], err = files.Rename(ctx, param.Type, j.args[i], stream.Offer); err != nil {
			return nil, nil, err
		}
	}
	result, certificate, err := pool.Run(ctx, use)
	if err = cmp.Or(stream.Err(), err); err != nil {
		return nil, certificate, err
	}
	if result, err = files.Rename(ctx, w.task.Type.Result, result, stream.Resolve); err != nil {
		err = fault.BadResult.Errorf("the task's result: %w", err)
	}
	return result, certificate, err
}

func hasFiles(task contract.Task) bool {
	return files.In(task.Type.Input()) || files.In(task.Type.Result)
}

// settle replaces a killed executor now, so that the next call's start does
// not depend on how this one went.
func (w *wasmSandbox) settle(ctx context.Context) {
	if w.resident {
		_ = w.prepare(ctx, nil) // the next call's prepare reports a lasting failure
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.running == 0 {
		w.drop()
	}
}

func (w *wasmSandbox) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	w.drop()
}

func (w *wasmSandbox) drop() {
	if w.pool != nil {
		w.pool.Close()
		w.pool = nil
	}
}
