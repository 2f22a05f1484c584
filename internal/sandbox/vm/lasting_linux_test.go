package vm

import (
	"os"
	"path/filepath"
	"testing"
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
