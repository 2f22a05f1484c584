package vm

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/cordon/internal/sandbox/vm/disk"
)

func TestAFirstStartSharesNoDiskWithOneThatWasKilled(t *testing.T) {
	dir := t.TempDir()
	start := func() os.FileInfo {
		d := &disks{dir: dir}
		t.Cleanup(func() { d.discard(nil) })
		_, _, err := d.lasting(t.Context(), &Job{Lasting: &Lasting{Dir: dir}, Disk: 64 << 20, Notice: t.Logf}, nil)
		info, problem := os.Stat(filepath.Join(dir, diskFile))
		if err != nil || problem != nil {
			t.Fatal(err, problem)
		}
		return info
	}
	if first := start(); os.SameFile(first, start()) {
		t.Error("it formatted a disk that a machine may still have")
	}
}

func TestADiskInUseIsNotCopied(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		held, err := os.Create(filepath.Join(dir, diskFile))
		if err := errors.Join(err, os.WriteFile(filepath.Join(dir, inputFile), nil, 0o600), disk.Lock(held)); err != nil {
			t.Fatal(err)
		}
		if err := Fork(t.Context(), dir, t.TempDir(), false); !strings.Contains(fmt.Sprint(err), "another VM") {
			t.Errorf("got %v", err)
		}
		time.AfterFunc(time.Second, func() { held.Close() })
		if err := Fork(t.Context(), dir, t.TempDir(), false); err != nil {
			t.Errorf("it did not wait for a machine that was ending: %v", err)
		}
	})
}
