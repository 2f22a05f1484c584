//go:build unix

package store

import (
	"io/fs"
	"os"
	"testing"
)

func TestMkdirAllClosesOnlyWhatItMakes(t *testing.T) {
	dir := t.TempDir()
	must(t, os.Chmod(dir, 0o755))
	must(t, MkdirAll(dir+"/a/b/"))
	must(t, MkdirAll(dir+"/a"))
	for name, want := range map[string]fs.FileMode{"": 0o755, "/a": 0o700, "/a/b": 0o700} {
		if info, err := os.Stat(dir + name); err != nil || info.Mode().Perm() != want {
			t.Errorf("%q: %v, %v", name, info, err)
		}
	}
	must(t, os.WriteFile(dir+"/f", nil, 0o600))
	if MkdirAll(dir+"/f") == nil || MkdirAll(dir+"/f/g") == nil {
		t.Error("took a file for a folder")
	}
}
