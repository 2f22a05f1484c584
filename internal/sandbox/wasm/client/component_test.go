package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/testbin"
	"example.com/cordon/internal/value"
)

// componentTask builds a task from text, as the author's side does.
func componentTask(ctx context.Context, cfg Config, source, export string) (contract.Task, []byte, error) {
	d, err := Describe(ctx, cfg, []byte(source))
	if err != nil {
		return contract.Task{}, nil, err
	}
	task := contract.Task{Kind: d.Kind, Wasm: taskOf(d.Binary, u32).Wasm,
		Limits: contract.Limits{Timeout: time.Minute, Memory: 16 << 20, MaxOutput: 8 << 20}}
	task.Export, task.Type, err = Export(ctx, cfg, d.Binary, export)
	return task, d.Binary, err
}

func componentPool(tb testing.TB, cfg Config, source, export string, changes ...func(*contract.Task)) *Pool {
	tb.Helper()
	task, binary, err := componentTask(tb.Context(), cfg, source, export)
	if err != nil {
		tb.Fatal(err)
	}
	for _, change := range changes {
		change(&task)
	}
	p, err := Prepare(tb.Context(), cfg, task, func() ([]byte, error) { return binary, nil })
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(p.Close)
	return p
}

// small is a component whose function "f" runs body and returns a u32.
func small(outer, fields, body string) string {
	return `(component ` + outer + `
	(core module $m ` + fields + ` (func (export "f") (result i32) ` + body + `))
	(core instance $i (instantiate $m))
	(func $f (result u32) (canon lift (core func $i "f")))
	(export "f" (func $f)))`
}

const fortyTwo = `(i32.const 42)`

func fixture(tb testing.TB, name string) string {
	source, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		tb.Fatal(err)
	}
	return string(source)
}

func TestComponentExports(t *testing.T) {
	const several = `(component
	(core module $m (func (export "f") (param i32) (result i32) (local.get 0)))
	(core instance $i (instantiate $m))
	(type $r (resource (rep i32)))
	(export $thing "thing" (type $r))
	(func $same (param "n" u32) (result u32) (canon lift (core func $i "f")))
	(func $make (param "n" u32) (result (own $thing)) (canon lift (core func $i "f")))
	(instance $api (export "same" (func $same)))
	(export "make" (func $make))
	(export "acme:demo/api@1.0.0" (instance $api)))`
	for export, want := range map[string]string{
		"acme:demo/api@1.0.0#same": "acme:demo/api@1.0.0#same func(n: u32) -> u32",
		"":                         `one of "make", "acme:demo/api@1.0.0#same"`,
		"maker":                    `did you mean "make"`,
		"same":                     `"acme:demo/api@1.0.0#same"`,
		"thing":                    "exports no function",
		"make":                     "a resource",
	} {
		task, _, err := componentTask(t.Context(), config(t), several, export)
		if got := fmt.Sprint(task.Export, " ", task.Type, " ", err); !strings.Contains(got, want) || err != nil && !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("%q: got %s, want %s", export, got, want)
		}
	}
	p := componentPool(t, config(t), several, "acme:demo/api@1.0.0#same")
	if got, _, err := p.Run(t.Context(), Call{Args: []value.Value{[]byte("7")}}); string(got) != "7" {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestComponentIsRefusedAtBuild(t *testing.T) {
	bomb := `(component (type $t0 (tuple u8 u8))`
	for i := range 14 {
		bomb += fmt.Sprintf(`(type $t%d (tuple $t%d $t%[2]d))`, i+1, i)
	}
	bomb += `(core module $m (memory (export "m") 1) (func (export "f") (result i32) unreachable)) (core instance $i (instantiate $m))
	(func (export "f") (result $t14) (canon lift (core func $i "f") (memory $i "m"))))`
	for _, tt := range []struct{ source, want string }{
		{"\x00asm\x0d\x00\x01\x00junk", "not a valid WebAssembly component"},
		{small("", "", `(i64.const 1)`), "type mismatch"},
		{`(component)`, "exports no function"},
		{small("", `(memory i64 1)`, fortyTwo), "memory64"},
		{small(`(import "system" (func))`, "", fortyTwo), `"system"`},
		{small(`(import "plugin" (core module))`, "", fortyTwo), `"plugin"`},
		{small(`(import "handle" (type (sub resource)))`, "", fortyTwo), `"handle"`},
		{small(`(import "acme:db/sql" (instance (export "query" (func))))`, "", fortyTwo), `"acme:db/sql"`},
		{small(`(import "wasi:cli/exit@0.3.0" (instance (export "exit" (func))))`, "", fortyTwo), `"wasi:cli/exit@0.3.0"`},
		{small(`(import "wasi:cli/exit@0.2.0" (instance (export "reboot" (func))))`, "", fortyTwo), `"wasi:cli/exit@0.2.0#reboot"`},
		{bomb, "more than 20000 parts"},
	} {
		_, _, err := componentTask(t.Context(), config(t), tt.source, "")
		if !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), tt.want) {
			t.Errorf("%.80q: got %v, want %s", tt.source, err, tt.want)
		}
	}
}

