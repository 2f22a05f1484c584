package component

import (
	"reflect"
	"testing"
)

// Wasmtime writes these into Go's memory with parts undefined, and the
// collector ends the process on a stray pointer.
func TestUnionsHoldNoGoPointer(t *testing.T) {
	for _, typ := range []reflect.Type{reflect.TypeFor[val](), reflect.TypeFor[valtype](), reflect.TypeFor[item]()} {
		if f, _ := typ.FieldByName("of"); f.Type.Kind() != reflect.Array || f.Type.Elem().Kind() != reflect.Uint8 {
			t.Errorf("%v holds a %v", typ, f.Type)
		}
	}
}
