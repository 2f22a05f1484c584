package exec

import (
	"errors"
	"strings"
	"time"

	"github.com/bytecodealliance/wasmtime-go/v48"

	"example.com/cordon/internal/sandbox/wasm/wire"
	"example.com/cordon/internal/text"
)

// Caps on one instance, beside its memory.
const (
	maxTables        = 4
	maxTableElements = 1 << 20
)

// A program is a loaded WASI command.
type program struct {
	engine  *wasmtime.Engine
	module  *wasmtime.Module
	linker  *wasmtime.Linker
	initial int64 // bytes of memory at the start
	limit   int64
	buffer  []byte          // for input
	current *instance       // during a call
	store   *wasmtime.Store // of the last call
}

func loadProgram(engine *wasmtime.Engine, native []byte, limit int64) (*program, error) {
	module, err := wasmtime.NewModuleDeserialize(engine, native)
	if err != nil {
		return nil, failure{wire.Stale, err}
	}
	p := &program{engine: engine, module: module, linker: wasmtime.NewLinker(engine), limit: limit, buffer: make([]byte, 0, wire.MaxData)}
	if p.initial, err = checkProgram(module); err != nil {
		return nil, err
	}
	for name, f := range imports {
		module, field, _ := strings.Cut(name, ".")
		if err := p.linker.FuncNew(module, field, funcType(f.signature), p.bind(f)); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// bind makes a host function callable by whichever instance is running.
func (p *program) bind(f hostFunc) func(*wasmtime.Caller, []wasmtime.Val) ([]wasmtime.Val, *wasmtime.Trap) {
	return func(caller *wasmtime.Caller, vals []wasmtime.Val) ([]wasmtime.Val, *wasmtime.Trap) {
		in := p.current
		if in.export == nil {
			if item := caller.GetExport("memory"); item != nil {
				in.export = item.Memory()
				item.Close()
			}
		}
		if in.export != nil {
			in.memory = in.export.UnsafeData(caller) // it may have grown
		}
		var a args // the i64 parameters are all ignored
		for i, v := range vals {
			if v.Kind() == wasmtime.KindI32 {
				a[i] = uint32(v.I32())
			}
		}
		result := f.run(in, a)
		if in.stop != nil {
			return nil, wasmtime.NewTrap("stopped")
		}
		return []wasmtime.Val{wasmtime.ValI32(result)}, nil
	}
}

// call runs a fresh instance. After an error the process must not go on.
func (p *program) call(conn *wire.Conn, f wire.Frame, env []string, clock *wire.Clock) error {
	if p.initial > p.limit {
		return failf(wire.OutOfMemory, "the task starts with %s of memory, past its limit of %s", text.Size(p.initial), text.Size(p.limit))
	}
	in := &instance{conn: conn, env: env, clock: clock, began: clock.Now(), limit: time.Duration(f.A), buffer: p.buffer}
	in.accept(f)
	p.current = in
	store := wasmtime.NewStore(p.engine)
	p.store = store
	store.Limiter(p.limit, maxTableElements, 1, maxTables, 1)
	store.SetEpochDeadline(1)
	timer := time.AfterFunc(in.limit, p.engine.IncrementEpoch)

	running, err := p.linker.Instantiate(store, p.module)
	if err == nil {
		_, err = running.GetFunc(store, "_start").Call(store)
	}
	if !timer.Stop() {
		return errTimedOut
	}
	if in.stop != nil {
		if trap, ok := errors.AsType[*wasmtime.Trap](err); ok {
			trap.Close()
		}
		err = in.stop
	} else if err != nil {
		err = explain(err, running != nil)
	}
	if err == nil || errors.Is(err, errSuccess) {
		return conn.Send(wire.Frame{Kind: wire.Done})
	}
	// A refused memory.grow is no trap, and Wasmtime does not report it. A
	// failure counts as one of memory if the task was near its limit or said so.
	if running != nil {
		if item := running.GetExport(store, "memory"); item != nil && item.Memory() != nil {
			in.starved = in.starved || int64(item.Memory().DataSize(store)) > p.limit-p.limit/16
		}
	}
	if in.starved {
		return failf(wire.OutOfMemory, "the task ran out of memory at its limit of %s", text.Size(p.limit))
	}
	return err
}

func (p *program) release() {
	if p.store != nil {
		p.store.Close()
		p.store = nil
	}
}

// explain keeps the cause of Wasmtime's error, and drops its backtrace.
func explain(err error, instantiated bool) error {
	message := strings.TrimSpace(err.Error())
	message = strings.TrimSpace(message[strings.LastIndexByte(message, '\n')+1:])
	if _, trapped := errors.AsType[*wasmtime.Trap](err); trapped || instantiated {
		return failf(wire.Trapped, "the task trapped: %s", strings.TrimRight(message, "\x00"))
	}
	return failf(wire.Capped, "the task cannot start within its caps: %s", message)
}