func TestComponentMayImportTypes(t *testing.T) {
	want42(t, componentPool(t, config(t), small(`
	(type $point (record (field "x" u32)))
	(import "point" (type (eq $point)))
	(import "acme:demo/types" (instance (type $e (enum "a")) (export "letter" (type (eq $e)))))
	(import "wasi:io/poll@0.2.3" (instance $poll (export "pollable" (type (sub resource)))))
	(alias export $poll "pollable" (type $pollable))
	(import "pollable" (type (eq $pollable)))`, "", fortyTwo), ""))
}

func TestCompilingEndsAtTheDeadline(t *testing.T) {
	// Deep loops around many live variables take the compiler minutes.
	var uses strings.Builder
	for i := range 5000 {
		fmt.Fprintf(&uses, "(local.set %d (i32.mul (local.get %[1]d) (local.get %d)))", i, (i+1)%5000)
	}
	body := "(local" + strings.Repeat(" i32", 5000) + ")" + strings.Repeat("loop ", 5000) + uses.String() + strings.Repeat("(br_if 0 (local.get 0)) end ", 5000) + fortyTwo
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, _, err := componentTask(ctx, config(t), small("", "", body), ""); fault.CauseOf(err) != fault.Timeout {
		t.Errorf("got %v", err)
	}
}

