package store

import (
	"os"
	"testing"
)

func TestSweepRemovesOnlyScratchWhoseLockIsFree(t *testing.T) {
	parent := t.TempDir()
	live, err := NewScratch(parent)
	if err != nil {
		t.Fatal(err)
	}
	dead, err := NewScratch(parent)
	if err != nil {
		t.Fatal(err)
	}
	dead.lock.Close() // as the kernel does on kill -9
	if removed, err := Sweep(parent); removed != 1 || err != nil {
		t.Fatalf("removed %d: %v", removed, err)
	}
	if _, err := os.Stat(dead.Dir); err == nil {
		t.Error("the dead run's folder is still there")
	}
	if _, err := os.Stat(live.Dir); err != nil {
		t.Error(err)
	}
	if err := live.Close(); err != nil {
		t.Fatal(err)
	}
	if entries, _ := os.ReadDir(parent); len(entries) != 0 {
		t.Errorf("left %v", entries)
	}
}
