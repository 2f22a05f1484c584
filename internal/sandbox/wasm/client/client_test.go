package client

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/seal"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/testbin"
	"example.com/cordon/internal/value"
)

func config(tb testing.TB) Config {
	return Config{Executor: testbin.Executor(tb), Cache: store.OpenCache(testbin.Cache(tb))}
}

// wat is a command that runs body. $print writes "42" to a descriptor, and
// $flood the whole first page.
func wat(fields, body string) string {
	return `(module
	(import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
	(import "wasi_snapshot_preview1" "poll_oneoff" (func $poll (param i32 i32 i32 i32) (result i32)))
	(import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
	(memory (export "memory") 1)
	(data (i32.const 0) "\10\00\00\00\02\00\00\00" "\00\00\00\00\00\00\01\00" "42")
	(func $print (param i32) (drop (call $write (local.get 0) (i32.const 0) (i32.const 1) (i32.const 32))))
	(func $flood (param i32) (loop (drop (call $write (local.get 0) (i32.const 8) (i32.const 1) (i32.const 32))) (br 0)))
	` + fields + `(func (export "_start") ` + body + `))`
}

const (
	answer = `(call $print (i32.const 1))`
	spin   = `(call $print (i32.const 2)) (loop (br 0))`
)

var u32 = value.Func{Result: &value.Type{Kind: value.U32}}

func taskOf(binary []byte, typ value.Func) contract.Task {
	return contract.Task{Kind: contract.Program, Type: typ, Wasm: digest.Of(binary),
		Limits: contract.Limits{Timeout: time.Minute, Memory: 64 << 20, MaxOutput: 4 << 20}}
}

func prepare(tb testing.TB, cfg Config, source []byte, typ value.Func) *Pool {
	tb.Helper()
	d, err := Describe(tb.Context(), cfg, source)
	if err != nil {
		tb.Fatal(err)
	}
	p, err := Prepare(tb.Context(), cfg, taskOf(d.Binary, typ), func() ([]byte, error) { return d.Binary, nil })
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(p.Close)
	return p
}

func warm(tb testing.TB, source string) *Pool {
	tb.Helper()
	p := prepare(tb, config(tb), []byte(source), u32)
	if err := p.Warm(tb.Context()); err != nil {
		tb.Fatal(err)
	}
	return p
}

func want42(tb testing.TB, p *Pool) {
	if got, certificate, err := p.Run(tb.Context(), Call{}); err != nil || string(got) != "42" || len(certificate.Lines()) == 0 {
		tb.Errorf("got %s, %v, certificate %v", got, err, certificate.Lines())
	}
}

// onLog calls f whenever the task logs.
type onLog func()

func (f onLog) Write(p []byte) (int, error) { f(); return len(p), nil }

func TestFailures(t *testing.T) {
	for name, tt := range map[string]struct {
		fields, body string
		want         fault.Cause
	}{
		"spin":           {"", spin, fault.Timeout},
		"spin in start":  {"(func $s (loop (br 0))) (start $s)", "", fault.Timeout},
		"sleep":          {"", `(i64.store (i32.const 88) (i64.const -1)) (drop (call $poll (i32.const 64) (i32.const 128) (i32.const 1) (i32.const 32)))` + answer, fault.Timeout},
		"flood stderr":   {"", `(call $flood (i32.const 2))`, fault.Timeout},
		"flood stdout":   {"", `(call $flood (i32.const 1))`, fault.Cap},
		"exhaust memory": {"", `(loop (br_if 0 (i32.ne (memory.grow (i32.const 1)) (i32.const -1)))) unreachable`, fault.Memory},
		"many tables":    {strings.Repeat("(table 1 funcref)", 5), answer, fault.Cap},
		"huge table":     {"(table 5000000 funcref)", answer, fault.Cap},
		"trap":           {"", answer + "unreachable", fault.Trap},
		"recursion":      {"(func $f (call $f))", "(call $f)", fault.Trap},
		"bad pointer":    {"", `(drop (call $write (i32.const 1) (i32.const -4) (i32.const 1) (i32.const 32)))`, fault.Trap},
		"exit status":    {"", answer + `(call $exit (i32.const 3))`, fault.Exit},
		"wrong type":     {`(data (i32.const 16) "[]")`, answer, fault.BadResult},
		"no output":      {"", "", fault.BadResult},
	} {
		t.Run(name, func(t *testing.T) {
			p := warm(t, wat(tt.fields, tt.body))
			if tt.want == fault.Timeout {
				p.task.Limits.Timeout = 50 * time.Millisecond
			}
			got, certificate, err := p.Run(t.Context(), Call{Log: io.Discard})
			if got != nil || certificate == nil || err == nil || fault.CauseOf(err) != tt.want {
				t.Errorf("got %q, %v (%s); want a certificate and cause %s", got, err, fault.CauseOf(err), tt.want)
			}
			t.Log(err)
		})
	}
}

