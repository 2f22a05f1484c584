// Package testbin builds the binaries that tests run. They are kept in the
// user's cache folder, so a run in which nothing changed links nothing.
package testbin

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/store"
)

// built maps a binary's path to the function that builds it once per process.
var built sync.Map

// Executor returns the path of an up-to-date cordon-wasm.
func Executor(tb testing.TB) string {
	tb.Helper()
	return build(tb, "example.com/cordon/cmd/cordon-wasm", "cordon-wasm", "CGO_ENABLED=1")
}

// Program returns the main package pkg, built for wasip1. Name it by its
// import path, or relative to the test's folder, as in "./testdata/guest".
func Program(tb testing.TB, pkg string) []byte {
	tb.Helper()
	dir, err := os.Getwd()
	if err != nil {
		tb.Fatal(err)
	}
	key := pkg
	if pkg[0] == '.' {
		key = filepath.Join(dir, pkg)
	}
	binary, err := os.ReadFile(build(tb, pkg, digest.Of([]byte(key)).Hex()[:16]+".wasm", "GOOS=wasip1", "GOARCH=wasm"))
	if err != nil {
		tb.Fatal(err)
	}
	return binary
}

// Cache returns a folder for store.OpenCache that all tests share, so that
// each guest is compiled once. A test that damages a cache must use its own.
func Cache(tb testing.TB) string {
	tb.Helper()
	return filepath.Join(root(tb), "cache")
}

// The user's folders and Go's settings, from before any test changed them.
var (
	userCache, errUserCache = os.UserCacheDir()
	environment             = os.Environ()
)

func root(tb testing.TB) string {
	tb.Helper()
	if errUserCache != nil {
		tb.Fatal(errUserCache)
	}
	return filepath.Join(userCache, "cordon-test")
}

func build(tb testing.TB, pkg, name string, env ...string) string {
	tb.Helper()
	_, source, _, _ := runtime.Caller(0) // each checkout has its own binaries
	path := filepath.Join(root(tb), digest.Of([]byte(source)).Hex()[:16], name)
	once, _ := built.LoadOrStore(path, sync.OnceValues(func() ([]byte, error) {
		lock, err := store.LockContext(context.Background(), nil, path, path)
		if err != nil {
			return nil, err
		}
		defer lock.Close()
		cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s", "-o", path, pkg)
		cmd.Env = append(append(cmd.Env, environment...), env...)
		return cmd.CombinedOutput()
	}))
	if out, err := once.(func() ([]byte, error))(); err != nil {
		tb.Fatalf("building %s: %v\n%s", pkg, err, out)
	}
	return path
}
