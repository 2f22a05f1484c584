package client

import (
	"context"
	"errors"
	"slices"
	"sync"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/sandbox/wasm/wire"
	"example.com/cordon/internal/seal"
	"example.com/cordon/internal/store"
)

// add starts an executor, compiling again if it refuses the cached code.
func (p *Pool) add(ctx context.Context) (*executor, error) {
	p.codeMu.RLock()
	code := p.code
	e, err := p.launch(ctx, code, nil)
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
		if err := p.cfg.Cache.Remove(cacheKind, cacheKey(p.task.Wasm)); err != nil {
			return nil, err
		}
		code, err := p.compile(ctx)
		if err != nil {
			return nil, err
		}
		stale.File.Close()
		p.code = code
	}
	return p.launch(ctx, p.code, nil)
}

// launchCached gives a new pool its code and its first executor, which is measured
// and then loads the code while the host hashes it. Loading runs nothing. If the
// hash is wrong, the executor is killed with no certificate, having seen no input.
func (p *Pool) launchCached(ctx context.Context) error {
	code, verify, err := p.cfg.Cache.Unverified(cacheKind, cacheKey(p.task.Wasm))
	if err != nil {
		return err
	}
	loading, cancel := context.WithCancel(ctx)
	defer cancel()
	verified := sync.OnceValue(verify)
	go func() {
		if verified() != nil {
			cancel()
		}
	}()
	e, err := p.launch(loading, code, verified)
	if err != nil {
		code.File.Close()
		return err
	}
	p.code, p.all = code, []*executor{e}
	p.put(ctx, e)
	return nil
}

// launch starts an executor. If code is still being verified, verified waits for the answer.
func (p *Pool) launch(ctx context.Context, code *store.Entry, verified func() error) (*executor, error) {
	ctx, cancel := context.WithTimeout(ctx, startTime)
	defer cancel()
	proc, err := start(ctx, p.cfg.Executor, p.dataLimit(code.Size))
	if err != nil {
		return nil, err
	}
	e := &executor{process: proc, input: make([]byte, 0, wire.MaxData)}
	if err := e.during(ctx, nil, func() error { return p.load(e, code, verified) }); err != nil {
		e.close()
		return nil, err
	}
	return e, nil
}

func (p *Pool) load(e *executor, code *store.Entry, verified func() error) error {
	task := p.task
	// A wide pipe saves waking for each 64 KiB, but counts against the user's quota.
	resize(e.pipes[0], 1<<20)
	defer resize(e.pipes[0], wire.MaxData)
	if err := e.conn.Send(wire.Frame{Kind: wire.Load, A: code.Size, B: task.Limits.Memory, Data: []byte(task.Kind)}); err != nil {
		return e.lost(err)
	}
	sent, err := sendFile(e.pipes[0], code.File, code.Size)
	if err != nil {
		return e.lost(err)
	}
	done, err := e.receive(wire.Done)
	if err == nil && verified != nil {
		err = verified()
	}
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
