package app

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"
	"time"

	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/release"
)

func TestTheScreenDoesNotPointToAnAuditThatItCouldNotWrite(t *testing.T) {
	a, err := New(Config{Home: t.TempDir(), Cache: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	p := newPassage(&gate{GateOptions: GateOptions{Screen: true}}, &call{app: a, log: a.log}, nil, t.TempDir())
	if p.folder, err = release.Claim(p.out, "run", time.Now()); err != nil {
		t.Fatal(err)
	}
	if err := os.RemoveAll(p.out); err != nil {
		t.Fatal(err)
	}
	_, err = p.finish(t.Context(), new(receipt.Receipt), nil, errors.New("CHOSEN by the workload"))
	if !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "nor write") || strings.Contains(err.Error(), "CHOSEN") {
		t.Errorf("got %v", err)
	}
}
