package client

import (
	"errors"
	"strings"
	"testing"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/testbin"
)

func wantRefusal(t *testing.T, source, want string) {
	t.Helper()
	_, err := Describe(t.Context(), Config{Executor: testbin.Executor(t)}, []byte(source))
	if !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

// Programs and components have an engine each, and both must refuse.
func TestUnneededFeaturesAreRefused(t *testing.T) {
	for name, tt := range map[string]struct{ fields, want string }{
		"shared memory":       {`(memory 1 1 shared)`, "threads must be enabled"},
		"atomics":             {`(func atomic.fence)`, "threads support is not enabled"},
		"memory64":            {`(memory i64 1)`, "memory64 must be enabled"},
		"table64":             {`(table i64 1 funcref)`, "memory64 must be enabled"},
		"GC types":            {`(type (struct))`, "without the gc feature"},
		"GC instructions":     {`(func (drop (ref.i31 (i32.const 0))))`, "gc support is not enabled"},
		"externref":           {`(table 1 externref)`, "gc types are disallowed"},
		"function references": {`(type $t (func)) (type (func (param (ref $t))))`, "function references required"},
		"exception tags":      {`(tag)`, "exceptions proposal not enabled"},
		"exception handlers":  {`(func (try_table))`, "exceptions support is not enabled"},
		"legacy exceptions":   {`(func try end)`, "legacy_exceptions feature required"},
		"tail calls":          {`(func $f (return_call $f))`, "tail calls support is not enabled"},
		"relaxed SIMD":        {`(func unreachable i8x16.relaxed_swizzle drop)`, "relaxed SIMD support is not enabled"},
		"wide arithmetic":     {`(func unreachable i64.add128 drop drop)`, "wide arithmetic support is not enabled"},
		"custom page sizes":   {`(memory 1 (pagesize 1))`, "custom page sizes proposal must be enabled"},
		"stack switching":     {`(type $t (func)) (type (cont $t))`, "stack switching"},
	} {
		t.Run(name, func(t *testing.T) {
			wantRefusal(t, `(module `+tt.fields+` (func (export "_start")))`, tt.want)
			wantRefusal(t, small("", tt.fields, fortyTwo), tt.want)
		})
	}
}

func TestUnneededComponentFeaturesAreRefused(t *testing.T) {
	for name, tt := range map[string]struct{ outer, want string }{
		"async functions":    {`(type (func async))`, "async feature"},
		"async built-ins":    {`(core func (canon waitable-set.new))`, "async feature"},
		"streams":            {`(type (stream u8))`, "async feature"},
		"futures":            {`(type (future u8))`, "async feature"},
		"threads":            {`(core func (canon thread.index))`, "threading feature"},
		"error contexts":     {`(type (list error-context))`, "error-context feature"},
		"maps":               {`(type (map u8 u8))`, "map feature"},
		"fixed-length lists": {`(type (list u8 4))`, "lists feature"},
	} {
		t.Run(name, func(t *testing.T) { wantRefusal(t, small(tt.outer, "", fortyTwo), tt.want) })
	}
}

// What the compilers of Rust, C and JavaScript may emit.
func TestNeededFeaturesRun(t *testing.T) {
	const fields = `(memory 1) (table 1 funcref)
	(global $one i32 (i32.sub (i32.const 3) (i32.const 2)))
	(func $two (result i32 i32) (i32.extend8_s (i32.const 20)) (i32.trunc_sat_f32_s (f32.const 21)))`
	const body = `(memory.fill (i32.const 0) (global.get $one) (table.size 0))
	(i32.add (i32.add (call $two)) (i32x4.extract_lane 0 (v128.load (i32.const 0))))`
	want42(t, componentPool(t, config(t), small("", fields, body), ""))
}
