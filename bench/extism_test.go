//go:build linux

package bench

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	extism "github.com/extism/go-sdk"
	"github.com/tetratelabs/wazero"
)

// BenchmarkCompute runs CPU-bound Go code under a time limit. The target is five times Extism's speed.
func BenchmarkCompute(b *testing.B) {
	wasm := program(b, "compute")
	peer := extismCall(b, wasm)
	for kernel, name := range []string{"sha256", "sort", "json", "sieve"} {
		b.Run(name, func(b *testing.B) {
			input := fmt.Sprintf(`{"a":%d,"b":4}`, kernel)
			want := peer(b, input)
			compare(b, 1.0/5, 5, 1, warm(b, wasm, input, want), func() { same(b, peer(b, input), want) })
		})
	}
}

// BenchmarkWarmProgram calls a Go program in a fresh instance. The target is to beat Extism.
func BenchmarkWarmProgram(b *testing.B) {
	wasm := program(b, "add")
	peer := extismCall(b, wasm)
	compare(b, 1, 20, 10, warm(b, wasm, addInput, addResult), func() { same(b, peer(b, addInput), addResult) })
}

// extismCall compiles the very binary that Cordon runs, once. It returns a
// call in a fresh instance, with a timeout.
func extismCall(b *testing.B, wasm string) func(b *testing.B, input string) string {
	manifest := extism.Manifest{Wasm: []extism.Wasm{extism.WasmData{Data: []byte(wasm)}}, Timeout: uint64(time.Minute.Milliseconds())}
	compiled, err := extism.NewCompiledPlugin(b.Context(), manifest, extism.PluginConfig{EnableWasi: true}, nil)
	check(b, err)
	b.Cleanup(func() { check(b, compiled.Close(context.Background())) })
	return func(b *testing.B, input string) string {
		var result strings.Builder
		stdio := wazero.NewModuleConfig().WithStdin(strings.NewReader(input)).WithStdout(&result)
		plugin, err := compiled.Instance(b.Context(), extism.PluginInstanceConfig{ModuleConfig: stdio})
		check(b, err)
		_, _, err = plugin.Call("_start", nil)
		check(b, err)
		check(b, plugin.Close(b.Context()))
		return strings.TrimSpace(result.String())
	}
}