func TestDescribeRefuses(t *testing.T) {
	const start = `(func (export "_start"))`
	for source, want := range map[string]string{
		``:                    "not valid WebAssembly text",
		`(module (func`:       "not valid WebAssembly text",
		"\xff\xfe":            "UTF-8",
		"\x00asm\x01\x00":     "not a valid WebAssembly module",
		`(module)`:            `"_start"`,
		`(component)`:         "component",
		wat("(memory 1)", ""): "multiple memories",
		`(module (func (export "_start") (param funcref)))`:                             `"_start"`,
		`(module (func (export "_start") (param v128)))`:                                "SIMD support is not enabled",
		`(module (import "env" "system" (func))` + start + `)`:                          `"env.system"`,
		`(module (import "wasi_snapshot_preview1" "sock_open" (func))` + start + `)`:    "sock_open",
		`(module (import "cordon" "http" (func))` + start + `)`:                         "wrong type",
		`(module (import "wasi_snapshot_preview1" "fd_write" (memory 1))` + start + `)`: "wrong type",
	} {
		_, err := Describe(t.Context(), Config{Executor: testbin.Executor(t)}, []byte(source))
		if !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", source, err, want)
		}
	}
}

func TestEachCallHasAFreshInstance(t *testing.T) {
	p := warm(t, wat("", answer+`(i32.store8 (i32.const 16) (i32.const 0x39)) (call $exit (i32.const 0))`))
	first := p.idle[0]
	want42(t, p)
	want42(t, p)
	if len(p.all) != 1 || p.idle[0] != first {
		t.Error("the executor was not reused")
	}
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() { want42(t, p) })
	}
	wg.Wait()
	p.Close()
	if _, _, err := p.Run(t.Context(), Call{}); first.alive() || err == nil {
		t.Errorf("after Close: alive %v, error %v", first.alive(), err)
	}
}

