package wasi

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/cordon/internal/sandbox/wasm/wire"
)

// An httpError is an error-code of wasi:http.
type httpError struct {
	code    Value
	message string
}

func (e *httpError) Error() string { return e.message }

func internalError(message string) *httpError {
	return &httpError{variant("internal-error", some(str(message))), message}
}

var (
	errDenied    = &httpError{variant("HTTP-request-denied"), "the request was denied"}
	errNoAnswer  = &httpError{variant("HTTP-response-timeout"), "the response did not start in time"}
	errStalled   = &httpError{variant("connection-read-timeout"), "the response's body stalled"}
	errAbandoned = internalError("the response was dropped")
)

func (h *Host) do(op wire.Op, handle uint32, buf []byte) int {
	n, err := h.cfg.Transport.Do(op, handle, buf)
	if err != nil {
		panic(trap{err})
	}
	return n
}

// receive performs an operation that returns up to size bytes, which are valid until the next.
func (h *Host) receive(op wire.Op, handle uint32, size int) ([]byte, int) {
	if h.scratch == nil {
		h.scratch = make([]byte, wire.MaxData)
	}
	n := h.do(op, handle, h.scratch[:size])
	return h.scratch[:max(n, 0)], n
}

// problem explains a result of wire.Denied or wire.Failed.
func (h *Host) problem(result int) *httpError {
	if result == wire.Denied {
		return errDenied
	}
	const longest = 256
	message, _ := h.receive(wire.OpError, 0, longest)
	return internalError(string(message))
}

// pump moves every request's body along. A task that has finished writing a body makes no more calls that would send it.
func (h *Host) pump() {
	for _, x := range slices.Clone(h.open) {
		if x.upload != nil {
			x.upload.send()
		}
	}
}

// An exchange is a request that has been sent, and its response.
type exchange struct {
	h       *Host
	handle  uint32
	options options
	upload  *upload   // if the request has a body
	heard   time.Time // when it was sent, or last got anything

	status  int
	headers *fields // once answered
	unread  buffer

	ended bool // the host process has let go of it
	err   *httpError
}

func (x *exchange) start(head []byte) {
	for _, earlier := range slices.Clone(x.h.open) {
		if earlier.headers != nil {
			earlier.readAhead() // a short response that the task ignores gives up its place
		}
	}
	n := x.h.do(wire.OpOpen, 0, head)
	if n < 0 {
		x.end(x.h.problem(n))
		return
	}
	x.handle = uint32(n)
	x.h.open = append(x.h.open, x)
	if x.upload != nil {
		x.upload.send()
	}
}

// end frees the request's place in the host process at once, because garbage
// collected languages drop their handles late or never.
func (x *exchange) end(err *httpError) {
	if x.ended {
		return
	}
	x.ended, x.err = true, err
	if x.upload != nil {
		x.upload.discard()
	}
	if i := slices.Index(x.h.open, x); i >= 0 {
		x.h.open = slices.Delete(x.h.open, i, i+1)
		x.h.do(wire.OpClose, x.handle, nil)
	}
}

func (x *exchange) abandon() {
	x.end(errAbandoned)
	x.unread.pop(x.h, len(x.unread.data))
}

// answered reports whether the response's head, or a failure, has come.
func (x *exchange) answered() bool {
	if x.headers != nil || x.ended {
		return true
	}
	switch data, n := x.h.receive(wire.OpResponse, x.handle, wire.MaxData); {
	case n >= 0:
		x.accept(data)
	case n != wire.Again:
		x.end(x.h.problem(n))
	case x.options.firstByte != nil && x.h.due(x.answerBy()):
		x.end(errNoAnswer)
	default:
		return false
	}
	return true
}

// answerBy joins two timeouts, since only the host process sees a connection open.
func (x *exchange) answerBy() time.Time {
	t := x.heard.Add(*x.options.firstByte)
	if x.options.connect != nil {
		t = t.Add(*x.options.connect)
	}
	return t
}

func (x *exchange) accept(data []byte) {
	var head wire.Response
	if err := json.Unmarshal(data, &head); err != nil {
		panic(trap{err})
	}
	var entries []field
	for _, name := range slices.Sorted(maps.Keys(head.Header)) {
		for _, value := range head.Header[name] {
			entries = append(entries, field{strings.ToLower(name), value})
		}
	}
	x.status, x.headers, x.heard = head.Status, x.h.newFields(entries, true), x.h.now()
	if head.Length == 0 {
		x.end(nil)
	}
}

// fill reads once, up to maxChunk unread, and reports whether it got anything.
func (x *exchange) fill() bool {
	room := maxChunk - len(x.unread.data)
	if x.ended || room == 0 {
		return false
	}
	switch data, n := x.h.receive(wire.OpRead, x.handle, room); {
	case n > 0:
		x.unread.push(x.h, data)
		x.heard = x.h.now()
		return true
	case n == 0:
		x.end(nil)
	case n != wire.Again:
		x.end(x.h.problem(n))
	case x.options.betweenBytes != nil && x.h.due(x.heard.Add(*x.options.betweenBytes)):
		x.end(errStalled)
	}
	return false
}

// readAhead takes all that has come and fits, and so notices a request that is over.
func (x *exchange) readAhead() {
	for more := x.answered(); more; {
		more = x.fill()
	}
}

func (x *exchange) readable() bool { return len(x.unread.data) > 0 || x.fill() || x.ended }

func (x *exchange) read(n int) ([]byte, error) {
	switch {
	case !x.readable() || len(x.unread.data) > 0:
		return x.unread.pop(x.h, n), nil
	case x.err != nil:
		return nil, x.err
	}
	return nil, errClosed
}

// drained discards what has come of the body, and reports whether that was all.
func (x *exchange) drained() bool {
	for more := true; more && !x.h.due(x.h.cfg.Deadline); more = x.fill() {
		x.unread.pop(x.h, maxChunk)
	}
	return x.ended
}
