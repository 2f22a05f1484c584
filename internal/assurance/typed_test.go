package assurance

import (
	"bytes"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"
)

// trust.Typed endorses whatever it is given, so each use needs a reviewer's eye.
func TestOnlyRunEndorsesByTyping(t *testing.T) {
	var users []string
	module := os.DirFS("../..")
	err := fs.WalkDir(module, ".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		source, err := fs.ReadFile(module, path)
		if bytes.Contains(source, []byte("trust.Typed")) {
			users = append(users, path)
		}
		return err
	})
	if want := []string{"internal/app/run.go"}; err != nil || !slices.Equal(users, want) {
		t.Errorf("trust.Typed is used in %v, want %v (%v)", users, want, err)
	}
}
