//nolint:gocritic // dupSubExpr trips on the code that cgo generates
package component

// #include "api.h"
import "C"

import (
	"errors"
	"fmt"
	"strconv"

	"example.com/cordon/internal/value"
)

type valtype = C.wasmtime_component_valtype_t

var kinds = map[C.uint8_t]value.Kind{
	C.WASMTIME_COMPONENT_VALTYPE_BOOL:    value.Bool,
	C.WASMTIME_COMPONENT_VALTYPE_S8:      value.S8,
	C.WASMTIME_COMPONENT_VALTYPE_S16:     value.S16,
	C.WASMTIME_COMPONENT_VALTYPE_S32:     value.S32,
	C.WASMTIME_COMPONENT_VALTYPE_S64:     value.S64,
	C.WASMTIME_COMPONENT_VALTYPE_U8:      value.U8,
	C.WASMTIME_COMPONENT_VALTYPE_U16:     value.U16,
	C.WASMTIME_COMPONENT_VALTYPE_U32:     value.U32,
	C.WASMTIME_COMPONENT_VALTYPE_U64:     value.U64,
	C.WASMTIME_COMPONENT_VALTYPE_F32:     value.F32,
	C.WASMTIME_COMPONENT_VALTYPE_F64:     value.F64,
	C.WASMTIME_COMPONENT_VALTYPE_CHAR:    value.Char,
	C.WASMTIME_COMPONENT_VALTYPE_STRING:  value.String,
	C.WASMTIME_COMPONENT_VALTYPE_LIST:    value.List,
	C.WASMTIME_COMPONENT_VALTYPE_RECORD:  value.Record,
	C.WASMTIME_COMPONENT_VALTYPE_TUPLE:   value.Tuple,
	C.WASMTIME_COMPONENT_VALTYPE_VARIANT: value.Variant,
	C.WASMTIME_COMPONENT_VALTYPE_ENUM:    value.Enum,
	C.WASMTIME_COMPONENT_VALTYPE_OPTION:  value.Option,
	C.WASMTIME_COMPONENT_VALTYPE_RESULT:  value.Result,
	C.WASMTIME_COMPONENT_VALTYPE_FLAGS:   value.Flags,
}

// A typeReader writes out Wasmtime's types. A small binary can stand for a
// huge type, so it stops at the limits of package value, or its first error.
type typeReader struct {
	nodes int
	err   error
}

func readFunc(t *C.wasmtime_component_func_type_t) (value.Func, error) {
	var r typeReader
	f := value.Func{Params: r.fields(func(i C.size_t, n *name, vt *valtype) (C.bool, C.bool) {
		return C.wasmtime_component_func_type_param_nth(t, i, &n.data, &n.size, vt), true
	})}
	if vt := new(valtype); C.wasmtime_component_func_type_result(t, vt) {
		f.Result = r.take(vt)
	}
	if r.err != nil {
		return value.Func{}, r.err
	}
	return f, f.Check()
}

// fields reads the parts that nth finds. It numbers those without a name.
func (r *typeReader) fields(nth func(i C.size_t, n *name, vt *valtype) (found, typed C.bool)) (fields []value.Field) {
	for r.err == nil {
		n, vt := new(name), new(valtype)
		found, typed := nth(C.size_t(len(fields)), n, vt)
		if !found {
			break
		}
		f := value.Field{Name: n.String()}
		if f.Name == "" {
			f.Name = strconv.Itoa(len(fields))
		} else {
			r.err = value.CheckName(f.Name)
		}
		if r.count(); typed {
			f.Type = r.take(vt)
		}
		fields = append(fields, f)
	}
	return fields
}

func (r *typeReader) count() {
	if r.nodes++; r.nodes > value.MaxNodes {
		r.err = fmt.Errorf("the signature has more than %d parts once its types are written out", value.MaxNodes)
	}
}

// take reads a type and frees it.
func (r *typeReader) take(vt *valtype) *value.Type {
	defer C.wasmtime_component_valtype_delete(vt)
	if r.err != nil {
		return nil
	}
	t, inner := &value.Type{Kind: kinds[vt.kind]}, new(valtype)
	switch t.Kind {
	case "":
		r.err = errors.New("it takes or returns a resource, stream or future, and only values pass between steps")
	case value.List:
		C.wasmtime_component_list_type_element(typeAs[*C.wasmtime_component_list_type_t](vt), inner)
		r.count()
		t.Elem = r.take(inner)
	case value.Option:
		C.wasmtime_component_option_type_ty(typeAs[*C.wasmtime_component_option_type_t](vt), inner)
		r.count()
		t.Elem = r.take(inner)
	case value.Result:
		t.Fields = []value.Field{{Name: "ok"}, {Name: "err"}}
		if r.count(); C.wasmtime_component_result_type_ok(typeAs[*C.wasmtime_component_result_type_t](vt), inner) {
			t.Fields[0].Type = r.take(inner)
		}
		if r.count(); C.wasmtime_component_result_type_err(typeAs[*C.wasmtime_component_result_type_t](vt), inner) {
			t.Fields[1].Type = r.take(inner)
		}
	case value.Record:
		t.Fields = r.fields(func(i C.size_t, n *name, part *valtype) (C.bool, C.bool) {
			return C.wasmtime_component_record_type_field_nth(typeAs[*C.wasmtime_component_record_type_t](vt), i, &n.data, &n.size, part), true
		})
	case value.Tuple:
		t.Fields = r.fields(func(i C.size_t, _ *name, part *valtype) (C.bool, C.bool) {
			return C.wasmtime_component_tuple_type_types_nth(typeAs[*C.wasmtime_component_tuple_type_t](vt), i, part), true
		})
	case value.Variant:
		t.Fields = r.fields(func(i C.size_t, n *name, part *valtype) (found, typed C.bool) {
			found = C.wasmtime_component_variant_type_case_nth(typeAs[*C.wasmtime_component_variant_type_t](vt), i, &n.data, &n.size, &typed, part)
			return found, typed
		})
	case value.Enum:
		t.Fields = r.fields(func(i C.size_t, n *name, _ *valtype) (C.bool, C.bool) {
			return C.wasmtime_component_enum_type_names_nth(typeAs[*C.wasmtime_component_enum_type_t](vt), i, &n.data, &n.size), false
		})
	case value.Flags:
		t.Fields = r.fields(func(i C.size_t, n *name, _ *valtype) (C.bool, C.bool) {
			return C.wasmtime_component_flags_type_names_nth(typeAs[*C.wasmtime_component_flags_type_t](vt), i, &n.data, &n.size), false
		})
	}
	return t
}
