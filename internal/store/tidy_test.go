//go:build unix

package store

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestTidyRemovesOnlyWhatKilledWritesLeft(t *testing.T) {
	dir := t.TempDir()
	stays := map[string]bool{
		TempPrefix + "1": false, "a/" + TempPrefix + "2": false,
		"a/whole": true, "a/too-deep/" + TempPrefix + "3": true, TempPrefix + "folder/file": true,
	}
	for name := range stays {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	if err := Tidy(dir, 1); err != nil {
		t.Fatal(err)
	}
	for name, want := range stays {
		if _, err := os.Stat(filepath.Join(dir, name)); want != (err == nil) {
			t.Errorf("%s should stay: %t, but %v", name, want, err)
		}
	}
	if err := Write(filepath.Join(dir, "new"), 0o600, func(*os.File) error { return Tidy(dir, 0) }); err != nil {
		t.Errorf("a Write under way was disturbed: %v", err)
	}
}
