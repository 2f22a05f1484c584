package client

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"

	"example.com/cordon/internal/sandbox/wasm/wire"
	"example.com/cordon/internal/turns"
)

// window is how much of each body an exchange holds, so a side that does not read stalls the other.
const window = turns.Quota

// An exchange is one request in flight.
type exchange struct {
	req      *http.Request
	cancel   context.CancelFunc
	progress chan<- struct{}

	// The task's side, under the lock of its requests.
	seen            received
	unsent          []byte
	room            int // for more of the request's body
	sent            bool
	started, closed bool

	// The transport's side.
	mu       sync.Mutex
	moved    sync.Cond
	news     bool
	arrived  received // whose body is only the part that the task has yet to see
	unread   int      // of the part that it has seen, at the last commit
	upload   []byte
	uploaded bool // no more will come
}

// A received is a response, so far.
type received struct {
	answered, ended bool
	head, body      []byte
	err             error // of the head, or once it has ended, of the body
}

func newExchange(req *http.Request, length int64, cancel context.CancelFunc, progress chan<- struct{}) *exchange {
	x := &exchange{req: req, cancel: cancel, progress: progress, room: window, sent: length == 0}
	x.moved.L = &x.mu
	if length != 0 {
		req.Body, req.ContentLength = io.NopCloser(requestBody{x}), max(length, -1)
	}
	return x
}

func (x *exchange) write(data []byte) error {
	switch {
	case x.sent:
		return errors.New("the request's body has ended")
	case len(data) > x.room:
		return errAgain
	}
	x.unsent, x.room, x.sent = append(x.unsent, data...), x.room-len(data), len(data) == 0
	return nil
}

func (x *exchange) response(size int) ([]byte, error) {
	switch head := x.seen.head; {
	case !x.seen.answered:
		return nil, errAgain
	case head == nil:
		return nil, x.seen.err
	case len(head) > size:
		return nil, fmt.Errorf("the response's headers are larger than %d bytes", size)
	}
	return x.seen.head, nil
}

func (x *exchange) read(size int) ([]byte, error) {
	body := x.seen.body
	switch {
	case len(body) > 0:
		n := min(size, len(body))
		x.seen.body = body[n:]
		return body[:n], nil
	case x.seen.ended:
		return nil, x.seen.err
	}
	return nil, errAgain
}

func (x *exchange) refresh() (news bool) {
	x.mu.Lock()
	defer x.mu.Unlock()
	body := append(x.seen.body, x.arrived.body...) //nolint:gocritic // it goes back below
	x.seen, x.room, x.unread = x.arrived, window-len(x.upload)-len(x.unsent), len(body)
	x.seen.body, x.arrived.body = body, nil
	news, x.news = x.news, false
	return news
}

func (x *exchange) commit(transport http.RoundTripper) {
	if x.closed {
		x.cancel()
		return
	}
	x.mu.Lock()
	x.upload, x.uploaded, x.unread, x.unsent = append(x.upload, x.unsent...), x.sent, len(x.seen.body), nil
	x.mu.Unlock()
	if x.moved.Broadcast(); !x.started {
		x.started = true
		go x.run(transport)
	}
}

// update changes the transport's side, once ready holds or the exchange is cancelled.
func (x *exchange) update(ready func() bool, change func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for ready != nil && !ready() && x.req.Context().Err() == nil {
		x.moved.Wait()
	}
	change()
	x.news = true
	select {
	case x.progress <- struct{}{}:
	default:
	}
}

func (x *exchange) run(transport http.RoundTripper) {
	ctx := x.req.Context()
	context.AfterFunc(ctx, func() { x.update(nil, x.moved.Broadcast) })
	var head []byte
	resp, err := transport.RoundTrip(x.req)
	if err == nil {
		defer resp.Body.Close()
		head, err = json.Marshal(wire.Response{Status: resp.StatusCode, Header: resp.Header, Length: resp.ContentLength})
	}
	x.update(nil, func() { x.arrived = received{answered: true, ended: err != nil, head: head, err: err} })
	if err != nil {
		return
	}
	for buf := make([]byte, 32<<10); err == nil; {
		var n int
		n, err = resp.Body.Read(buf)
		x.update(func() bool { return x.unread+len(x.arrived.body) < window }, func() {
			x.arrived.body = append(x.arrived.body, buf[:n]...)
			err = cmp.Or(err, ctx.Err())
			if x.arrived.ended = err != nil; err != io.EOF { //nolint:errorlint // a wrapped EOF is a broken connection, not the body's end
				x.arrived.err = err
			}
		})
	}
}

// A requestBody is the request's body, as the transport reads it.
type requestBody struct{ x *exchange }

func (b requestBody) Read(p []byte) (n int, err error) {
	x := b.x
	x.update(func() bool { return len(x.upload) > 0 || x.uploaded }, func() {
		n = copy(p, x.upload)
		if x.upload, err = x.upload[n:], x.req.Context().Err(); err == nil && n == 0 && x.uploaded {
			err = io.EOF
		}
	})
	return n, err
}
