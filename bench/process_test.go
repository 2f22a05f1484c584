//go:build linux

package bench

import (
	"os/exec"
	"testing"
)

// BenchmarkProcess times a whole cordon call with a warm cache. The target is
// eight times bubblewrap's start of a program that does nothing.
func BenchmarkProcess(b *testing.B) {
	if _, err := exec.LookPath("bwrap"); err != nil {
		b.Skip("the peer is missing: install bubblewrap")
	}
	for _, guest := range []struct{ name, wasm string }{
		{"component", addComponent}, {"program", program(b, "add")}, {"program-with-http", program(b, "http")},
	} {
		b.Run(guest.name, func(b *testing.B) {
			p := buildGuest(b, guest.wasm)
			compare(b, 8, 40, 1,
				func() { same(b, output(b, p.command("call", p.bundle, "f", "--input", "input.json")), addResult) },
				func() { output(b, exec.Command("bwrap", "--unshare-all", "--ro-bind", "/", "/", "true")) })
		})
	}
}
