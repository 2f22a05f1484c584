// Package wasi is the WASI 0.2 that a component sees: streams, clocks, random
// bytes, a log and outgoing HTTP. It has no code for files or sockets, and
// decides nothing about where a request may go. It runs inside the executor.
package wasi

import (
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"example.com/cordon/internal/sandbox/wasm/wire"
	"example.com/cordon/internal/text"
)

// A Transport carries HTTP operations to the host process.
type Transport interface {
	// Do performs op, sending or filling buf, and returns a handle, a size,
	// wire.Again, wire.Denied or wire.Failed. An error means that the wire broke.
	Do(op wire.Op, handle uint32, buf []byte) (int, error)
}

// Config is all that one call can reach.
type Config struct {
	Log       io.Writer   // stdout and stderr, in writes of at most wire.MaxData
	Env       []string    // NAME=VALUE
	Clock     *wire.Clock // the only source of time
	Deadline  time.Time   // no function blocks past it
	Transport Transport
}

// The errors of Call and Drop match one of these, or are an Exit, or come from
// the Config's Log or Transport. After any of them the instance must trap.
var (
	ErrTimedOut = errors.New("time is up")
	ErrCapped   = errors.New("the task passed a cap")
	ErrMisuse   = errors.New("the task misused WASI")
)

var wrongType = trapf(ErrMisuse, "an argument has the wrong type")

// An Exit is the status that a task passed to wasi:cli/exit.
type Exit uint8

func (e Exit) Error() string { return fmt.Sprintf("the task exited with status %d", uint8(e)) }

// Caps on one call.
const (
	maxHandles = 1 << 16
	maxHeld    = 16 << 20 // bytes in all headers, paths and buffers
)

// A Host is the state of one call. It holds nothing but memory, so needs no
// closing: the host process ends a call's requests. It is not safe for concurrent use.
type Host struct {
	cfg   Config
	began time.Time

	handles map[uint32]entry
	last    uint32 // representations are not reused
	held    int

	open    []*exchange // the requests that have a handle in the host process
	wake    time.Time   // while blocking, the next time that anything is due
	scratch []byte      // for the Transport to fill
}

type entry struct {
	resource Resource
	object   any
}

// A dropper is an object with something to give back.
type dropper interface{ drop() }

// NewHost returns the Host for a fresh instance.
func NewHost(cfg Config) *Host { return &Host{cfg: cfg, began: cfg.Clock.Now()} }

func (h *Host) now() time.Time { return h.cfg.Clock.Now() }

// Call runs f. The result's Kind is Other if f has none, and its Data is valid
// until the next Call. An Own argument is consumed, without a Drop.
func (h *Host) Call(f Func, arguments []Value) (result Value, err error) {
	defer catch(&err)
	return f.run(h, arguments), nil
}

// Drop is the destructor of every resource.
func (h *Host) Drop(r Resource, rep uint32) (err error) {
	defer catch(&err)
	if d, ok := take[any](h, Value{Kind: Own, Resource: r, Num: uint64(rep)}).(dropper); ok {
		d.drop()
	}
	return nil
}

// A trap unwinds a host function, by panic, as far as Call or Drop.
type trap struct{ err error }

func trapf(class error, format string, args ...any) trap {
	return trap{fmt.Errorf("%w: %s", class, fmt.Sprintf(format, args...))}
}

func catch(err *error) {
	switch p := recover().(type) {
	case nil:
	case trap:
		*err = p.err
	default:
		panic(p)
	}
}

// own gives the task a new handle.
func (h *Host) own(r Resource, object any) Value {
	if len(h.handles) >= maxHandles || h.last == math.MaxUint32 {
		panic(trapf(ErrCapped, "it holds %d WASI handles", len(h.handles)))
	}
	if h.handles == nil {
		h.handles = make(map[uint32]entry)
	}
	h.last++
	h.handles[h.last] = entry{r, object}
	return Value{Kind: Own, Resource: r, Num: uint64(h.last)}
}

// get returns the object behind a handle.
func get[T any](h *Host, v Value) T {
	e := h.handles[uint32(v.Num)]
	object, ok := e.object.(T)
	if !ok || e.resource != v.Resource || v.Kind != Own && v.Kind != Borrow {
		panic(trapf(ErrMisuse, "a handle is closed, or of the wrong type"))
	}
	return object
}

// take consumes an owned handle.
func take[T any](h *Host, v Value) T {
	object := get[T](h, v.as(Own))
	delete(h.handles, uint32(v.Num))
	return object
}

// hold accounts for bytes that are kept for the task or, if negative, let go.
func (h *Host) hold(n int) {
	if h.held += n; h.held > maxHeld {
		panic(trapf(ErrCapped, "its HTTP headers and buffers hold more than %s", text.Size(maxHeld)))
	}
}

// A buffer is a queue of bytes that counts towards maxHeld.
type buffer struct {
	data []byte
	gone int // bytes popped since data was last copied
}

func (b *buffer) push(h *Host, p []byte) {
	h.hold(len(p))
	b.data = append(b.data, p...)
}

// pop removes up to n bytes.
func (b *buffer) pop(h *Host, n int) []byte {
	p := b.data[:min(n, len(b.data))]
	h.hold(-len(p))
	b.data, b.gone = b.data[len(p):], b.gone+len(p)
	if b.gone >= len(b.data) { // a remnant must not keep a large array alive
		*b = buffer{data: append([]byte(nil), b.data...)}
	}
	return p
}
