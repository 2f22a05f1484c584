package exec

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/bytecodealliance/wasmtime-go/v48"
)

// scattered assembles a command with count segments over about 500 bytes each,
// and returns the memory that they make.
func scattered(t *testing.T, count int, fields string) (module, memory []byte) {
	memory = make([]byte, 400<<16)
	var source strings.Builder
	for i := range count {
		at := i*500 + i*i%499
		memory[at] = byte('a' + i%26)
		fmt.Fprintf(&source, `(data (i32.const %d) "%c")`, at, memory[at])
	}
	module, err := assemble([]byte(`(module (memory (export "memory") 400) (func (export "_start"))` + source.String() + fields + `)`))
	if err != nil {
		t.Fatal(err)
	}
	return module, memory
}

func TestManySegmentsCompile(t *testing.T) {
	binary, want := scattered(t, 40_000, "")
	engine := newEngine()
	native, err := compile(engine, binary)
	if err != nil {
		t.Fatal(err)
	}
	module, err := wasmtime.NewModuleDeserialize(engine, native)
	if err != nil {
		t.Fatal(err)
	}
	store := wasmtime.NewStore(engine)
	defer store.Close()
	store.SetEpochDeadline(1)
	instance, err := wasmtime.NewInstance(store, module, nil)
	if err != nil {
		t.Fatal(err)
	}
	if !bytes.Equal(instance.GetExport(store, "memory").Memory().UnsafeData(store), want) {
		t.Error("the memory differs")
	}
}

func TestOtherSegmentsAreLeftAlone(t *testing.T) {
	for name, fields := range map[string]string{
		"overlapping":      `(data (i32.const 0) "x")`,
		"passive":          `(data "x")`,
		"negative":         `(data (i32.const -2000000000) "x")`,
		"computed":         `(data (offset i32.const 9000000 i32.const 1 i32.add) "x")`,
		"named by index":   `(func (data.drop 0))`,
		"in second memory": `(memory 400) (data (memory 1) (i32.const 9000000) "x")`,
	} {
		if module, _ := scattered(t, maxSegments+1, fields); !bytes.Equal(joinSegments(module), module) {
			t.Errorf("%s: changed", name)
		}
	}
	module, _ := scattered(t, maxSegments+1, "")
	if bytes.Equal(joinSegments(module), module) {
		t.Error("the plain module is unchanged too")
	}
	for _, size := range []int{0, 7, 9, 100, len(module) - 1} {
		if !bytes.Equal(joinSegments(module[:size]), module[:size]) {
			t.Errorf("cut to %d bytes: changed", size)
		}
	}
}
