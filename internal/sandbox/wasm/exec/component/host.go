//nolint:gocritic // dupSubExpr trips on the code that cgo generates
package component

// #include "api.h"
import "C"

import (
	"fmt"
	"runtime/cgo"
	"strings"

	"example.com/cordon/internal/sandbox/wasm/wasi"
)

//export cordonCall
func cordonCall(handle C.uintptr_t, context *C.wasmtime_context_t, args *C.wasmtime_component_val_t, n C.size_t, result *C.wasmtime_component_val_t) *C.wasmtime_error_t {
	b := cgo.Handle(handle).Value().(*binding)
	x := crossing{context: context}
	arguments := x.liftAll(view(&args, n))
	if x.err != nil {
		return b.c.trap(x.err)
	}
	v, err := b.c.host.Call(b.f, arguments)
	switch {
	case err != nil:
		return b.c.trap(err)
	case (result == nil) != (v.Kind == wasi.Other):
		return b.c.trap(fmt.Errorf("%w: it imports a function with the wrong type", wasi.ErrMisuse))
	case result != nil:
		x.lower(result, &v)
	}
	return b.c.trap(x.err)
}

//export cordonDrop
func cordonDrop(handle C.uintptr_t, rep C.uint32_t) *C.wasmtime_error_t {
	b := cgo.Handle(handle).Value().(*binding)
	return b.c.trap(b.c.host.Drop(b.resource, uint32(rep)))
}

// trap keeps err, if there is one, and returns what makes Wasmtime end the call.
func (c *Component) trap(err error) *C.wasmtime_error_t {
	if err == nil {
		return nil
	}
	c.stop = err
	return C.wasmtime_error_new(chars("stopped\x00"))
}

// A crossing converts the values of one call of WASI. It keeps its first error.
// The guest chooses the types of its imports, so an argument may be anything.
type crossing struct {
	context *C.wasmtime_context_t
	err     error
}

func (x *crossing) ok(failure *C.wasmtime_error_t) bool {
	if err := take(failure); err != nil && x.err == nil {
		x.err = fmt.Errorf("%w: %w", wasi.ErrMisuse, err)
	}
	return failure == nil
}

func (x *crossing) liftAll(list []val) []wasi.Value {
	values := make([]wasi.Value, len(list))
	for i := range list {
		values[i] = x.lift(&list[i])
	}
	return values
}

func (x *crossing) liftPayload(v *val) []wasi.Value {
	if v == nil {
		return nil
	}
	return []wasi.Value{x.lift(v)}
}

func bit(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}

func (x *crossing) lift(v *val) wasi.Value {
	switch v.kind {
	case C.WASMTIME_COMPONENT_BOOL:
		return wasi.Value{Kind: wasi.Bool, Num: bit(*of[bool](v))}
	case C.WASMTIME_COMPONENT_U8:
		return wasi.Value{Kind: wasi.U8, Num: uint64(*of[uint8](v))}
	case C.WASMTIME_COMPONENT_U16:
		return wasi.Value{Kind: wasi.U16, Num: uint64(*of[uint16](v))}
	case C.WASMTIME_COMPONENT_U32:
		return wasi.Value{Kind: wasi.U32, Num: uint64(*of[uint32](v))}
	case C.WASMTIME_COMPONENT_U64:
		return wasi.Value{Kind: wasi.U64, Num: *of[uint64](v)}
	case C.WASMTIME_COMPONENT_S32:
		return wasi.Value{Kind: wasi.S32, Num: uint64(*of[int32](v))}
	case C.WASMTIME_COMPONENT_STRING:
		return wasi.Value{Kind: wasi.String, Text: string(viewBytes(of[C.wasm_byte_vec_t](v)))}
	case C.WASMTIME_COMPONENT_ENUM:
		return wasi.Value{Kind: wasi.Enum, Text: string(viewBytes(of[C.wasm_byte_vec_t](v)))}
	case C.WASMTIME_COMPONENT_LIST:
		if list := items(v); len(list) > 0 && list[0].kind == C.WASMTIME_COMPONENT_U8 {
			return wasi.Value{Kind: wasi.Bytes, Data: bytesOf(list)}
		}
		return wasi.Value{Kind: wasi.List, Items: x.liftAll(items(v))}
	case C.WASMTIME_COMPONENT_TUPLE:
		return wasi.Value{Kind: wasi.Tuple, Items: x.liftAll(items(v))}
	case C.WASMTIME_COMPONENT_RECORD:
		record := wasi.Value{Kind: wasi.Record}
		for i := range entries(v) {
			entry := &entries(v)[i]
			record.Names, record.Items = append(record.Names, string(viewBytes(&entry.name))), append(record.Items, x.lift(&entry.val))
		}
		return record
	case C.WASMTIME_COMPONENT_VARIANT:
		variant := of[C.wasmtime_component_valvariant_t](v)
		return wasi.Value{Kind: wasi.Variant, Text: string(viewBytes(&variant.discriminant)), Items: x.liftPayload(variant.val)}
	case C.WASMTIME_COMPONENT_OPTION:
		return wasi.Value{Kind: wasi.Option, Items: x.liftPayload(*of[*val](v))}
	case C.WASMTIME_COMPONENT_RESULT:
		result := of[C.wasmtime_component_valresult_t](v)
		return wasi.Value{Kind: wasi.Result, Num: bit(bool(result.is_ok)), Items: x.liftPayload(result.val)}
	case C.WASMTIME_COMPONENT_RESOURCE:
		return x.liftHandle(*of[*C.wasmtime_component_resource_any_t](v))
	}
	return wasi.Value{}
}

