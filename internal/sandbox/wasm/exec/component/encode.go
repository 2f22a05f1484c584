package component

// #include "api.h"
import "C"

import (
	"encoding/base64"
	"io"
	"math"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/cordon/internal/value"
)

// An encoder writes Wasmtime's values as JSON, a piece at a time, so that the
// host can stop a result that passes its cap. Wasmtime has checked their types.
type encoder struct {
	w   io.Writer
	buf []byte
	err error
}

const pieceSize = 32 << 10

func (e *encoder) write(w io.Writer, t *value.Type, v *val) error {
	e.w, e.err = w, nil
	e.value(t, v)
	if e.flush(); cap(e.buf) > 4*pieceSize {
		e.buf = nil
	}
	return e.err
}

func (e *encoder) flush() {
	if e.err == nil {
		_, e.err = e.w.Write(e.buf)
	}
	e.buf = e.buf[:0]
}

func (e *encoder) raw(s string) { e.buf = append(e.buf, s...) }

func (e *encoder) comma(i int) {
	if i > 0 {
		e.raw(",")
	}
}

func (e *encoder) quote(s []byte) {
	e.buf, _ = jsontext.AppendQuote(e.buf, s) // Wasmtime traps on a string that is not Unicode
}

func (e *encoder) value(t *value.Type, v *val) {
	switch t.Kind {
	case value.List, value.Tuple:
		e.array(t, items(v))
	case value.Record:
		e.raw("{")
		for i, f := range t.Fields {
			e.comma(i)
			e.member(f, &entries(v)[i].val)
		}
		e.raw("}")
	case value.Flags:
		e.raw("[")
		for i := range flagNames(v) {
			e.comma(i)
			e.quote(viewBytes(&flagNames(v)[i]))
		}
		e.raw("]")
	case value.Variant:
		variant := of[C.wasmtime_component_valvariant_t](v)
		e.choice(t.Fields[t.Index(string(viewBytes(&variant.discriminant)))], variant.val)
	case value.Result:
		if result := of[C.wasmtime_component_valresult_t](v); result.is_ok {
			e.choice(t.Fields[0], result.val)
		} else {
			e.choice(t.Fields[1], result.val)
		}
	case value.Option:
		switch some := *of[*val](v); {
		case some == nil:
			e.raw("null")
		case t.Elem.Kind == value.Option:
			e.choice(value.Field{Name: "some", Type: t.Elem}, some)
		default:
			e.value(t.Elem, some)
		}
	default:
		e.leaf(t.Kind, v)
	}
	if len(e.buf) >= pieceSize {
		e.flush()
	}
}

func (e *encoder) array(t *value.Type, list []val) {
	if t.Kind == value.List && t.Elem.Kind == value.U8 {
		e.buf = append(base64.StdEncoding.AppendEncode(append(e.buf, '"'), bytesOf(list)), '"')
		return
	}
	e.raw("[")
	for i := range list {
		if e.comma(i); t.Kind == value.List {
			e.value(t.Elem, &list[i])
		} else {
			e.value(t.Fields[i].Type, &list[i])
		}
	}
	e.raw("]")
}

func (e *encoder) member(f value.Field, v *val) {
	e.quote([]byte(f.Name))
	e.raw(":")
	e.value(f.Type, v)
}

func (e *encoder) choice(f value.Field, payload *val) {
	if f.Type == nil {
		e.quote([]byte(f.Name))
		return
	}
	e.raw("{")
	e.member(f, payload)
	e.raw("}")
}

func (e *encoder) leaf(kind value.Kind, v *val) {
	switch kind {
	case value.Bool:
		e.buf = strconv.AppendBool(e.buf, *of[bool](v))
	case value.String, value.Enum:
		e.quote(viewBytes(of[C.wasm_byte_vec_t](v)))
	case value.Char:
		e.quote([]byte(string(*of[rune](v))))
	case value.F32:
		e.float(float64(*of[float32](v)), 32)
	case value.F64:
		e.float(*of[float64](v), 64)
	case value.S8, value.S16, value.S32, value.S64:
		unused := 64 - kind.Bits()
		e.buf = strconv.AppendInt(e.buf, *of[int64](v)<<unused>>unused, 10)
	default:
		unused := 64 - kind.Bits()
		e.buf = strconv.AppendUint(e.buf, *of[uint64](v)<<unused>>unused, 10)
	}
}

func (e *encoder) float(f float64, bits int) {
	switch {
	case math.IsNaN(f):
		e.raw(`"NaN"`)
	case math.IsInf(f, 1):
		e.raw(`"Infinity"`)
	case math.IsInf(f, -1):
		e.raw(`"-Infinity"`)
	default:
		e.buf = jsontext.AppendFloat(e.buf, f, bits)
	}
}
