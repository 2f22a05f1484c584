// Package wasi is the WASI 0.2 that a component sees: streams, clocks, random
// bytes, a log and outgoing HTTP. It has no code for files or sockets, and
// decides nothing about where a request may go. It runs inside the executor.
package wasi

import (
	"errors"
	"fmt"
	"io"
	"time"

	"example.com/cordon/internal/wasm/wire"
)

// A Transport carries HTTP operations to the host process.
type Transport interface {
	// Do performs op, sending or filling buf, and returns a handle, a size,
	// wire.Again, wire.Denied or wire.Failed. An error means that the wire broke.
	Do(op wire.Op, handle uint32, buf []byte) (int, error)
}

// Config is all that one call can reach.
type Config struct {
	Log       io.Writer // stdout and stderr, in writes of at most wire.MaxData
	Env       []string  // NAME=VALUE
	Deadline  time.Time // no function blocks past it
	Transport Transport
}

// The errors of Call and Drop match one of these, or are an Exit, or come from
// the Config's Log or Transport. After any of them the instance must trap.
var (
	ErrTimedOut = errors.New("time is up")
	ErrCapped   = errors.New("the task passed a cap")
	ErrMisuse   = errors.New("the task misused WASI")
)

var errType = fmt.Errorf("%w: an argument has the wrong type", ErrMisuse)

// An Exit is the status that a task passed to wasi:cli/exit.
type Exit uint8

func (e Exit) Error() string { return fmt.Sprintf("the task exited with status %d", uint8(e)) }

// A Host is the state of one call. It holds nothing but memory, so needs no
// closing: the host process ends a call's requests. It is not safe for concurrent use.
type Host struct {
	cfg   Config
	began time.Time
}

// NewHost returns the Host for a fresh instance.
func NewHost(cfg Config) *Host { return &Host{cfg: cfg, began: time.Now()} }

// Call runs f. The result's Kind is Other if f has none, and its Data is valid
// until the next Call. An Own argument is consumed, without a Drop.
func (h *Host) Call(f Func, arguments []Value) (Value, error) { return f.run(h, arguments), nil }

// Drop is the destructor of every resource.
func (h *Host) Drop(r Resource, rep uint32) error { return nil }
