package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/sandbox/wasm/wire"
	"example.com/cordon/internal/turns"
)

// maxHandles caps the requests that one instance holds open.
const maxHandles = 64

var errAgain = errors.New("not yet")

// requests is the host's side of one instance's HTTP. It decides nothing
// about where a request may go: that is the transport's job.
//
// The task sees its requests as they were at the last Refresh, and what it does to them
// takes effect at the next Commit. Its lane calls those; without one, each operation does.
type requests struct {
	ctx       context.Context
	transport http.RoundTripper
	actor     *turns.Actor
	began     time.Time // on the actor's clock

	mu       sync.Mutex
	open     map[uint32]*exchange
	changed  []*exchange   // since the last Commit
	last     uint32        // handles are not reused
	progress chan struct{} // signalled when an operation that was Again may not be
	problem  string        // for OpError
}

// Refresh shows the task what has arrived, and reports whether anything has.
func (r *requests) Refresh() (news bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, x := range r.open {
		news = x.refresh() || news
	}
	return news
}

// Commit starts, continues and cancels requests as the task has asked.
func (r *requests) Commit() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, x := range r.changed {
		x.commit(r.transport)
	}
	r.changed = nil
}

// serve answers one operation. Only OpWait blocks.
func (r *requests) serve(f wire.Frame) wire.Frame {
	op, handle, size := wire.UnpackHTTP(f)
	switch wait := time.Duration(handle) * time.Millisecond; {
	case op == wire.OpWait && r.actor != nil:
		return wire.Frame{Kind: wire.Reply, B: r.began.Round(0).Add(r.actor.Sleep(wait).Sub(r.began)).UnixNano()}
	case op == wire.OpWait:
		select {
		case <-r.progress:
		case <-r.ctx.Done():
		case <-time.After(wait):
		}
		return wire.Frame{Kind: wire.Reply}
	case r.actor == nil:
		r.Refresh()
		defer r.Commit()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	reply := wire.Frame{Kind: wire.Reply}
	var err error
	x := r.open[handle]
	switch {
	case op == wire.OpOpen:
		x, err = r.start(f.Data)
		reply.A = int64(r.last)
	case op == wire.OpError:
		reply.Data = []byte(r.problem[:min(len(r.problem), size)])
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
		x.closed = true
		delete(r.open, handle)
	default:
		err = fmt.Errorf("unknown operation %d", op)
	}
	if x != nil && x.closed && !x.started { // it never was, so a flood of these leaves nothing behind
		x.cancel()
		r.changed = slices.DeleteFunc(r.changed, func(other *exchange) bool { return other == x })
	} else if x != nil && !slices.Contains(r.changed, x) {
		r.changed = append(r.changed, x)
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
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, x := range slices.AppendSeq(r.changed, maps.Values(r.open)) {
		x.cancel()
	}
}

func (r *requests) start(data []byte) (*exchange, error) {
	if r.transport == nil {
		return nil, fmt.Errorf("%w: the task has no services", egress.ErrDenied)
	}
	if len(r.open) >= maxHandles {
		return nil, fmt.Errorf("%d requests are open, which is the limit: close each response's body", maxHandles)
	}
	var head wire.Request
	if err := json.Unmarshal(data, &head); err != nil {
		return nil, fmt.Errorf("malformed request: %w", err)
	}
	ctx, cancel := context.WithCancel(r.ctx)
	req, err := http.NewRequestWithContext(ctx, head.Method, head.URL, nil)
	if err != nil {
		cancel()
		return nil, err
	}
	for name, values := range head.Header {
		for _, v := range values {
			req.Header.Add(name, v) // in canonical form, which the transport's checks rely on
		}
	}
	if r.open == nil {
		r.open, r.progress = map[uint32]*exchange{}, make(chan struct{}, 1)
	}
	x := newExchange(req, head.Length, cancel, r.progress)
	r.last++
	r.open[r.last] = x
	return x, nil
}
