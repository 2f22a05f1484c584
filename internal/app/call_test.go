package app

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestWhatCannotBeStoredOutlastsTheRunAndPrune(t *testing.T) {
	a, err := New(Config{Home: t.TempDir(), Cache: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	c := &call{app: a, log: a.log}
	dir, err := c.folder()
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(c.rescue(nil, dir, "-out", "they"), os.WriteFile(filepath.Join(dir, "result"), nil, 0o600)); err != nil {
		t.Fatal(err)
	}
	failure := c.rescue(os.ErrPermission, dir, "-out", "they")
	c.close()
	if err := a.Prune(t.Context(), PruneOptions{Cache: true, Changes: true, Batches: true}); err != nil {
		t.Fatal(err)
	}
	kept, _ := filepath.Glob(filepath.Join(a.scratchDir(), "*", "result"))
	if len(kept) != 1 || !errors.Is(failure, os.ErrPermission) || !strings.Contains(failure.Error(), filepath.Dir(kept[0])) {
		t.Errorf("kept %v, and said %v", kept, failure)
	}
}
