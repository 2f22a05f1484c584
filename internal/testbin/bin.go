package testbin

import (
	"path/filepath"
	"testing"
)

// Bin returns a folder that has all of Cordon's programs, up to date and side by side.
func Bin(tb testing.TB) string {
	tb.Helper()
	Executor(tb)
	return filepath.Dir(build(tb, "example.com/cordon/cmd/cordon", "cordon", "CGO_ENABLED=0"))
}
