//go:build !wasm

package task

import "embed"

// Source holds this package's files, which `cordon init` copies into a new
// project. It is absent from the copy, and from every WebAssembly build.
//
//go:embed *.go
var Source embed.FS