// liftHandle also ends a borrow, which Wasmtime requires of every call.
func (x *crossing) liftHandle(handle *C.wasmtime_component_resource_any_t) wasi.Value {
	var host *C.wasmtime_component_resource_host_t
	if !x.ok(C.wasmtime_component_resource_any_to_host(x.context, handle, &host)) {
		return wasi.Value{}
	}
	defer C.wasmtime_component_resource_host_delete(host)
	v := wasi.Value{
		Kind:     wasi.Borrow,
		Resource: wasi.Resource(C.wasmtime_component_resource_host_type(host)),
		Num:      uint64(C.wasmtime_component_resource_host_rep(host)),
	}
	if C.wasmtime_component_resource_host_owned(host) {
		v.Kind = wasi.Own
	}
	return v
}

var numbers = [...]C.uint8_t{
	wasi.Bool: C.WASMTIME_COMPONENT_BOOL, wasi.U8: C.WASMTIME_COMPONENT_U8, wasi.U16: C.WASMTIME_COMPONENT_U16,
	wasi.U32: C.WASMTIME_COMPONENT_U32, wasi.U64: C.WASMTIME_COMPONENT_U64, wasi.S32: C.WASMTIME_COMPONENT_S32,
}

func (x *crossing) lower(to *val, v *wasi.Value) {
	switch v.Kind {
	case wasi.Bool, wasi.U8, wasi.U16, wasi.U32, wasi.U64, wasi.S32:
		newNumber(to, numbers[v.Kind], v.Num)
	case wasi.String:
		setText(become[C.wasm_byte_vec_t](to, C.WASMTIME_COMPONENT_STRING), strings.ToValidUTF8(v.Text, "\uFFFD"))
	case wasi.Enum:
		setText(become[C.wasm_byte_vec_t](to, C.WASMTIME_COMPONENT_ENUM), v.Text)
	case wasi.Bytes:
		newBytes(to, v.Data)
	case wasi.List:
		x.lowerAll(newList(to, len(v.Items)), v)
	case wasi.Tuple:
		x.lowerAll(newTuple(to, len(v.Items)), v)
	case wasi.Record:
		record := newRecord(to, len(v.Items))
		for i := range record {
			setText(&record[i].name, v.Names[i])
			x.lower(&record[i].val, &v.Items[i])
		}
	case wasi.Variant:
		x.lowerPayload(newVariant(to, v.Text), v)
	case wasi.Option:
		x.lowerPayload(newOption(to), v)
	case wasi.Result:
		x.lowerPayload(newResult(to, v.Num == 1), v)
	case wasi.Own:
		host := C.wasmtime_component_resource_host_new(true, C.uint32_t(v.Num), C.uint32_t(v.Resource))
		defer C.wasmtime_component_resource_host_delete(host)
		var handle *C.wasmtime_component_resource_any_t
		if x.ok(C.wasmtime_component_resource_host_to_any(x.context, host, &handle)) {
			*become[*C.wasmtime_component_resource_any_t](to, C.WASMTIME_COMPONENT_RESOURCE) = handle
		}
	default:
		x.err = fmt.Errorf("%w: WASI returned a value of kind %d", ErrHost, v.Kind)
	}
}

func (x *crossing) lowerAll(to []val, v *wasi.Value) {
	for i := range to {
		x.lower(&to[i], &v.Items[i])
	}
}

func (x *crossing) lowerPayload(to **val, v *wasi.Value) {
	if len(v.Items) > 0 {
		x.lower(box(to), &v.Items[0])
	}
}
