package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/sandbox/wasm/wire"
)

// maxHandles caps the requests that one instance holds open.
const maxHandles = 64

var errAgain = errors.New("not yet")

// requests is the host's side of one instance's HTTP. It decides nothing
// about where a request may go: that is the transport's job.
type requests struct {
	ctx       context.Context
	transport http.RoundTripper
	open      map[uint32]*exchange
	last      uint32        // handles are not reused
	progress  chan struct{} // signalled when an operation that was Again may not be
	problem   string        // for OpError
}

// serve answers one operation. Only OpWait blocks.
func (r *requests) serve(f wire.Frame) wire.Frame {
	if r.open == nil {
		r.open, r.progress = make(map[uint32]*exchange), make(chan struct{}, 1)
	}
	op, handle, size := wire.UnpackHTTP(f)
	reply := wire.Frame{Kind: wire.Reply}
	var err error
	switch x := r.open[handle]; {
	case op == wire.OpOpen:
		err = r.start(f.Data)
		reply.A = int64(r.last)
	case op == wire.OpError:
		reply.Data = []byte(r.problem[:min(len(r.problem), size)])
	case op == wire.OpWait:
		select {
		case <-r.progress:
		case <-r.ctx.Done():
		case <-time.After(time.Duration(handle) * time.Millisecond):
		}
	case x == nil:
		err = fmt.Errorf("no open request has handle %d", handle)
	case op == wire.OpWrite:
		err = x.write(f.Data)
		reply.A = int64(len(f.Data))
	case op == wire.OpResponse:
		reply.Data, err = x.response(size)
	case op == wire.OpRead:
		reply.Data, err = x.read(size)
	case op == wire.OpClose:
		x.cancel()
		delete(r.open, handle)
	default:
		err = fmt.Errorf("unknown operation %d", op)
	}
	switch {
	case err == nil:
		reply.A += int64(len(reply.Data))
	case errors.Is(err, errAgain):
		reply.A = wire.Again
	case errors.Is(err, egress.ErrDenied):
		reply.A, r.problem = wire.Denied, err.Error()
	default:
		reply.A, r.problem = wire.Failed, err.Error()
	}
	return reply
}

func (r *requests) close() {
	for _, x := range r.open {
		x.cancel()
	}
}

func (r *requests) start(data []byte) error {
	if r.transport == nil {
		return fmt.Errorf("%w: the task has no services", egress.ErrDenied)
	}
	if len(r.open) >= maxHandles {
		return fmt.Errorf("%d requests are open, which is the limit: close each response's body", maxHandles)
	}
	var head wire.Request
	if err := json.Unmarshal(data, &head); err != nil {
		return fmt.Errorf("malformed request: %w", err)
	}
	ctx, cancel := context.WithCancel(r.ctx)
	req, err := http.NewRequestWithContext(ctx, head.Method, head.URL, nil)
	if err != nil {
		cancel()
		return err
	}
	for name, values := range head.Header {
		for _, v := range values {
			req.Header.Add(name, v) // in canonical form, which the transport's checks rely on
		}
	}
	x := &exchange{
		ctx: ctx, cancel: cancel, progress: r.progress, sent: head.Length == 0,
		up: make(chan []byte, 1), down: make(chan []byte, 1), answered: make(chan struct{}),
	}
	if head.Length != 0 {
		req.Body, req.ContentLength = io.NopCloser(&upload{x: x}), max(head.Length, -1)
	}
	r.last++
	r.open[r.last] = x
	go x.run(r.transport, req)
	return nil
}

// An exchange is one request in flight. It holds a few frames' worth of each
// body, so a side that does not read stalls the other.
type exchange struct {
	ctx      context.Context
	cancel   context.CancelFunc
	progress chan<- struct{}

	up   chan []byte // the request's body
	sent bool        // it has ended

	answered chan struct{} // closed once head or headErr is set
	head     []byte
	headErr  error

	down    chan []byte // the response's body; closed once bodyErr is final
	unread  []byte
	bodyErr error
}

func (x *exchange) signal() {
	select {
	case x.progress <- struct{}{}:
	default:
	}
}

func (x *exchange) run(transport http.RoundTripper, req *http.Request) {
	defer x.signal()
	defer close(x.down)
	resp, err := transport.RoundTrip(req)
	if err == nil {
		defer resp.Body.Close()
		x.head, err = json.Marshal(wire.Response{Status: resp.StatusCode, Header: resp.Header, Length: resp.ContentLength})
	}
	x.headErr = err
	close(x.answered)
	buf := make([]byte, 32<<10)
	for err == nil {
		x.signal()
		var n int
		if n, err = resp.Body.Read(buf); n > 0 {
			select {
			case x.down <- bytes.Clone(buf[:n]):
			case <-x.ctx.Done():
				err = x.ctx.Err()
			}
		}
	}
	if err != io.EOF { //nolint:errorlint // a wrapped EOF is a broken connection, not the body's end
		x.bodyErr = err
	}
}

func (x *exchange) write(data []byte) error {
	if x.sent {
		return errors.New("the request's body has ended")
	}
	if len(data) == 0 {
		x.sent = true
		close(x.up)
		return nil
	}
	if len(x.up) == cap(x.up) {
		return errAgain
	}
	x.up <- bytes.Clone(data)
	return nil
}

func (x *exchange) response(size int) ([]byte, error) {
	select {
	case <-x.answered:
	default:
		return nil, errAgain
	}
	if len(x.head) > size {
		return nil, fmt.Errorf("the response's headers are larger than %d bytes", size)
	}
	return x.head, x.headErr
}

func (x *exchange) read(size int) ([]byte, error) {
	if len(x.unread) == 0 {
		select {
		case x.unread = <-x.down:
			if x.unread == nil {
				return nil, x.bodyErr
			}
		default:
			return nil, errAgain
		}
	}
	data := x.unread[:min(size, len(x.unread))]
	x.unread = x.unread[len(data):]
	return data, nil
}

// An upload is a request's body, as the transport reads it.
type upload struct {
	x      *exchange
	unread []byte
}

func (u *upload) Read(p []byte) (int, error) {
	if len(u.unread) == 0 {
		select {
		case u.unread = <-u.x.up:
			if u.unread == nil {
				return 0, io.EOF
			}
			u.x.signal()
		case <-u.x.ctx.Done():
			return 0, u.x.ctx.Err()
		}
	}
	n := copy(p, u.unread)
	u.unread = u.unread[n:]
	return n, nil
}
