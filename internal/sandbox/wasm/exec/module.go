package exec

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"github.com/bytecodealliance/wasmtime-go/v48"

	"example.com/cordon/internal/sandbox/wasm/wire"
)

func newEngine() *wasmtime.Engine { return wasmtime.NewEngineWithConfig(settings()) }

// newQuickEngine compiles with Winch, in one pass, to slower code. Neither engine loads the other's code.
func newQuickEngine() *wasmtime.Engine {
	const winch = 2 // WASMTIME_STRATEGY_WINCH, which wasmtime-go does not name
	cfg := settings()
	cfg.SetStrategy(winch)
	return wasmtime.NewEngineWithConfig(cfg)
}

// settings are those that wire.Version stands for. Wasmtime's limiter
// counts each memory apart, so all ways to have a second one are off.
func settings() *wasmtime.Config {
	cfg := wasmtime.NewConfig()
	cfg.SetEpochInterruption(true)
	cfg.SetNativeUnwindInfo(false) // only native debuggers use it, and it is slow to register

	cfg.SetWasmMultiMemory(false)
	cfg.SetWasmMemory64(false)
	cfg.SetWasmThreads(false)
	cfg.SetGCSupport(false)
	cfg.SetWasmGC(false)
	cfg.SetWasmFunctionReferences(false)
	cfg.SetWasmExceptions(false)
	cfg.SetWasmTailCall(false)
	cfg.SetWasmRelaxedSIMD(false)
	cfg.SetWasmSIMD(false) // signature relies on it: Wasmtime aborts when asked the kind of a v128
	return cfg
}

func assemble(source []byte) ([]byte, error) {
	if !utf8.Valid(source) {
		return nil, failf(wire.Invalid, "neither a WebAssembly binary nor UTF-8 text")
	}
	binary, err := wasmtime.Wat2Wasm(string(source))
	if err != nil {
		return nil, failf(wire.Invalid, "not valid WebAssembly text: %w", err)
	}
	return binary, nil
}

func compile(engine *wasmtime.Engine, binary []byte) ([]byte, error) {
	if wire.IsComponent(binary) {
		return compileComponent(binary)
	}
	module, err := wasmtime.NewModule(engine, joinSegments(binary))
	if err != nil {
		return nil, failf(wire.Invalid, "not a valid WebAssembly module: %s", strings.Join(strings.Fields(err.Error()), " "))
	}
	if _, err := checkProgram(module); err != nil {
		return nil, err
	}
	return module.Serialize()
}

// checkProgram refuses what is not a WASI command that imports only what we
// provide. It returns the bytes of memory that the module starts with.
func checkProgram(module *wasmtime.Module) (memory int64, err error) {
	for _, item := range module.Imports() {
		name := item.Module() + "."
		if n := item.Name(); n != nil {
			name += *n
		}
		want, ok := imports[name]
		if !ok {
			return 0, failf(wire.Invalid, "it imports %.200q, but a program may import only WASI preview 1 and cordon.http", name)
		}
		if signature(item.Type().FuncType()) != want.signature {
			return 0, failf(wire.Invalid, "it imports %q with the wrong type", name)
		}
	}
	start := false
	for _, item := range module.Exports() {
		switch item.Name() {
		case "_start":
			start = signature(item.Type().FuncType()) == ":"
		case "memory":
			if t := item.Type().MemoryType(); t != nil {
				memory = int64(t.Minimum()) << 16
			}
		}
	}
	if !start {
		return 0, failf(wire.Invalid, `it exports no function "_start" without parameters and results: build it as a WASI command`)
	}
	return memory, nil
}

// signature writes a type as the table of imports does: parameters, a colon
// and results, with i for i32 and I for i64.
func signature(t *wasmtime.FuncType) string {
	if t == nil {
		return ""
	}
	letters := func(types []*wasmtime.ValType) string {
		s := bytes.Repeat([]byte("?"), len(types))
		for i, t := range types {
			switch t.Kind() {
			case wasmtime.KindI32:
				s[i] = 'i'
			case wasmtime.KindI64:
				s[i] = 'I'
			}
		}
		return string(s)
	}
	return letters(t.Params()) + ":" + letters(t.Results())
}

func funcType(signature string) *wasmtime.FuncType {
	types := func(letters string) (types []*wasmtime.ValType) {
		for _, letter := range letters {
			kind := wasmtime.KindI32
			if letter == 'I' {
				kind = wasmtime.KindI64
			}
			types = append(types, wasmtime.NewValType(kind))
		}
		return types
	}
	params, results, _ := strings.Cut(signature, ":")
	return wasmtime.NewFuncType(types(params), types(results))
}
