package component

// #include "api.h"
import "C"

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/cordon/internal/value"
)

// maxArgumentValues caps the parts of one call's arguments. The C API spends
// 80 bytes on each, even on one byte of a list<u8>.
const maxArgumentValues = 2 << 20

const bulkAdvice = "each byte of a list<u8> counts, so pass bulk data as a string, or to a program task, or as a file"

var errArgument = fmt.Errorf("%w: an argument is not of its type", ErrHost)

var integers = map[value.Kind]C.uint8_t{
	value.U8: C.WASMTIME_COMPONENT_U8, value.U16: C.WASMTIME_COMPONENT_U16,
	value.U32: C.WASMTIME_COMPONENT_U32, value.U64: C.WASMTIME_COMPONENT_U64,
	value.S8: C.WASMTIME_COMPONENT_S8, value.S16: C.WASMTIME_COMPONENT_S16,
	value.S32: C.WASMTIME_COMPONENT_S32, value.S64: C.WASMTIME_COMPONENT_S64,
}

// A decoder turns canonical JSON into Wasmtime's values.
type decoder struct{ left int }

func (d *decoder) spend(n int) error {
	if d.left -= n; d.left < 0 {
		return fmt.Errorf("%w: a component's arguments may hold 2,097,152 list elements and fields; %s", ErrCapped, bulkAdvice)
	}
	return nil
}

func (d *decoder) value(to *val, t *value.Type, v value.Value) error {
	switch t.Kind {
	case value.List:
		return d.list(to, t, v)
	case value.Record, value.Tuple:
		return d.members(to, t, v)
	case value.Option, value.Result, value.Variant:
		return d.choice(to, t, v)
	case value.Flags:
		return d.flags(to, v)
	}
	if err := leaf(to, t.Kind, v); err != nil {
		return errArgument
	}
	return nil
}

func (d *decoder) flags(to *val, v value.Value) error {
	names := bytes.FieldsFunc(v, func(r rune) bool { return r == '[' || r == '"' || r == ',' || r == ']' })
	if err := d.spend(len(names)); err != nil {
		return err
	}
	if !utf8.Valid(v) {
		return errArgument
	}
	C.wasmtime_component_valflags_new_uninit(become[C.wasmtime_component_valflags_t](to, C.WASMTIME_COMPONENT_FLAGS), C.size_t(len(names)))
	for i, name := range names {
		setText(&flagNames(to)[i], name)
	}
	return nil
}

func (d *decoder) list(to *val, t *value.Type, v value.Value) error {
	if t.Elem.Kind == value.U8 {
		encoded := bytes.Trim(v, `"=`)
		if err := d.spend(base64.RawStdEncoding.DecodedLen(len(encoded))); err != nil {
			return err
		}
		data, err := base64.RawStdEncoding.AppendDecode(nil, encoded)
		newBytes(to, data)
		return err
	}
	n := 0
	for range v.Elements(t) {
		if n++; n > d.left {
			break
		}
	}
	if err := d.spend(n); err != nil {
		return err
	}
	list := newList(to, n)
	for element := range v.Elements(t) {
		if err := d.value(&list[0], t.Elem, element); err != nil {
			return err
		}
		list = list[1:]
	}
	return nil
}

func (d *decoder) members(to *val, t *value.Type, v value.Value) error {
	if err := d.spend(len(t.Fields)); err != nil {
		return err
	}
	if t.Kind == value.Tuple {
		newTuple(to, len(t.Fields))
	} else {
		newRecord(to, len(t.Fields))
	}
	for i, member := range v.Members(t) {
		var slot *val
		if t.Kind == value.Tuple {
			slot = &items(to)[i]
		} else {
			entry := &entries(to)[i]
			setText(&entry.name, t.Fields[i].Name)
			slot = &entry.val
		}
		if err := d.value(slot, t.Fields[i].Type, member); err != nil {
			return err
		}
	}
	return nil
}

func (d *decoder) choice(to *val, t *value.Type, v value.Value) error {
	name, payload := v.Case(t)
	var slot **val
	var inner *value.Type
	if t.Kind == value.Option {
		if slot = newOption(to); name == "some" {
			inner = t.Elem
		}
	} else {
		i := t.Index(name)
		if i < 0 {
			return errArgument
		}
		if inner = t.Fields[i].Type; t.Kind == value.Result {
			slot = newResult(to, i == 0)
		} else {
			slot = newVariant(to, name)
		}
	}
	if inner == nil {
		return nil
	}
	if err := d.spend(1); err != nil {
		return err
	}
	return d.value(box(slot), inner, payload)
}

func leaf(to *val, kind value.Kind, v value.Value) error {
	switch kind {
	case value.Bool:
		*become[bool](to, C.WASMTIME_COMPONENT_BOOL) = string(v) == "true"
		return nil
	case value.F32, value.F64:
		f, err := strconv.ParseFloat(string(bytes.Trim(v, `"`)), kind.Bits())
		if kind == value.F32 {
			*become[float32](to, C.WASMTIME_COMPONENT_F32) = float32(f)
		} else {
			*become[float64](to, C.WASMTIME_COMPONENT_F64) = f
		}
		return err
	case value.String, value.Enum, value.Char:
		s, err := jsontext.AppendUnquote(nil, v) // refuses what is not UTF-8
		switch {
		case err != nil:
		case kind == value.String:
			setText(become[C.wasm_byte_vec_t](to, C.WASMTIME_COMPONENT_STRING), s)
		case kind == value.Enum:
			setText(become[C.wasm_byte_vec_t](to, C.WASMTIME_COMPONENT_ENUM), s)
		default:
			r, _ := utf8.DecodeRune(s)
			newNumber(to, C.WASMTIME_COMPONENT_CHAR, uint64(r))
		}
		return err
	case value.S8, value.S16, value.S32, value.S64:
		n, err := strconv.ParseInt(string(v), 10, kind.Bits())
		newNumber(to, integers[kind], uint64(n))
		return err
	}
	n, err := strconv.ParseUint(string(v), 10, kind.Bits())
	newNumber(to, integers[kind], n)
	return err
}
