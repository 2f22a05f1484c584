package testbin

import (
	"os"
	"path/filepath"
	"testing"
)

// Corpus returns the files that match pattern in the folder of other projects'
// test data that make test-corpus was given. It fails the test if there are none.
func Corpus(tb testing.TB, pattern string) []string {
	tb.Helper()
	dir := os.Getenv("CORDON_CORPUS")
	paths, err := filepath.Glob(filepath.Join(dir, pattern))
	if dir == "" || len(paths) == 0 || err != nil {
		tb.Fatalf("the folder %q has no %s; run make test-corpus CORPUS=FOLDER, as docs/guides/developing.md describes", dir, pattern)
	}
	return paths
}
