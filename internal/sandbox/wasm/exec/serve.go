// Package exec is the inside of cordon-wasm, and the only package that links
// Wasmtime. It confines its process and then does as the host says.
package exec

import (
	"errors"
	"fmt"
	"io"
	"runtime"

	"github.com/bytecodealliance/wasmtime-go/v48"

	"example.com/cordon/internal/sandbox/wasm/wire"
)

// A failure is an error that the host is told the kind of.
type failure struct {
	kind wire.Failure
	error
}

func failf(kind wire.Failure, format string, args ...any) error {
	return failure{kind, fmt.Errorf(format, args...)}
}

// Serve confines the process, with a limit of data bytes of memory, and does
// one job: it assembles, compiles, or loads a task and runs its calls.
func Serve(in io.Reader, out io.Writer, data uint64) error {
	runtime.GOMAXPROCS(2) // the task and its timer; each thread's stack counts as data
	conn := wire.NewConn(in, out)
	err := serve(conn, data)
	if err == nil || errors.Is(err, io.EOF) {
		return nil
	}
	f, _ := errors.AsType[failure](err)
	message := err.Error()
	err = conn.Send(wire.Frame{Kind: wire.Fail, A: int64(f.kind), Data: []byte(message[:min(len(message), wire.MaxData)])})
	_, _ = conn.Receive() // the host chooses when this process's memory is freed
	return err
}

func serve(conn *wire.Conn, data uint64) error {
	landlock, err := confine(data)
	if err != nil {
		return fmt.Errorf("cannot confine itself: %w", err)
	}
	if err := conn.Send(wire.Frame{Kind: wire.Hello, A: wire.Version, B: int64(landlock)}); err != nil {
		return err
	}
	engine := newEngine()
	f, err := conn.Receive()
	if err != nil {
		return err
	}
	if err := conceal(); err != nil { // the host has measured us by now
		return err
	}
	if f.Kind == wire.Quick {
		engine = newQuickEngine()
		if f, err = conn.Receive(); err != nil {
			return err
		}
	}
	var source []byte
	for f.Kind == wire.Data {
		source = append(source, f.Data...)
		if f, err = conn.Receive(); err != nil {
			return err
		}
	}
	var result []byte
	switch f.Kind {
	case wire.Assemble:
		result, err = assemble(source)
	case wire.Compile:
		if result, err = compile(engine, source); err == nil {
			result, err = strip(result)
		}
	case wire.Load:
		return serveCalls(conn, engine, string(f.Data), f.A, f.B)
	default:
		err = unexpected(f)
	}
	if err != nil {
		return err
	}
	if _, err := conn.Write(result); err != nil {
		return err
	}
	return conn.Send(wire.Frame{Kind: wire.Done})
}

// A loaded task runs each call in a fresh instance. After an error the process must not go on.
type loaded interface {
	call(conn *wire.Conn, f wire.Frame, env []string, clock *wire.Clock) error
	// release frees the last call's instance, if it has not been.
	release()
}

func serveCalls(conn *wire.Conn, engine *wasmtime.Engine, kind string, size, memory int64) error {
	native, free, err := scratch(int(size))
	if err != nil {
		return err
	}
	native = native[:size]
	if err := conn.ReadRaw(native); err != nil {
		return err
	}
	var task loaded
	if kind == "component" {
		task, err = loadComponent(native, memory)
	} else {
		task, err = loadProgram(engine, native, memory)
	}
	if err != nil {
		return err
	}
	if err := conn.Send(wire.Frame{Kind: wire.Done, A: int64(len(native))}); err != nil {
		return err
	}
	free() // Wasmtime has its own copy
	if c, ok := task.(*componentTask); ok {
		if err := c.choose(conn); err != nil {
			return err
		}
	}
	var env []string
	for clock := new(wire.Clock); ; {
		f, err := conn.Receive()
		switch {
		case err != nil:
		case f.Kind == wire.Release:
			task.release()
		case f.Kind == wire.Turns:
			clock = wire.Coarse(conn, f)
		case f.Kind == wire.Env:
			env = append(env, string(f.Data))
		case f.Kind == wire.Call:
			task.release()
			if err = task.call(conn, f, env, clock); err == nil && !clock.IsCoarse() {
				task.release() // after Done is sent, so the host does not wait for it
			}
			env, clock = nil, new(wire.Clock)
		default:
			err = unexpected(f)
		}
		if err != nil {
			return err
		}
	}
}

func receive(conn *wire.Conn, want wire.Kind) (wire.Frame, error) {
	f, err := conn.Receive()
	if err == nil && f.Kind != want {
		err = unexpected(f)
	}
	return f, err
}

func unexpected(f wire.Frame) error { return fmt.Errorf("unexpected frame of kind %d", f.Kind) }
