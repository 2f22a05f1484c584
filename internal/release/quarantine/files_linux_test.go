package quarantine

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"example.com/cordon/internal/release/quarantine/plain"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestTheLargestAnswer(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "sparse")
	for size, want := range map[int64]error{plain.MaxSize: plain.Damaged, plain.MaxSize + 1: errMalformed} {
		must(t, os.WriteFile(path, answerOf(plain.Held, plain.Damaged), 0o600), os.Truncate(path, size))
		if _, err := Rebuild(t.Context(), dir, "sparse", io.Discard); !errors.Is(err, want) {
			t.Errorf("%d bytes: got %v, want %v", size, err, want)
		}
	}
}

func TestOnlyARegularPDFNeedsPoppler(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	must(t, syscall.Mkfifo(path, 0o600))
	pipe, err := os.OpenFile(path, os.O_RDWR, 0)
	must(t, err)
	defer pipe.Close()
	_, err = pipe.WriteString("%PDF-" + strings.Repeat(" ", plain.Glance))
	must(t, err)
	for path, want := range map[string]bool{"testdata/two-pages.pdf": true, "testdata/v1.plain": false, "missing": false, path: false} {
		if NeedsPDF(path) != want {
			t.Errorf("%s: got %v", path, !want)
		}
	}
}
