package client

import (
	"context"
	"io"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/wasm/wire"
	"example.com/cordon/internal/seal"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/turns"
)

// overhead is the memory that an executor may use beyond its task's limit and
// two copies of its native code: runtimes, thread stacks and tables.
const overhead = 256 << 20

var errClosed = fault.Cancelled.Errorf("the executors were closed")

// A Pool holds the executors of one step. It is safe for concurrent use.
type Pool struct {
	cfg    Config
	task   contract.Task
	binary func() ([]byte, error)

	// What depends on the kind of task.
	overhead int64
	certify  func(*executor, contract.Task, seal.CodePlan, seal.CodeEvidence) (*seal.Certificate, error)

	codeMu sync.RWMutex // held for reading while code is being sent
	code   *store.Entry
	spare  atomic.Pointer[process] // started early, for the first launch

	mu     sync.Mutex
	idle   []*executor
	all    []*executor // those that may not have exited yet
	closed bool
}

// An executor is a process that has loaded the task and been certified.
type executor struct {
	*process
	certificate *seal.Certificate
	input       []byte // scratch for one frame
}

// Prepare compiles the task, or verifies its cached native code. It calls
// binary only to compile, perhaps later as well. It leaves no process running.
func Prepare(ctx context.Context, cfg Config, task contract.Task, binary func() ([]byte, error)) (*Pool, error) {
	p, err := newPool(cfg, task, binary)
	if err != nil {
		return nil, err
	}
	if p.code, err = p.compile(ctx); err != nil {
		return nil, err
	}
	return p, nil
}

// Start is Prepare and then Warm of one executor, which starts while the
// cached code is hashed. It is sent nothing until both have been checked.
func Start(ctx context.Context, cfg Config, task contract.Task, binary func() ([]byte, error)) (*Pool, error) {
	p, err := newPool(cfg, task, binary)
	if err != nil {
		return nil, err
	}
	var early sync.WaitGroup
	if size := cfg.Cache.Size(cacheKind, cfg.key(task.Kind, task.Wasm)); size > 0 {
		early.Go(func() {
			proc, _ := start(ctx, cfg.Executor, p.dataLimit(size)) // Warm reports a lasting failure
			p.spare.Store(proc)
		})
	}
	p.code, err = p.compile(ctx)
	early.Wait()
	if err != nil {
		if proc := p.spare.Load(); proc != nil {
			proc.close()
		}
		return nil, err
	}
	if err := p.Warm(ctx); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func newPool(cfg Config, task contract.Task, binary func() ([]byte, error)) (*Pool, error) {
	p := &Pool{cfg: cfg, task: task, binary: binary}
	switch task.Kind {
	case contract.Program:
		p.overhead, p.certify = overhead, (*executor).certifyProgram
	case contract.Component:
		p.overhead, p.certify = overhead+valueOverhead, (*executor).certifyComponent
	default:
		return nil, fault.Invalid("this version cannot run a %s task", task.Kind)
	}
	return p, nil
}

func (p *Pool) dataLimit(codeSize int64) int64 { return p.task.Limits.Memory + 2*codeSize + p.overhead }

func (p *Pool) compile(ctx context.Context) (*store.Entry, error) {
	return p.cfg.Cache.Until(ctx).Get(cacheKind, p.cfg.key(p.task.Kind, p.task.Wasm), func(w io.Writer) error {
		binary, err := p.binary()
		if err != nil {
			return err
		}
		if got := digest.Of(binary); got != p.task.Wasm {
			return fault.Seal.Errorf("%w", fault.Refused("the binary is %s, but the contract names %s", got, p.task.Wasm))
		}
		return translate(ctx, p.cfg, wire.Compile, binary, w)
	})
}

// Warm ensures that a sealed executor is idle, with the task loaded.
func (p *Pool) Warm(ctx context.Context) error {
	e, err := p.take(ctx)
	if err == nil {
		p.put(ctx, e)
	}
	return err
}

// reap reports whether e has exited, and then frees its pipes.
func reap(e *executor) bool {
	if e.alive() {
		return false
	}
	e.closePipes()
	return true
}

// Close kills every executor and waits until they are gone.
func (p *Pool) Close() {
	p.mu.Lock()
	all := slices.Concat(p.all, p.idle)
	p.all, p.closed = nil, true
	p.setIdle(nil)
	p.mu.Unlock()
	for _, e := range all {
		e.kill()
	}
	for _, e := range all {
		<-e.exited
	}
	p.codeMu.Lock()
	defer p.codeMu.Unlock()
	p.code.File.Close()
}

// What all the pools of a process share.
var (
	// Executors that start together slow each other and every running task, and one that
	// waits its turn often finds that another has become idle.
	starting = make(chan struct{}, 2*runtime.GOMAXPROCS(0))
	idlers   atomic.Int64
	spares   sync.Map // has each *Pool with more than one idle executor
)

// take returns an idle executor, or a new one.
func (p *Pool) take(ctx context.Context) (*executor, error) {
	if e, err := p.takeIdle(); e != nil || err != nil {
		return e, err
	}
	if turns.From(ctx) != nil { // its lane must not wait for another
		return p.add(ctx)
	}
	select {
	case starting <- struct{}{}:
		defer func() { <-starting }()
	case <-ctx.Done():
		return nil, ended(ctx)
	}
	if e, err := p.takeIdle(); e != nil || err != nil {
		return e, err
	}
	return p.add(ctx)
}

func (p *Pool) takeIdle() (*executor, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 {
		e := p.idle[len(p.idle)-1]
		if p.setIdle(p.idle[:len(p.idle)-1]); !reap(e) {
			return e, nil
		}
	}
	if p.closed {
		return nil, errClosed
	}
	return nil, nil
}

// put keeps e for another call, unless the process has enough that are idle. A lane keeps
// all of its own, or it would learn how many the others have.
func (p *Pool) put(ctx context.Context, e *executor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || len(p.idle) > 0 && idlers.Load() >= p.cfg.MaxIdle && turns.From(ctx) == nil {
		e.kill()
	} else {
		p.setIdle(append(p.idle, e))
	}
}

func (p *Pool) setIdle(idle []*executor) {
	idlers.Add(int64(len(idle) - len(p.idle)))
	if p.idle = idle; len(idle) > 1 {
		spares.Store(p, nil)
	} else {
		spares.Delete(p)
	}
}

// Trim ends the idle executors that lanes have kept past the process's limit, or each
// function would hold as many as its busiest moment needed. Call it only before a call's first step.
func (p *Pool) Trim() {
	over := func() bool { return idlers.Load() > p.cfg.MaxIdle }
	if !over() {
		return
	}
	trim := func(p *Pool) {
		p.mu.Lock()
		defer p.mu.Unlock()
		for len(p.idle) > 1 && over() {
			p.idle[0].kill()
			p.setIdle(slices.Delete(p.idle, 0, 1))
		}
	}
	for other := range spares.Range {
		if other != p {
			trim(other.(*Pool))
		}
	}
	trim(p)
}
