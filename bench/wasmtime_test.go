//go:build linux

package bench

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"
)

// BenchmarkWarmComponent calls a small component in a fresh instance. The
// target is twice the time of bare Wasmtime across a socketpair.
func BenchmarkWarmComponent(b *testing.B) {
	compare(b, 2, 50, 200, warm(b, addComponent, addInput, addResult), bareCall(b))
}

// bareCall starts testdata/bare.c, linked to the Wasmtime that Cordon uses, and returns one call of it.
func bareCall(b *testing.B) func() {
	list := exec.Command("go", "list", "-m", "-f", "{{.Dir}}/build", "github.com/bytecodealliance/wasmtime-go/v48")
	list.Dir = ".."
	wasmtime, bare := output(b, list), filepath.Join(b.TempDir(), "bare")
	platform := map[string]string{"amd64": "linux-x86_64", "arm64": "linux-aarch64"}[runtime.GOARCH]
	output(b, exec.Command("cc", "-O2", "-o", bare, "testdata/bare.c", "-I", filepath.Join(wasmtime, "include"),
		filepath.Join(wasmtime, platform, "libwasmtime.a"), "-lm", "-ldl", "-pthread"))

	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	check(b, err)
	ours, theirs := os.NewFile(uintptr(pair[0]), "ours"), os.NewFile(uintptr(pair[1]), "theirs")
	defer theirs.Close()
	cmd := exec.Command(bare, addComponent)
	cmd.Stdin, cmd.Stderr = theirs, os.Stderr
	check(b, cmd.Start())
	b.Cleanup(func() {
		ours.Close()
		check(b, cmd.Wait())
	})
	args, sum := []byte{40, 2}, make([]byte, 1)
	return func() {
		_, err := ours.Write(args)
		check(b, err)
		_, err = io.ReadFull(ours, sum)
		check(b, err)
		if sum[0] != 42 {
			b.Fatalf("got %d, want 42", sum[0])
		}
	}
}
