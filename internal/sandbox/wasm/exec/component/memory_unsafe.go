//nolint:gocritic // dupSubExpr trips on the code that cgo generates
package component

// #include "api.h"
import "C"

import (
	"errors"
	"strings"
	"unsafe"
)

// A val lives in Wasmtime's memory, as does all that it points to, and is
// freed with the value that holds it. A new one is false, so a value that is
// half written can be freed too.
type val = C.wasmtime_component_val_t

// of returns a member of v's union.
func of[T any](v *val) *T { return (*T)(unsafe.Pointer(&v.of)) }

// become gives v a kind, and returns the member for it, zeroed.
func become[T any](v *val, kind C.uint8_t) *T {
	*v = val{kind: kind}
	return of[T](v)
}

// view returns an array in Wasmtime's memory. The pointer of an empty one is
// not valid, and must not reach Go's stack.
func view[T any](data **T, size C.size_t) []T {
	if size == 0 {
		return nil
	}
	return unsafe.Slice(*data, size)
}

func viewBytes(v *C.wasm_byte_vec_t) []byte {
	return view((**byte)(unsafe.Pointer(&v.data)), v.size)
}

// chars lends s to a C function that takes its length too.
func chars(s string) *C.char { return (*C.char)(unsafe.Pointer(unsafe.StringData(s))) }

func octets(b []byte) *C.uint8_t { return (*C.uint8_t)(unsafe.SliceData(b)) }

// setText copies s, which must be UTF-8: Wasmtime aborts on anything else.
func setText[T string | []byte](to *C.wasm_byte_vec_t, s T) {
	b := []byte(s)
	if len(b) == 0 {
		b = []byte{0}
	}
	C.wasm_byte_vec_new(to, C.size_t(len(s)), (*C.char)(unsafe.Pointer(&b[0])))
}

// items returns the elements of a list or tuple, which are laid out alike.
func items(v *val) []val {
	list := of[C.wasmtime_component_vallist_t](v)
	return view(&list.data, list.size)
}

func entries(v *val) []C.wasmtime_component_valrecord_entry_t {
	record := of[C.wasmtime_component_valrecord_t](v)
	return view(&record.data, record.size)
}

func flagNames(v *val) []C.wasm_byte_vec_t {
	flags := of[C.wasmtime_component_valflags_t](v)
	return view(&flags.data, flags.size)
}

func newList(v *val, n int) []val {
	C.wasmtime_component_vallist_new_uninit(become[C.wasmtime_component_vallist_t](v, C.WASMTIME_COMPONENT_LIST), C.size_t(n))
	return items(v)
}

func newTuple(v *val, n int) []val {
	C.wasmtime_component_valtuple_new_uninit(become[C.wasmtime_component_valtuple_t](v, C.WASMTIME_COMPONENT_TUPLE), C.size_t(n))
	return items(v)
}

func newRecord(v *val, n int) []C.wasmtime_component_valrecord_entry_t {
	C.wasmtime_component_valrecord_new_uninit(become[C.wasmtime_component_valrecord_t](v, C.WASMTIME_COMPONENT_RECORD), C.size_t(n))
	return entries(v)
}

func newBytes(v *val, data []byte) {
	list := newList(v, len(data))
	for i, b := range data {
		list[i].kind, list[i].of[0] = C.WASMTIME_COMPONENT_U8, b
	}
}

func bytesOf(list []val) []byte {
	data := make([]byte, len(list))
	for i := range list {
		data[i] = list[i].of[0]
	}
	return data
}

// newVariant, newResult and newOption return where a payload would go; see box.
func newVariant(v *val, name string) **val {
	variant := become[C.wasmtime_component_valvariant_t](v, C.WASMTIME_COMPONENT_VARIANT)
	setText(&variant.discriminant, name)
	return &variant.val
}

func newResult(v *val, ok bool) **val {
	result := become[C.wasmtime_component_valresult_t](v, C.WASMTIME_COMPONENT_RESULT)
	result.is_ok = C.bool(ok)
	return &result.val
}

func newOption(v *val) **val { return become[*val](v, C.WASMTIME_COMPONENT_OPTION) }

func box(payload **val) *val {
	*payload = C.wasmtime_component_val_new(new(val))
	return *payload
}

// newNumber sets an integer or char, whose low bytes come first on every
// system that Wasmtime is shipped for.
func newNumber(v *val, kind C.uint8_t, n uint64) { *become[uint64](v, kind) = n }

// take frees an error and returns its causes, without Wasmtime's backtrace.
func take(err *C.wasmtime_error_t) error {
	if err == nil {
		return nil
	}
	defer C.wasmtime_error_delete(err)
	var vec C.wasm_byte_vec_t
	C.wasmtime_error_message(err, &vec)
	defer C.wasm_byte_vec_delete(&vec)
	message := string(viewBytes(&vec))
	if strings.HasPrefix(message, "error while executing") {
		message = strings.TrimSpace(message)
		message = message[strings.LastIndexByte(message, '\n')+1:]
	}
	return errors.New(strings.Join(strings.Fields(strings.Replace(message, "\n\nCaused by:", ":", 1)), " "))
}

// A name is where C returns a string that a type owns.
type name struct {
	data *C.char
	size C.size_t
}

func (n *name) String() string { return C.GoStringN(n.data, C.int(n.size)) }

// An item is the type of an import or export.
type item = C.wasmtime_component_item_t

func itemAs[P any](it *item) P { return *(*P)(unsafe.Pointer(&it.of)) }

func typeAs[P any](vt *valtype) P { return *(*P)(unsafe.Pointer(&vt.of)) }
