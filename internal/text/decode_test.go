package text

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestALargeFileIsRefusedUnread(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	if err := os.WriteFile(path, []byte("12345"), 0o600); err != nil {
		t.Fatal(err)
	}
	f, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	_, err = Read("f", f, 4)
	if at, _ := f.Seek(0, io.SeekCurrent); err == nil || !strings.Contains(err.Error(), "larger than") || at != 0 {
		t.Errorf("after %d bytes: %v", at, err)
	}
	if data, err := Read("f", f, 5); string(data) != "12345" {
		t.Errorf("at the limit: %q, %v", data, err)
	}
}
