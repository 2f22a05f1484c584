package client

import (
	"context"
	"errors"
	"slices"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/sandbox/wasm/wire"
	"example.com/cordon/internal/seal"
	"example.com/cordon/internal/store"
)

// add starts an executor, compiling again if it refuses the cached code.
func (p *Pool) add(ctx context.Context) (*executor, error) {
	p.codeMu.RLock()
	code := p.code
	e, err := p.launch(ctx, code)
	p.codeMu.RUnlock()
	if errors.Is(err, errStale) {
		e, err = p.relaunch(ctx, code)
	}
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		e.close()
		return nil, errClosed
	}
	p.all = append(slices.DeleteFunc(p.all, func(e *executor) bool { return !e.alive() }), e)
	return e, nil
}

func (p *Pool) relaunch(ctx context.Context, stale *store.Entry) (*executor, error) {
	p.codeMu.Lock()
	defer p.codeMu.Unlock()
	if p.code == stale {
		if err := p.cfg.Cache.Remove(cacheKind, p.cfg.key(p.task.Kind, p.task.Wasm)); err != nil {
			return nil, err
		}
		code, err := p.compile(ctx)
		if err != nil {
			return nil, err
		}
		stale.File.Close()
		p.code = code
	}
	return p.launch(ctx, p.code)
}

func (p *Pool) launch(ctx context.Context, code *store.Entry) (*executor, error) {
	ctx, cancel := context.WithTimeout(ctx, startTime)
	defer cancel()
	proc, err := p.process(ctx, p.dataLimit(code.Size))
	if err != nil {
		return nil, err
	}
	e := &executor{process: proc, input: make([]byte, 0, wire.MaxData)}
	if err := e.during(ctx, nil, func() error { return p.load(e, code) }); err != nil {
		e.close()
		return nil, err
	}
	return e, nil
}

// process returns the spare process if it has this limit, or else a new one.
func (p *Pool) process(ctx context.Context, data int64) (*process, error) {
	if proc := p.spare.Swap(nil); proc != nil {
		if proc.data == data && proc.alive() {
			return proc, nil
		}
		proc.close()
	}
	return start(ctx, p.cfg.Executor, data)
}

func (p *Pool) load(e *executor, code *store.Entry) error {
	task := p.task
	// A wide pipe saves waking for each 64 KiB, but counts against the user's quota.
	resize(e.pipes[0], 1<<20)
	defer resize(e.pipes[0], wire.MaxData)
	if err := p.cfg.chooseCompiler(e.process, task.Kind); err != nil {
		return err
	}
	if err := e.conn.Send(wire.Frame{Kind: wire.Load, A: code.Size, B: task.Limits.Memory, Data: []byte(task.Kind)}); err != nil {
		return e.lost(err)
	}
	sent, err := sendFile(e.pipes[0], code.File, code.Size)
	if err != nil {
		return e.lost(err)
	}
	done, err := e.receive(wire.Done)
	if err != nil {
		return err
	}
	e.certificate, err = p.certify(e, task,
		seal.CodePlan{Wasm: task.Wasm, Native: code.Digest, Size: code.Size},
		seal.CodeEvidence{Sent: sent, Loaded: done.A})
	return err
}

func (e *executor) certifyProgram(_ contract.Task, plan seal.CodePlan, found seal.CodeEvidence) (*seal.Certificate, error) {
	return seal.Program(e.confinement, plan, found)
}
