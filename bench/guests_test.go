//go:build linux

package bench

import (
	_ "embed"
	"fmt"
	"strings"
	"testing"

	"example.com/cordon"
	"example.com/cordon/internal/testbin"
)

// Every guest is the function f, of one type.
const (
	guestWIT = `package cordon:bench;
interface api { f: func(a: u32, b: u32) -> u32; }
`
	guestTOML = `name = "bench"
wit = "api.wit"

[tasks.f]
wasm = %q
timeout = "1m"

[functions.f]
returns = "result"

[functions.f.steps.result]
task = "f"
args.a = "a"
args.b = "b"
`
	addInput, addResult = `{"a":40,"b":2}`, "42"
)

//go:embed testdata/add.wat
var addComponent string

func program(b *testing.B, name string) string {
	return string(testbin.Program(b, "./testdata/"+name))
}

func buildGuest(b *testing.B, wasm string) *project {
	name := "f.wat"
	if strings.HasPrefix(wasm, "\x00asm") {
		name = "f.wasm"
	}
	return build(b, files{"api.wit": guestWIT, "cordon.toml": fmt.Sprintf(guestTOML, name), name: wasm, "input.json": addInput})
}

// warm returns one call of the guest through the Go API, with its result checked.
func warm(b *testing.B, wasm, input, want string) func() {
	f := buildGuest(b, wasm).prepare(b, "f", cordon.Options{})
	return func() {
		result, _, err := f.Call(b.Context(), []byte(input))
		check(b, err)
		same(b, string(result), want)
	}
}