func TestComponentIsCheckedAtTheSeal(t *testing.T) {
	for want, change := range map[string]func(*contract.Task){
		"but the contract says": func(task *contract.Task) { task.Type.Result = &value.Type{Kind: value.S32} },
		"exports no function":   func(task *contract.Task) { task.Export = "g" },
		`would call "f"`:        func(task *contract.Task) { task.Export = "" },
	} {
		_, certificate, err := componentPool(t, config(t), small("", "", fortyTwo), "", change).Run(t.Context(), Call{})
		if fault.CauseOf(err) != fault.Seal || !strings.Contains(err.Error(), want) || certificate != nil {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestComponentMemoriesShareTheLimit(t *testing.T) {
	// Each call has a fresh instance, in which a memory grows as far as it can.
	grow := `(loop (br_if 0 (i32.ne (memory.grow (i32.const 1)) (i32.const -1))))
	(global.set $calls (i32.add (global.get $calls) (i32.const 1))) (i32.mul (global.get $calls) (memory.size))`
	for memories, want := range map[int]string{1: "256", 2: "128", 8: "32"} {
		p := componentPool(t, config(t), small("", strings.Repeat("(memory 1)", memories)+`(global $calls (mut i32) (i32.const 0))`, grow), "")
		for range 2 {
			if got, _, err := p.Run(t.Context(), Call{}); string(got) != want {
				t.Errorf("%d memories: got %s pages, %v; want %s", memories, got, err, want)
			}
		}
	}
}

func TestComposedComponent(t *testing.T) {
	p := componentPool(t, config(t), fixture(t, "composed.wat"), "")
	if got, _, err := p.Run(t.Context(), Call{}); string(got) != `"inner"` {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestComponentFailures(t *testing.T) {
	bad := strings.ReplaceAll(fixture(t, "bad.wat"), "long-name", strings.Repeat("n", value.MaxName))
	for _, tt := range []struct {
		source, export string
		cause          fault.Cause
		want           string
	}{
		{small("", "", "unreachable"), "f", fault.Trap, "unreachable"},
		{small("", "", "(call 0)"), "f", fault.Trap, "stack"},
		{small("", "", "(loop (br 0)) unreachable"), "f", fault.Timeout, "time limit"},
		{small("", "(memory 257)", fortyTwo), "f", fault.Memory, "16 MiB"},
		{small("", strings.Repeat("(memory 1)", 50), fortyTwo), "f", fault.Cap, "more than 8 memories"},
		{small("", "(table 200000 funcref)", fortyTwo), "f", fault.Cap, "table"},
		{small(`(core module $e)`+strings.Repeat(`(core instance (instantiate $e))`, 300), "", fortyTwo), "f", fault.Cap, "instance"},
		{bad, "sleep", fault.Timeout, "time limit"},
		{bad, "handles", fault.Cap, "cap"},
		{bad, "own-handles", fault.Memory, "memory"},
		{bad, "exit", fault.Exit, "status 1"},
		{bad, "mistyped", fault.Trap, "wrong type"},
		{bad, "not-utf8", fault.Trap, "utf-8"},
		{bad, "many-bytes", fault.Cap, "as a string"},
		{bad, "long-output", fault.Cap, "max-output"},
		{bad, "explode", fault.Memory, "memory"},
	} {
		t.Run(tt.export+" "+tt.want, func(t *testing.T) {
			p := componentPool(t, config(t), tt.source, tt.export, func(task *contract.Task) {
				if tt.cause == fault.Timeout {
					task.Limits.Timeout = 200 * time.Millisecond
				}
			})
			if _, _, err := p.Run(t.Context(), Call{}); fault.CauseOf(err) != tt.cause || !strings.Contains(err.Error(), tt.want) {
				t.Errorf("got %s: %v", fault.CauseOf(err), err)
			}
		})
	}
}

func TestComponentLogs(t *testing.T) {
	var log bytes.Buffer
	got, _, err := componentPool(t, config(t), fixture(t, "bad.wat"), "greet").Run(t.Context(), Call{Log: &log})
	if string(got) != "null" || log.String() != "hello" {
		t.Errorf("got %s, %v, log %q", got, err, &log)
	}
}

func TestComponentCacheIsRebuilt(t *testing.T) {
	cfg := Config{Executor: testbin.Executor(t), Cache: store.OpenCache(t.TempDir())}
	source := small("", `(memory 1) (data (i32.const 0) "*marker")`, `(i32.load8_u (i32.const 0))`)
	path := filepath.Join(cfg.Cache.Dir(), cacheKind, cacheKey(componentPool(t, cfg, source, "").task.Wasm).Hex())
	native, err := os.ReadFile(path)
	if err != nil || !bytes.Contains(native, []byte("*marker")) {
		t.Fatalf("the answer is not in the entry: %v", err)
	}
	if err := store.WriteFile(path, 0o600, bytes.ReplaceAll(native, []byte("*marker"), []byte("+marker"))); err != nil {
		t.Fatal(err)
	}
	want42(t, componentPool(t, cfg, source, ""))
}

func BenchmarkWarmComponentCall(b *testing.B) {
	p := componentPool(b, config(b), small("", "(memory 1)", fortyTwo), "")
	for b.Loop() {
		if _, _, err := p.Run(b.Context(), Call{}); err != nil {
			b.Fatal(err)
		}
	}
}
