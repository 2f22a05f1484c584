package wasi

import (
	"example.com/cordon/internal/sandbox/wasm/wire"
	"example.com/cordon/internal/text"
)

// maxUnsent caps what a task may write to a body before it sends the request.
const maxUnsent = 4 << 20

var (
	errUnfinished = internalError("the request's body was dropped before it was finished")
	errUnsent     = internalError("more than " + text.Size(maxUnsent) + " of a body was written before its request was sent")
)

// An upload is an outgoing-body.
type upload struct {
	h        *Host
	exchange *exchange // once its request is sent
	pending  buffer

	declared, written int64 // declared is -1 without a Content-Length

	streaming bool // the task has had its stream
	finished  bool
	broken    bool // it never will be finished
	done      bool // nothing more goes to the host process
}

// length is what the request announces.
func (u *upload) length() int64 {
	if u.finished {
		return u.written
	}
	return u.declared
}

func (u *upload) room() (int, error) {
	switch {
	case u.finished || u.broken:
		return 0, errClosed
	case u.exchange != nil:
		return max(maxChunk-len(u.pending.data), 0), nil
	}
	return maxChunk, nil
}

func (u *upload) flushed() bool { return u.exchange == nil || len(u.pending.data) == 0 }

func (u *upload) write(p []byte) error {
	u.written += int64(len(p))
	switch {
	case u.declared >= 0 && u.written > u.declared:
		return u.abort(u.wrongSize())
	case u.done: // the task learns why from the response, where a denial has its own code
	case u.exchange == nil && u.written > maxUnsent:
		return u.abort(errUnsent)
	default:
		u.pending.push(u.h, p)
		u.send()
	}
	return nil
}

// send passes on as much as the host process will take.
func (u *upload) send() {
	for x := u.exchange; x != nil && !u.done && (len(u.pending.data) > 0 || u.finished); {
		piece := u.pending.data[:min(len(u.pending.data), maxChunk)]
		switch n := u.h.do(wire.OpWrite, x.handle, piece); {
		case n == wire.Again:
			x.readAhead() // the request may be over, and then nothing reads its body
			return
		case n < 0:
			x.end(u.h.problem(n))
		case len(piece) == 0:
			u.done = true
		default:
			u.pending.pop(u.h, n)
		}
	}
}

func (u *upload) discard() {
	u.done = true
	u.pending.pop(u.h, len(u.pending.data))
}

// abort ends the request, so that the service cannot take the body for a whole one.
func (u *upload) abort(why *httpError) *httpError {
	u.broken = true
	if u.discard(); u.exchange != nil {
		u.exchange.end(why)
	}
	return why
}

func (u *upload) drop() { _ = u.abort(errUnfinished) }

func (u *upload) wrongSize() *httpError {
	return &httpError{variant("HTTP-request-body-size", some(u64(uint64(u.written)))), "the body's size is not its Content-Length"}
}

var httpUpload = table{
	"[method]outgoing-body.write": method(func(u *upload, h *Host, _ args) Value {
		if u.streaming {
			return failed()
		}
		u.streaming = true
		return ok(h.own(outputStreamType, &output{sink: u}))
	}),
	"[static]outgoing-body.finish": func(h *Host, a args) Value {
		u := take[*upload](h, a.at(0))
		if trailers, given := a.at(1).option(); given {
			take[*fields](h, trailers).drop() // egress sends none
		}
		switch {
		case u.declared >= 0 && u.written != u.declared:
			return failed(u.abort(u.wrongSize()).code)
		case u.broken:
			return failed(errUnsent.code)
		}
		u.finished = true
		u.send()
		return ok()
	},
}
