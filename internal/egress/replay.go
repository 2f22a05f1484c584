package egress

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
)

// A session keeps at most maxReplays bodies at once, each of up to maxReplayed bytes.
const (
	maxReplayed = 1 << 20
	maxReplays  = 64
)

var errTooLong = errors.New("the body is too long to keep")

// A replay is a request that can be sent again. Its body is kept as it streams,
// so that the first attempt does not wait for the end of it.
type replay struct {
	req     http.Request
	latest  *replayed     // nil without a body
	ended   chan struct{} // closed once err is set
	release func()        // closes the task's body

	mu   sync.Mutex
	data []byte
	err  error         // io.EOF if data is the whole body
	grew chan struct{} // closed at the next change
}

// newReplay returns nil for a request that cannot be kept.
func (s *Session) newReplay(req *http.Request) *replay {
	r := &replay{req: *req, ended: make(chan struct{}), grew: make(chan struct{})}
	switch {
	case !hasBody(req):
		r.err = io.EOF
		close(r.ended)
	case req.Trailer != nil || !s.replays.TryAcquire(1):
		return nil
	default:
		r.release = sync.OnceFunc(func() {
			s.replays.Release(1)
			_ = r.req.Body.Close()
		})
		go r.record()
	}
	return r
}

func (r *replay) record() {
	defer close(r.ended)
	for buf := make([]byte, 32<<10); r.err == nil; {
		n, err := r.req.Body.Read(buf)
		r.mu.Lock()
		if r.data, r.err = append(r.data, buf[:n]...), err; len(r.data) > maxReplayed {
			r.err = errTooLong
		}
		close(r.grew)
		r.grew = make(chan struct{})
		r.mu.Unlock()
	}
}

// request returns the next attempt.
func (r *replay) request() *http.Request {
	req := r.req
	if r.release != nil {
		ctx, cancel := context.WithCancel(context.Background())
		r.latest = &replayed{replay: r, closed: ctx, close: cancel, last: sync.OnceFunc(func() { context.AfterFunc(ctx, r.release) })}
		req.Body = r.latest
	}
	return &req
}

// whole reports whether all of the body is kept, waiting up to d for its end. A task
// may be holding the rest back until it has the response.
func (r *replay) whole(d time.Duration) bool {
	select {
	case <-r.ended:
		return r.err == io.EOF //nolint:errorlint // a wrapped EOF is not a clean end
	case <-time.After(d):
		return false
	}
}

// finish says that there will be no further attempt.
func (r *replay) finish() {
	if r.latest != nil {
		r.latest.last()
	}
}

// A replayed is the body of one attempt.
type replayed struct {
	*replay
	at     int
	closed context.Context
	close  func()
	last   func() // has the closing of this body close the task's
}

func (b *replayed) Read(p []byte) (int, error) {
	for {
		b.mu.Lock()
		rest, err, grew := b.data[b.at:], b.err, b.grew
		b.mu.Unlock()
		switch {
		case len(rest) > 0:
			n := copy(p, rest)
			b.at += n
			return n, nil
		case errors.Is(err, errTooLong):
			b.last()
			return b.req.Body.Read(p)
		case err != nil:
			return 0, err
		}
		select {
		case <-grew:
		case <-b.closed.Done():
			return 0, errFinished
		}
	}
}

func (b *replayed) Close() error {
	b.close()
	return nil
}
