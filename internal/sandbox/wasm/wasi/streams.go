package wasi

import (
	"errors"

	"example.com/cordon/internal/sandbox/wasm/wire"
)

// maxChunk is the most that one read returns, or one check-write permits.
const maxChunk = wire.MaxData

var errClosed = errors.New("closed")

// A source is behind an input-stream. It never blocks.
type source interface {
	readable() bool // read would return bytes or an error
	read(n int) ([]byte, error)
}

// A sink is behind an output-stream. It never blocks.
type sink interface {
	room() (int, error)
	write(p []byte) error // no more than there is room for
	flushed() bool
}

// state is what both kinds of stream keep: they report a failure once, and are then closed.
type state struct{ closed bool }

func (s *state) result(h *Host, err error, payload ...Value) Value {
	if err == nil {
		return ok(payload...)
	}
	s.closed = true
	if errors.Is(err, errClosed) {
		return failed(variant("closed"))
	}
	return failed(variant("last-operation-failed", h.own(errorType, err)))
}

var ioError = table{
	"[method]error.to-debug-string": method(func(err error, _ *Host, _ args) Value { return str(err.Error()) }),
}

const blocking, nonBlocking = true, false

var ioStreams = table{
	"[method]input-stream.read":          read(nonBlocking, octets),
	"[method]input-stream.blocking-read": read(blocking, octets),
	"[method]input-stream.skip":          read(nonBlocking, count),
	"[method]input-stream.blocking-skip": read(blocking, count),
	"[method]input-stream.subscribe":     method(func(in *input, h *Host, _ args) Value { return h.subscribe(in.ready) }),

	"[method]output-stream.subscribe": method(func(out *output, h *Host, _ args) Value { return h.subscribe(out.ready) }),
	"[method]output-stream.check-write": method(func(out *output, h *Host, _ args) Value {
		h.pump()
		n, err := out.permit()
		return out.result(h, err, u64(uint64(n)))
	}),
	"[method]output-stream.write": method(func(out *output, h *Host, a args) Value {
		return out.result(h, out.write(a.at(0).bytes()))
	}),
	"[method]output-stream.write-zeroes": method(func(out *output, h *Host, a args) Value {
		return out.result(h, out.write(make([]byte, min(a.at(0).uint(), maxChunk+1))))
	}),
	"[method]output-stream.flush": method(func(out *output, h *Host, _ args) Value {
		out.flushing = true
		_, err := out.permit()
		return out.result(h, err)
	}),
	"[method]output-stream.blocking-flush": method(func(out *output, h *Host, _ args) Value {
		return out.writeAndFlush(h, 0, nil)
	}),
	"[method]output-stream.blocking-write-and-flush": method(func(out *output, h *Host, a args) Value {
		p := a.at(0).bytes()
		return out.writeAndFlush(h, uint64(len(p)), func(at, n uint64) []byte { return p[at : at+n] })
	}),
	"[method]output-stream.blocking-write-zeroes-and-flush": method(func(out *output, h *Host, a args) Value {
		return out.writeAndFlush(h, a.at(0).uint(), func(_, n uint64) []byte { return make([]byte, n) })
	}),
	"[method]output-stream.splice":          splice(nonBlocking),
	"[method]output-stream.blocking-splice": splice(blocking),
}

func count(p []byte) Value { return u64(uint64(len(p))) }

type input struct {
	state
	source source
}

func (in *input) ready() bool { return in.closed || in.source.readable() }

func (in *input) read(h *Host, wait bool, n uint64) ([]byte, error) {
	if in.closed {
		return nil, errClosed
	}
	if wait {
		h.block(in.ready)
	} else {
		h.pump()
	}
	return in.source.read(int(min(n, maxChunk)))
}

func read(wait bool, report func([]byte) Value) function {
	return method(func(in *input, h *Host, a args) Value {
		p, err := in.read(h, wait, a.at(0).uint())
		return in.result(h, err, report(p))
	})
}

type output struct {
	state
	sink     sink
	flushing bool
}

// permit returns how much may be written now.
func (out *output) permit() (int, error) {
	if out.closed {
		return 0, errClosed
	}
	n, err := out.sink.room()
	if out.flushing = out.flushing && !out.sink.flushed(); out.flushing {
		n = 0
	}
	return n, err
}

func (out *output) ready() bool {
	n, err := out.permit()
	return n > 0 || err != nil
}

func (out *output) write(p []byte) error {
	n, err := out.permit()
	if err != nil || len(p) == 0 {
		return err
	}
	if len(p) > n {
		panic(trapf(ErrMisuse, "it wrote more to a stream than check-write permits"))
	}
	return out.sink.write(p)
}

// writeAndFlush writes size bytes, which it takes a piece at a time.
func (out *output) writeAndFlush(h *Host, size uint64, piece func(at, n uint64) []byte) Value {
	for at := uint64(0); ; {
		out.flushing = out.flushing || at == size
		h.block(out.ready)
		room, err := out.permit()
		if err != nil || at == size {
			return out.result(h, err)
		}
		n := min(uint64(room), size-at)
		if err := out.write(piece(at, n)); err != nil {
			return out.result(h, err)
		}
		at += n
	}
}

func splice(wait bool) function {
	return method(func(out *output, h *Host, a args) Value {
		in := get[*input](h, a.at(0))
		if wait {
			h.block(out.ready)
		}
		room, err := out.permit()
		if err != nil {
			return out.result(h, err)
		}
		p, err := in.read(h, wait, min(a.at(1).uint(), uint64(room)))
		if err != nil {
			return in.result(h, err)
		}
		return out.result(h, out.write(p), count(p))
	})
}
