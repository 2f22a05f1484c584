package testbin

import (
	"path/filepath"
	"testing"
)

// Bin returns a folder that has all of Cordon's programs, up to date and side by side.
func Bin(tb testing.TB) string {
	tb.Helper()
	Executor(tb)
	Guest(tb, "cordon-guest")
	Guest(tb, "cordon-gate")
	return filepath.Dir(build(tb, "example.com/cordon/cmd/cordon", "cordon"))
}

// Guest returns the path of one of Cordon's programs that run inside a VM, up to date.
func Guest(tb testing.TB, name string) string {
	tb.Helper()
	return build(tb, "example.com/cordon/cmd/"+name, name, "CGO_ENABLED=0", "GOOS=linux", "GOARCH=amd64")
}
