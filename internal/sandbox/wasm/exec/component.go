package exec

import (
	"bytes"
	"encoding/json"
	"errors"
	"time"

	"example.com/cordon/internal/sandbox/wasm/exec/component"
	"example.com/cordon/internal/sandbox/wasm/wasi"
	"example.com/cordon/internal/sandbox/wasm/wire"
	"example.com/cordon/internal/text"
)

func compileComponent(binary []byte) ([]byte, error) {
	native, err := component.Compile(binary)
	if err != nil {
		return nil, failure{wire.Invalid, err}
	}
	return native, nil
}

// A componentTask is a loaded component.
type componentTask struct {
	*component.Component
	limit int64
	used  bool // its last instance has yet to be freed
}

func loadComponent(native []byte, limit int64) (*componentTask, error) {
	c, err := component.Load(native, limit)
	if errors.Is(err, component.ErrStale) {
		return nil, failure{wire.Stale, err}
	} else if err != nil {
		return nil, failure{wire.Invalid, err}
	}
	return &componentTask{Component: c, limit: limit}, nil
}

// choose learns which export the calls are for, and answers with its signature.
func (c *componentTask) choose(conn *wire.Conn) error {
	f, err := receive(conn, wire.Export)
	if err != nil {
		return err
	}
	found := wire.Signature{Imports: c.Imports()}
	if found.Export, found.Type, err = c.Choose(string(f.Data)); err != nil {
		return failure{wire.Invalid, err}
	}
	if err := json.NewEncoder(conn).Encode(found); err != nil {
		return err
	}
	return conn.Send(wire.Frame{Kind: wire.Done})
}

func (c *componentTask) call(conn *wire.Conn, f wire.Frame, env []string, clock *wire.Clock) error {
	limit, line := time.Duration(f.A), &hostLine{conn: conn, clock: clock}
	cfg := wasi.Config{Log: line, Env: env, Clock: clock, Deadline: clock.Now().Add(limit), Transport: line}
	args, err := readInput(conn, f)
	if err != nil {
		return err
	}
	timer := time.AfterFunc(limit, component.Interrupt)
	err = c.Call(args, func() *wasi.Host { return wasi.NewHost(cfg) }, conn)
	if !timer.Stop() {
		return errTimedOut
	}
	if err != nil {
		return c.explain(err, line.starved)
	}
	c.used = true
	return conn.Send(wire.Frame{Kind: wire.Done})
}

func (c *componentTask) release() {
	if c.used {
		c.Release()
		c.used = false
	}
}

// readInput returns all the input of a Call, valid until the next Receive.
func readInput(conn *wire.Conn, f wire.Frame) (input []byte, err error) {
	if f.B == 1 {
		return f.Data, nil
	}
	for {
		if input = append(input, f.Data...); f.B == 1 {
			return input, nil
		}
		if err := conn.Send(wire.Frame{Kind: wire.Input}); err != nil {
			return nil, err
		}
		if f, err = receive(conn, wire.Reply); err != nil {
			return nil, err
		}
	}
}

func (c *componentTask) explain(err error, starved bool) error {
	_, exited := errors.AsType[wasi.Exit](err)
	switch {
	case errors.Is(err, wasi.ErrTimedOut):
		return errTimedOut
	case errors.Is(err, wasi.ErrCapped), errors.Is(err, component.ErrCapped):
		return failure{wire.Capped, err}
	case errors.Is(err, component.ErrMemory):
		return failure{wire.OutOfMemory, err}
	case errors.Is(err, component.ErrHost):
		return err
	case starved:
		return failf(wire.OutOfMemory, "the task ran out of memory at its limit of %s", text.Size(c.limit))
	case exited:
		return failf(wire.Exited, "%w instead of returning", err)
	}
	return failure{wire.Trapped, err}
}

// A hostLine carries one call's log and HTTP operations to the host.
type hostLine struct {
	conn    *wire.Conn
	clock   *wire.Clock
	starved bool // the task's runtime said that it is out of memory
}

func (l *hostLine) Write(log []byte) (int, error) {
	// What the runtimes of Go, JavaScript, Rust and Python write as they die.
	l.starved = l.starved || bytes.Contains(log, []byte("out of memory")) || bytes.HasPrefix(log, []byte("memory allocation of ")) ||
		bytes.Contains(log, []byte("MemoryError"))
	return len(log), l.conn.Send(wire.Frame{Kind: wire.Log, Data: log}) // at once: the task may be killed
}

func (l *hostLine) Do(op wire.Op, handle uint32, buf []byte) (int, error) {
	if err := l.conn.Send(wire.PackHTTP(op, handle, buf)); err != nil {
		return 0, err
	}
	reply, err := receive(l.conn, wire.Reply)
	l.clock.Hear(reply)
	copy(buf, reply.Data)
	return int(reply.A), err
}
