package client

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/value"
	"example.com/cordon/internal/value/valuetest"
)

// echo is a component whose function returns its one argument. That is a tuple
// too wide for registers, so both are the same bytes in memory.
func echo(members ...*value.Type) (string, *value.Type) {
	whole := &value.Type{Kind: value.Tuple}
	for i := range max(len(members), 17) {
		whole.Fields = append(whole.Fields, value.Field{Name: strconv.Itoa(i), Type: &value.Type{Kind: value.U8}})
		if i < len(members) {
			whole.Fields[i].Type = members[i]
		}
	}
	var w typeWriter
	name := w.declare(whole)
	return `(component ` + w.String() + `
	(core module $m (memory (export "memory") 128) (global $free (mut i32) (i32.const 8))
		(func (export "realloc") (param i32 i32 i32 i32) (result i32)
			(global.get $free)
			(global.set $free (i32.and (i32.add (global.get $free) (i32.add (local.get 3) (i32.const 7))) (i32.const -8))))
		(func (export "echo") (param i32) (result i32) (local.get 0)))
	(core instance $i (instantiate $m))
	(func (export "echo") (param "v" ` + name + `) (result ` + name + `)
		(canon lift (core func $i "echo") (memory $i "memory") (realloc (func $i "realloc")))))`, whole
}

// padded is the argument of echo for fewer than 17 members.
func padded(members ...string) Call {
	return Call{Args: []value.Value{[]byte("[" + strings.Join(members, ",") + strings.Repeat(",0", 17-len(members)) + "]")}}
}

type typeWriter struct {
	strings.Builder
	count int
}

// declare writes t in the text format, and returns its name.
func (w *typeWriter) declare(t *value.Type) string {
	if t == nil {
		return ""
	}
	parts := w.declare(t.Elem)
	for _, f := range t.Fields {
		switch inner := w.declare(f.Type); {
		case t.Kind == value.Record:
			parts += fmt.Sprintf("(field %q %s)", f.Name, inner)
		case t.Kind == value.Variant:
			parts += fmt.Sprintf("(case %q %s)", f.Name, inner)
		case t.Kind == value.Enum, t.Kind == value.Flags:
			parts += fmt.Sprintf(" %q", f.Name)
		case f.Name == "err" && inner != "":
			parts += " (error " + inner + ")"
		default:
			parts += " " + inner
		}
	}
	if parts == "" {
		return string(t.Kind)
	}
	w.count++
	fmt.Fprintf(w, "(type $d%d (%s %s)) (export $t%[1]d \"t%[1]d\" (type $d%[1]d))\n", w.count, t.Kind, parts)
	return fmt.Sprintf("$t%d", w.count)
}

func TestComponentRoundTripsEveryType(t *testing.T) {
	members := []*value.Type{
		{Kind: value.List, Elem: &value.Type{Kind: value.U8}},
		{Kind: value.Option, Elem: &value.Type{Kind: value.Option, Elem: &value.Type{Kind: value.String}}},
	}
	for seed := range 200 {
		members = append(members, valuetest.Type(3).Example(seed))
	}
	source, whole := echo(members...)
	for kind := range strings.FieldsSeq("bool u8 u16 u32 u64 s8 s16 s32 s64 f32 f64 char string list option record variant result enum flags") {
		if !whole.Has(value.Kind(kind)) {
			t.Errorf("the seeds give no %s", kind)
		}
	}
	p := componentPool(t, config(t), source, "")
	if !p.task.Type.Result.Equal(whole) {
		t.Fatalf("the type was read as %v, want %v", p.task.Type.Result, whole)
	}
	for seed := range 100 {
		want := valuetest.Value(whole).Example(seed)
		if got, _, err := p.Run(t.Context(), Call{Args: []value.Value{want}}); !bytes.Equal(got, want) {
			t.Fatalf("seed %d: %v\n got %s\nwant %s", seed, err, got, want)
		}
	}
}

func TestComponentBulkValues(t *testing.T) {
	source, _ := echo(&value.Type{Kind: value.List, Elem: &value.Type{Kind: value.U8}}, &value.Type{Kind: value.String})
	p := componentPool(t, config(t), source, "")
	octets := func(n int) string {
		return `"` + base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{0xfe}, n)) + `"`
	}

	call := padded(octets(2<<20-17), `"`+strings.Repeat("é", 1<<20)+`"`)
	if got, _, err := p.Run(t.Context(), call); !bytes.Equal(got, call.Args[0]) {
		t.Errorf("at the limit: got %d bytes, %v", len(got), err)
	}
	if _, _, err := p.Run(t.Context(), padded(octets(2<<20-16), `""`)); fault.CauseOf(err) != fault.Cap || !strings.Contains(err.Error(), "program task") {
		t.Errorf("past the limit: got %v", err)
	}
	// Wasmtime would abort on these.
	for _, s := range []string{"\"\xff\"", `"\ud800"`} {
		if _, _, err := p.Run(t.Context(), padded(`""`, s)); fault.CauseOf(err) != fault.Host {
			t.Errorf("%q: got %v", s, err)
		}
	}
}

func TestComponentCallsLeakNothing(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("it reads /proc")
	}
	source, _ := echo(&value.Type{Kind: value.List, Elem: &value.Type{Kind: value.Option, Elem: &value.Type{Kind: value.String}}})
	for name, tt := range map[string]struct {
		pool *Pool
		call Call
	}{
		"values":  {componentPool(t, config(t), source, ""), padded("[" + strings.Repeat(`"abcdefgh",`, 999) + "null]")},
		"imports": {componentPool(t, config(t), fixture(t, "bad.wat"), "churn"), Call{}},
	} {
		resident := func(calls int) (pages int) {
			for range calls {
				if _, _, err := tt.pool.Run(t.Context(), tt.call); err != nil {
					t.Fatal(err)
				}
			}
			statm, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", tt.pool.idle[0].cmd.Process.Pid))
			if _, err := fmt.Sscan(string(statm), new(int), &pages); err != nil {
				t.Fatal(err)
			}
			return pages * os.Getpagesize()
		}
		// A call makes about 1,000 of each allocation, of 32 bytes or more.
		if before, after := resident(200), resident(500); after-before > 8<<20 {
			t.Errorf("%s: the executor grew from %d to %d bytes", name, before, after)
		}
	}
}
