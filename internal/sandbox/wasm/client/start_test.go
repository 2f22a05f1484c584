package client

import (
	"bytes"
	"context"
	"debug/elf"
	"os"
	"path/filepath"
	"testing"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/testbin"
)

func TestStartNeverLoadsDamagedCode(t *testing.T) {
	cfg := Config{Executor: testbin.Executor(t), Cache: store.OpenCache(t.TempDir())}
	first := prepare(t, cfg, []byte(wat("", answer)), u32)
	path := filepath.Join(cfg.Cache.Dir(), cacheKind, cacheKey(first.task.Wasm).Hex())
	native, err := os.ReadFile(path)
	if err != nil || !bytes.Contains(native, []byte("\x0042")) {
		t.Fatalf("the answer is not in the entry: %v", err)
	}
	for name, entry := range map[string][]byte{
		"sound": native, "changed": bytes.ReplaceAll(native, []byte("\x0042"), []byte("\x0043")), "cut": native[:100], "empty": nil,
	} {
		t.Run(name, func(t *testing.T) {
			if err := store.WriteFile(path, 0o600, entry); err != nil {
				t.Fatal(err)
			}
			p, err := Start(t.Context(), cfg, first.task, first.binary)
			if err != nil {
				t.Fatal(err)
			}
			defer p.Close()
			if len(p.idle) != 1 || p.spare.Load() != nil || p.idle[0].data != p.dataLimit(int64(len(native))) {
				t.Error("want one executor, with the limit for the sound code")
			}
			want42(t, p)
		})
	}
}

func TestNativeCodeHasNoAddressMap(t *testing.T) {
	file, err := elf.NewFile(guest(t).code.File)
	if err != nil {
		t.Fatal(err)
	}
	if s := file.Section(".wasmtime.addrmap"); s == nil || s.Size != 0 {
		t.Errorf("the section is %+v, want it empty", s)
	}
}

func TestStuckLogDoesNotDelayTheEnd(t *testing.T) {
	p := warm(t, wat("", spin))
	e := p.idle[0]
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stuck := onLog(func() { cancel(); <-t.Context().Done() })
	if _, _, err := p.Run(ctx, Call{Log: stuck}); fault.CauseOf(err) != fault.Cancelled {
		t.Errorf("got %v, want it cancelled", err)
	}
	<-e.exited
}
