package client

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/store"
)

func quickConfig(t *testing.T) Config {
	cfg := config(t)
	cfg.Cache, cfg.Quick = store.OpenCache(t.TempDir()), true
	if !cfg.quick(contract.Program) {
		t.Skip("there is no quick compiler here")
	}
	return cfg
}

func TestACallNeverLoadsQuickCode(t *testing.T) {
	quick := quickConfig(t)
	p := prepare(t, quick, []byte(wat("", answer)), u32)
	want42(t, p)
	usual := quick
	usual.Quick = false
	key := usual.key(contract.Program, p.task.Wasm)
	if usual.Cache.Size(cacheKind, key) > 0 {
		t.Fatal("quick code is under a call's key")
	}

	// Even under that key, the engine refuses it, and it is compiled again.
	code, err := os.ReadFile(filepath.Join(quick.Cache.Dir(), cacheKind, quick.key(contract.Program, p.task.Wasm).Hex()))
	if err != nil {
		t.Fatal(err)
	}
	planted, err := usual.Cache.Get(cacheKind, key, func(w io.Writer) error { _, err := w.Write(code); return err })
	if err != nil {
		t.Fatal(err)
	}
	planted.File.Close()
	want42(t, prepare(t, usual, []byte(wat("", answer)), u32))
	if now, err := os.ReadFile(filepath.Join(usual.Cache.Dir(), cacheKind, key.Hex())); err != nil || slices.Equal(now, code) {
		t.Errorf("a call ran quick code: %v", err)
	}
}

func TestQuickCodeKeepsItsLimits(t *testing.T) {
	cfg := quickConfig(t)
	for body, want := range map[string]fault.Cause{`(loop (br 0))`: fault.Timeout, `(drop (i32.load (i32.const 65536)))`: fault.Trap} {
		p := prepare(t, cfg, []byte(wat("", body)), u32)
		if want == fault.Timeout {
			p.task.Limits.Timeout = 50 * time.Millisecond
		}
		if _, _, err := p.Run(t.Context(), Call{}); fault.CauseOf(err) != want {
			t.Errorf("%s: got %v, want %s", body, err, want)
		}
	}
	if _, err := Describe(t.Context(), cfg, []byte(wat("(memory 1)", answer))); !errors.Is(err, fault.ErrInvalid) {
		t.Errorf("a second memory: got %v", err)
	}
}

func TestALongCompileShowsProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var said []string
		cfg := Config{Progress: func(_ string, args ...any) { said = append(said, fmt.Sprint(args[1])) }}
		for _, took := range []time.Duration{time.Second, 8 * time.Second} {
			stop := cfg.showProgress(1 << 20)
			time.Sleep(took)
			stop()
		}
		if time.Sleep(time.Minute); !slices.Equal(said, []string{"2s", "7s"}) {
			t.Errorf("it spoke after %v", said)
		}
	})
}
