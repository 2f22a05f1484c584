// Package component runs WebAssembly components through Wasmtime's C API,
// which wasmtime-go links but does not wrap. It is the only package with C
// declarations of its own.
//
//nolint:gocritic // dupSubExpr trips on the code that cgo generates
package component

// #include "api.h"
import "C"

import (
	"errors"
	"fmt"
	"io"
	"strings"

	_ "github.com/bytecodealliance/wasmtime-go/v48" // the library

	"example.com/cordon/internal/sandbox/wasm/wasi"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

// Caps on one instance, beside its memory.
const (
	maxMemories      = 8
	maxInstances     = 256
	maxTables        = 32
	maxTableElements = 1 << 17
)

// Causes of failure. Any other error is a flaw in the component, or comes from package wasi.
var (
	ErrStale  = errors.New("the native code is for another engine or CPU")
	ErrMemory = errors.New("the task needs more memory than its limit")
	ErrHost   = errors.New("the host broke protocol")
	ErrCapped = errors.New("the task passed a cap")
)

// Interrupt makes the running call trap. Any goroutine may call it.
func Interrupt() { C.wasmtime_engine_increment_epoch(engine()) }

// A Component is loaded code, which stays for the life of the process. It is
// not safe for concurrent use.
type Component struct {
	code    *C.wasmtime_component_t
	linker  *C.wasmtime_component_linker_t
	imports []string

	export *C.wasmtime_component_export_index_t
	typ    value.Func

	limit    int64 // bytes, shared equally by the memories
	memories int64 // as many as it has been seen to need

	// The state of one call.
	store  *C.wasmtime_store_t
	values *val // a list: the arguments, then the result
	host   *wasi.Host
	stop   error // why a host function made the task trap
	out    encoder
}

// Compile checks a binary and its imports, and returns its native code.
func Compile(binary []byte) ([]byte, error) {
	var code *C.wasmtime_component_t
	if err := take(C.wasmtime_component_new(engine(), octets(binary), C.size_t(len(binary)), &code)); err != nil {
		return nil, fmt.Errorf("not a valid WebAssembly component: %w", err)
	}
	defer C.wasmtime_component_delete(code)
	c := &Component{code: code}
	err := c.link()
	C.wasmtime_component_linker_delete(c.linker)
	if err != nil {
		return nil, err
	}
	if !c.hasFunction() {
		return nil, errors.New("the component exports no function")
	}
	var native C.wasm_byte_vec_t
	if err := take(C.wasmtime_component_serialize(code, &native)); err != nil {
		return nil, err
	}
	defer C.wasm_byte_vec_delete(&native)
	return append([]byte(nil), viewBytes(&native)...), nil
}

// Load copies native code, which it trusts to be Compile's, and links its
// imports. Each instance may have limit bytes of memory.
func Load(native []byte, limit int64) (*Component, error) {
	var code *C.wasmtime_component_t
	if err := take(C.wasmtime_component_deserialize(engine(), octets(native), C.size_t(len(native)), &code)); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrStale, err)
	}
	c := &Component{code: code, limit: limit, memories: 1, values: C.wasmtime_component_val_new(new(val))}
	return c, c.link()
}

// Imports lists the interfaces that were linked to package wasi.
func (c *Component) Imports() []string { return c.imports }

// Call runs the chosen export in a fresh instance, and writes its result to w
// as JSON. args is the record of its parameters. newHost is called for each
// attempt to instantiate. Release must follow, once the caller can spare the time.
func (c *Component) Call(args value.Value, newHost func() *wasi.Host, w io.Writer) error {
	c.stop = nil
	params, results := len(c.typ.Params), 0
	if c.typ.Result != nil {
		results = 1
	}
	values := newList(c.values, params+1)
	d := decoder{left: maxArgumentValues}
	for i, arg := range args.Members(c.typ.Input()) {
		if err := d.value(&values[i], c.typ.Params[i].Type, arg); err != nil {
			return err
		}
	}
	context, f, err := c.instantiate(newHost)
	if err != nil {
		return err
	}
	if err := take(C.wasmtime_component_func_call(f, context, &values[0], C.size_t(params), &values[params], C.size_t(results))); err != nil {
		return c.explain(err)
	}
	if results == 0 {
		return nil
	}
	return c.out.write(w, c.typ.Result, &values[params])
}

// Release frees the last call's instance and values.
func (c *Component) Release() {
	C.wasmtime_component_val_delete(c.values)
	*c.values = val{}
	c.dropStore()
}

func (c *Component) dropStore() {
	if c.store != nil {
		C.wasmtime_store_delete(c.store)
	}
	c.store, c.host = nil, nil
}

// instantiate keeps the sum of the memories within the limit. Wasmtime limits
// each one apart and does not say how many there will be, so an instance that
// wants another is started again with smaller shares.
func (c *Component) instantiate(newHost func() *wasi.Host) (*C.wasmtime_context_t, *C.wasmtime_component_func_t, error) {
	c.store, c.host = C.wasmtime_store_new(engine(), nil, nil), newHost()
	C.wasmtime_store_limiter(c.store, C.int64_t(c.limit/c.memories), maxTableElements, maxInstances, maxTables, C.int64_t(c.memories))
	context := C.wasmtime_store_context(c.store)
	C.wasmtime_context_set_epoch_deadline(context, 1)
	var instance C.wasmtime_component_instance_t
	if err := take(C.wasmtime_component_linker_instantiate(c.linker, context, c.code, &instance)); err != nil {
		if c.memories < maxMemories && strings.Contains(err.Error(), "memory count too high") {
			c.memories++
			c.dropStore()
			return c.instantiate(newHost)
		}
		return nil, nil, c.explain(err)
	}
	f := new(C.wasmtime_component_func_t)
	if !C.wasmtime_component_instance_get_func(&instance, context, c.export, f) {
		return nil, nil, errors.New("the export is not a function")
	}
	return context, f, nil
}

// explain finds the cause of Wasmtime's error, which only its text tells.
func (c *Component) explain(err error) error {
	switch message := err.Error(); {
	case c.stop != nil:
		return c.stop
	case strings.Contains(message, "exceeds memory limits"):
		return fmt.Errorf("%w of %s to start", ErrMemory, text.Size(c.limit))
	case strings.Contains(message, "out of memory (failed to allocate"): // Wasmtime met the limit on the whole process
		return fmt.Errorf("%w of %s", ErrMemory, text.Size(c.limit))
	case strings.Contains(message, "memory count too high"):
		return fmt.Errorf("%w: it has more than %d memories", ErrCapped, maxMemories)
	case strings.Contains(message, "count too high"), strings.Contains(message, "exceeds table limits"):
		return fmt.Errorf("%w: %w", ErrCapped, err)
	case strings.Contains(message, "too much data is being copied"):
		return fmt.Errorf("%w: a value that it hands over may hold 2,796,202 list elements or 128 MiB of text; %s", ErrCapped, bulkAdvice)
	}
	return fmt.Errorf("the task trapped: %w", err)
}
