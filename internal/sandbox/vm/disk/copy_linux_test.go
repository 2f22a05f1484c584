package disk

import (
	"bytes"
	"context"
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"
)

func taken(t *testing.T, f *os.File) int64 {
	var info syscall.Stat_t
	must(t, syscall.Stat(f.Name(), &info))
	return info.Blocks * 512
}

func TestFormatLasting(t *testing.T) {
	for _, size := range []int64{minScratch, 17<<20 + 1234, 129 << 20, 136 << 20, 300<<20 + 1, 4 << 30, 17 << 30} {
		f := newFile(t)
		must(t, FormatLasting(f, size))
		if n := taken(t, f); n > 1<<20 {
			t.Errorf("a disk of %d takes %d", size, n)
		}
		e2fs(t, "e2fsck", "-fn", f.Name())
		// A transaction that only the journal holds, for a free block.
		dir := t.TempDir()
		must(t, os.WriteFile(dir+"/block", bytes.Repeat([]byte("j"), blockSize), 0o600))
		must(t, os.WriteFile(dir+"/script", []byte("jo\njw -b 4000 "+dir+"/block\njc\n"), 0o600))
		e2fs(t, "debugfs", "-w", "-f", dir+"/script", f.Name())
		out, got := e2fs(t, "e2fsck", "-fy", f.Name()), make([]byte, 1)
		if _, err := f.ReadAt(got, 4000*blockSize); err != nil || got[0] != 'j' || !strings.Contains(out, "recovering journal") {
			t.Errorf("a disk of %d replayed %q, %v: %s", size, got, err, out)
		}
	}
}

func TestCopySparse(t *testing.T) {
	from, to := newFile(t), newFile(t)
	must(t, from.Truncate(9<<20+1))
	for _, at := range []int64{5000, 4 << 20} {
		_, err := from.WriteAt([]byte("data"), at)
		must(t, err)
	}
	must(t, CopySparse(t.Context(), to, from))
	want, err1 := os.ReadFile(from.Name())
	got, err2 := os.ReadFile(to.Name())
	if must(t, errors.Join(err1, err2)); !bytes.Equal(got, want) || taken(t, to) > 1<<20 {
		t.Errorf("the copy has %d bytes, and takes %d", len(got), taken(t, to))
	}
	if CopySparse(t.Context(), to, from) == nil {
		t.Error("it copied over a file")
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := CopySparse(ctx, newFile(t), from); !errors.Is(err, context.Canceled) {
		t.Errorf("when cancelled: %v", err)
	}
}
