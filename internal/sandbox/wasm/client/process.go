package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/wasm/wire"
	"example.com/cordon/internal/seal"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/turns"
)

// startTime bounds an executor's start and its loading of code.
const startTime = 30 * time.Second

var errStale = errors.New("the native code is for another engine or CPU")

// A process is a running executor, used by one goroutine at a time.
type process struct {
	cmd         *exec.Cmd
	data        int64       // its limit on memory
	pipes       [3]*os.File // our ends of its stdin, stdout and stderr
	conn        *wire.Conn
	exited      chan struct{}
	retired     atomic.Bool
	confinement *seal.Confinement
}

// start returns an executor whose confinement has been measured, with a limit
// of data bytes of memory. It has been sent nothing.
func start(ctx context.Context, path string, data int64) (*process, error) {
	ctx, cancel := context.WithTimeout(ctx, startTime)
	defer cancel()
	p, err := spawn(path, data)
	if err != nil {
		return nil, fault.Host.Errorf("cannot start the executor (install cordon-wasm beside cordon): %w", err)
	}
	err = p.during(ctx, nil, func() error {
		hello, err := p.receive(wire.Hello)
		if err != nil {
			return err
		}
		if hello.A != wire.Version {
			return fault.Host.Errorf("%s is from another version of Cordon: install both together", path)
		}
		plan := seal.ExecutorPlan{OS: runtime.GOOS, Limits: seal.Limits{Data: uint64(data), FileSize: uint64(data), Files: wire.MaxFiles}}
		found := seal.ExecutorEvidence{PID: p.cmd.Process.Pid, Landlock: int(hello.B)}
		if err := p.measure(&plan, &found); err != nil {
			return fault.Seal.Errorf("%w", fault.Refused("cannot measure the executor: %w", err))
		}
		p.confinement, err = seal.Executor(plan, found)
		return err
	})
	if err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func spawn(path string, data int64) (*process, error) {
	p := &process{data: data, exited: make(chan struct{})}
	var theirs [3]*os.File
	for i := range theirs {
		r, w, err := os.Pipe()
		if err != nil {
			p.closePipes()
			return nil, err
		}
		if p.pipes[i], theirs[i] = r, w; i == 0 {
			p.pipes[i], theirs[i] = w, r
		}
		defer theirs[i].Close()
	}
	p.conn = wire.NewConn(p.pipes[1], p.pipes[0])
	p.cmd = &exec.Cmd{
		Path: path, Args: []string{"cordon-wasm", strconv.FormatInt(data, 10)}, Env: []string{},
		Stdin: theirs[0], Stdout: theirs[1], Stderr: theirs[2], SysProcAttr: attributes(),
	}
	started := make(chan error)
	go func() {
		// The parent-death signal comes when the thread that forked ends, so
		// that thread is kept for as long as the child lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := p.cmd.Start()
		started <- err
		if err == nil {
			_ = p.cmd.Wait() // lost reads ProcessState
			close(p.exited)
		}
	}()
	if err := <-started; err != nil {
		p.closePipes()
		return nil, err
	}
	return p, nil
}

// kill ends the executor and any read or write of its pipes. It does not wait
// for the kernel to free its memory. Any goroutine may call it.
func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may be gone already
	p.closePipes()
}

func (p *process) closePipes() {
	for _, f := range p.pipes {
		f.Close()
	}
}

// close kills the executor and waits until it is gone.
func (p *process) close() {
	p.kill()
	<-p.exited
}

func (p *process) alive() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// during runs talk, and ends the executor if ctx ends first. If ctx is that of a
// step that takes turns, so does the executor, with the requests r, which may be nil.
func (p *process) during(ctx context.Context, r *requests, talk func() error) error {
	seat := turns.From(ctx)
	if seat != nil {
		r = cmp.Or(r, new(requests))
		r.actor, r.began = seat.Attach(ctx, paced{p, r})
	}
	retired := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		p.retire(seat)
		close(retired)
	})
	err := talk()
	if seat != nil {
		r.actor.Detach()
	}
	if !stop() {
		<-retired
	}
	if ctx.Err() != nil { // even if talk is done, since the executor may have been left stopped
		return ended(ctx)
	}
	return err
}

// paced is an executor as its lane controls it. A signal stops all of its threads,
// in the task's code, in a host call or in Wasmtime.
type paced struct {
	*process
	*requests
}

func (p paced) Pause()  { p.signal(sigStop) }
func (p paced) Resume() { p.signal(sigCont) }

func (p *process) signal(s os.Signal) { _ = p.cmd.Process.Signal(s) } // it may be gone already

// retire is kill, except that under turns the executor is only stopped at first,
// since the freeing of its memory would show in other lanes.
func (p *process) retire(seat *turns.Seat) {
	if seat == nil {
		p.kill()
	} else if !p.retired.Swap(true) {
		p.signal(sigStop)
		p.closePipes()
		seat.Later(p.kill)
	}
}

// ended returns the error for a context that is done.
func ended(ctx context.Context) error {
	cause := context.Cause(ctx)
	switch {
	case errors.Is(cause, context.DeadlineExceeded):
		return errTimeout
	case errors.Is(ctx.Err(), context.Canceled):
		return fault.Cancelled.Errorf("%w", cause)
	}
	return fault.Timeout.Errorf("%w", cause)
}

var errTimeout = fault.Timeout.Errorf("the task passed its time limit")

// receive returns the next frame if it is of a wanted kind.
func (p *process) receive(want ...wire.Kind) (wire.Frame, error) {
	f, err := p.conn.Receive()
	switch {
	case err != nil:
		return f, p.lost(err)
	case f.Kind == wire.Fail:
		return f, failure(wire.Failure(f.A), text.EscapeLines(string(f.Data[:min(len(f.Data), 2048)])))
	case !slices.Contains(want, f.Kind):
		return f, fault.Crash.Errorf("the executor broke protocol with a frame of kind %d", f.Kind)
	}
	return f, nil
}

func failure(kind wire.Failure, message string) error {
	switch kind {
	case wire.Invalid:
		return fault.Invalid("%s", message)
	case wire.Stale:
		return fmt.Errorf("%w: %s", errStale, message)
	case wire.Trapped:
		return fault.Trap.Errorf("%s", message)
	case wire.Exited:
		return fault.Exit.Errorf("%s", message)
	case wire.TimedOut:
		return errTimeout
	case wire.OutOfMemory:
		return fault.Memory.Errorf("%s", message)
	case wire.Capped:
		return fault.Cap.Errorf("%s", message)
	}
	return fault.Host.Errorf("the executor failed: %s", message)
}

// lost explains a broken pipe by what the executor wrote to its stderr.
func (p *process) lost(err error) error {
	if p.retired.Load() {
		return fault.Crash.Errorf("the executor was stopped")
	}
	_ = p.cmd.Process.Kill() // so that its stderr ends
	last, readErr := io.ReadAll(io.LimitReader(p.pipes[2], 1024))
	if readErr != nil { // kill closed the pipe
		return fault.Crash.Errorf("the executor was killed")
	}
	if bytes.Contains(last, []byte("memory allocation of")) || bytes.Contains(last, []byte("out of memory")) {
		return fault.Memory.Errorf("the executor ran out of memory")
	}
	<-p.exited
	if line, _, _ := bytes.Cut(bytes.TrimSpace(last), []byte("\n")); len(line) > 0 {
		err = errors.New(text.Escape(string(line)))
	}
	return fault.Crash.Errorf("the executor died (%v): %w", p.cmd.ProcessState, err)
}