func TestNoResultIsNull(t *testing.T) {
	got, _, err := prepare(t, config(t), []byte(wat("", answer)), value.Func{}).Run(t.Context(), Call{})
	if err != nil || string(got) != "null" {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestKilledExecutorIsReplaced(t *testing.T) {
	p := warm(t, wat("", spin))
	first := p.idle[0]
	_, _, err := p.Run(t.Context(), Call{Log: onLog(func() { _ = first.cmd.Process.Kill() })})
	if fault.CauseOf(err) != fault.Crash {
		t.Errorf("got %v, want a crash", err)
	}
	late, giveUp := context.WithCancel(t.Context())
	giveUp()
	if err := p.Warm(late); fault.CauseOf(err) != fault.Cancelled || len(p.idle) != 0 {
		t.Errorf("a replacement that was given up left %d executors, and %v", len(p.idle), err)
	}
	if err := p.Warm(t.Context()); err != nil || len(p.idle) != 1 || p.idle[0] == first {
		t.Fatalf("not replaced: %v", err)
	}
	second := p.idle[0]
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	if _, _, err := p.Run(ctx, Call{Log: onLog(cancel)}); fault.CauseOf(err) != fault.Cancelled {
		t.Errorf("got %v, want it cancelled", err)
	}
	<-second.exited
}

// The executor's own clock stops a task, though the host's never fires.
func TestEpochStopsATask(t *testing.T) {
	p := warm(t, wat("", spin))
	ctx := deadlineOnly{t.Context(), time.Now().Add(20 * time.Millisecond)}
	if _, _, err := p.Run(ctx, Call{}); fault.CauseOf(err) != fault.Timeout {
		t.Errorf("got %v, want a timeout", err)
	}
}

type deadlineOnly struct {
	context.Context
	at time.Time
}

func (d deadlineOnly) Deadline() (time.Time, bool) { return d.at, true }

func TestCallNeedsItsOwnCertificate(t *testing.T) {
	p, other := warm(t, wat("", answer)), warm(t, wat("", answer))
	p.idle[0].certificate = other.idle[0].certificate
	if _, _, err := p.Run(t.Context(), Call{}); fault.CauseOf(err) != fault.Seal {
		t.Errorf("got %v, want a refusal", err)
	}
}

func TestSwappedBinaryIsRefused(t *testing.T) {
	_, err := Prepare(t.Context(), config(t), taskOf([]byte("named"), u32), func() ([]byte, error) { return []byte("other"), nil })
	if !errors.Is(err, fault.ErrRefused) {
		t.Errorf("got %v, want a refusal", err)
	}
}

func TestCacheIsRebuilt(t *testing.T) {
	cfg := Config{Executor: testbin.Executor(t), Cache: store.OpenCache(t.TempDir())}
	source := []byte(wat("", answer))
	key := cacheKey(prepare(t, cfg, source, u32).task.Wasm)

	t.Run("damaged", func(t *testing.T) {
		path := filepath.Join(cfg.Cache.Dir(), cacheKind, key.Hex())
		native, err := os.ReadFile(path)
		if err != nil || !bytes.Contains(native, []byte("\x0042")) {
			t.Fatalf("the answer is not in the entry: %v", err)
		}
		if err := store.WriteFile(path, 0o600, bytes.ReplaceAll(native, []byte("\x0042"), []byte("\x0043"))); err != nil {
			t.Fatal(err)
		}
		want42(t, prepare(t, cfg, source, u32))
	})
	t.Run("from another engine", func(t *testing.T) {
		removed := cfg.Cache.Remove(cacheKind, key)
		_, _, err := cfg.Cache.Bytes(cacheKind, key, func(w io.Writer) error {
			_, err := fmt.Fprint(w, "sound, but not ours")
			return err
		})
		if err = errors.Join(removed, err); err != nil {
			t.Fatal(err)
		}
		want42(t, prepare(t, cfg, source, u32))
	})
}

func BenchmarkWarmCall(b *testing.B) {
	p := warm(b, wat("", answer))
	for b.Loop() {
		want42(b, p)
	}
}

// Run is one whole use of an executor.
func (p *Pool) Run(ctx context.Context, call Call) (value.Value, *seal.Certificate, error) {
	s, err := p.Seal(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer s.Close(ctx)
	result, err := s.Exec(ctx, call)
	return result, s.Certificate(), err
}

func TestTrimTakesFromOtherPoolsFirst(t *testing.T) {
	pools := []*Pool{warm(t, wat("", answer)), warm(t, wat("", answer))}
	others := idlers.Load() - 2
	for _, p := range pools {
		p.cfg.MaxIdle = others + 6
		for range 2 {
			e, err := p.add(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			p.put(t.Context(), e)
		}
	}
	oldest := pools[1].idle[0]
	for _, c := range [][3]int{{6, 3, 3}, {5, 3, 2}, {0, 1, 1}} {
		pools[0].cfg.MaxIdle = others + int64(c[0])
		if pools[0].Trim(); len(pools[0].idle) != c[1] || len(pools[1].idle) != c[2] {
			t.Fatalf("with room for %d, %d and %d are idle", c[0], len(pools[0].idle), len(pools[1].idle))
		}
	}
	<-oldest.exited
}

func TestIdleExecutorsAreCapped(t *testing.T) {
	p := warm(t, wat("", answer))
	p.cfg.MaxIdle = idlers.Load() + 1
	var taken []*Sealed
	for range 4 {
		s, err := p.Seal(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		taken = append(taken, s)
	}
	for _, s := range taken {
		s.Close(t.Context())
	}
	<-taken[3].e.exited
	if len(p.idle) != 2 {
		t.Errorf("%d are idle", len(p.idle))
	}
}
