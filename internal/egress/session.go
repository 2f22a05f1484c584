package egress

import (
	"context"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
)

// ErrClosed is the error of whatever was in flight at Close, or came after.
var ErrClosed = errors.New("egress: the step has ended")

// Limits are one step's budget. A zero in any of them denies everything.
type Limits struct {
	Requests      int64 // requests and tunnels, in all
	Connections   int   // requests and tunnels open at once
	RequestBytes  int64 // sent in all: URLs, headers and bodies
	ResponseBytes int64 // received in all: headers, bodies and trailers
}

// Usage is what a step did. It holds no text that the task chose.
type Usage struct {
	Services map[string]Traffic // by service URL, for those that were called
	Denials  int64
}

// Add counts other in u too.
func (u *Usage) Add(other Usage) {
	u.Denials += other.Denials
	for url, t := range other.Services {
		if u.Services == nil {
			u.Services = map[string]Traffic{}
		}
		u.Services[url] = u.Services[url].plus(t)
	}
}

// Traffic counts admitted requests, and bytes as Limits does. A placeholder
// counts at its own length, not the secret's.
type Traffic struct{ Requests, Sent, Received int64 }

// A Session carries one step's traffic. It shares no connection, TLS session,
// placeholder or budget with any other, and is safe for concurrent use.
type Session struct {
	Step string // for an Answer; set it before the first request

	plan    atomic.Pointer[course] // changed under mu
	limits  Limits
	pacer   Pacer // nil without a timetable
	replays *semaphore.Weighted
	began   time.Time
	limit   time.Duration

	ctx    context.Context // done once the session is closed
	cancel context.CancelCauseFunc

	replanMu sync.Mutex

	reportMu sync.Mutex
	denied   func(Denial)
	denials  int64

	mu       sync.Mutex
	total    Traffic
	services map[string]Traffic
	open     int // exchanges
	dialling int
	sockets  map[*socket]struct{}
	holds    map[*hold]struct{}
	last     Last
	failures []string
	changes  []string // ways in which a request was not sent as the task meant it
}

// Open starts a step's egress. The caller must Close the session when the step ends.
//
// If denied is not nil it hears of each denial, one at a time and never after
// Close returns. It must be quick, and must not use the session.
func (p *Plan) Open(limits Limits, denied func(Denial)) *Session {
	s := &Session{
		limits: limits, denied: denied, holds: map[*hold]struct{}{},
		services: map[string]Traffic{}, sockets: map[*socket]struct{}{}, replays: semaphore.NewWeighted(maxReplays),
	}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	s.plan.Store(s.follow(p, &course{}))
	return s
}

// Close cuts every connection and request at once, without waiting for any
// service. Nothing is sent afterwards. A second call returns the same Usage.
func (s *Session) Close() Usage {
	s.mu.Lock()
	s.cancel(ErrClosed)
	sockets := s.sockets
	s.sockets = nil
	services := maps.Clone(s.services)
	s.mu.Unlock()

	for sock := range sockets {
		sock.abort()
	}

	s.reportMu.Lock()
	defer s.reportMu.Unlock()
	return Usage{Services: services, Denials: s.denials}
}

// deny reports d and returns the task's error.
func (s *Session) deny(d Denial) error {
	s.reportMu.Lock()
	defer s.reportMu.Unlock()
	if s.ctx.Err() != nil {
		return ErrClosed
	}
	s.denials++
	if s.denied != nil {
		s.denied(d)
	}
	return d.Reason
}

// reserve takes one request, one connection and head bytes from the budget, if
// body bytes more would also fit.
func (s *Session) reserve(service string, head, body int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch room := s.limits.RequestBytes - s.total.Sent; {
	case s.ctx.Err() != nil:
		return ErrClosed
	case s.total.Requests >= s.limits.Requests:
		return RequestCap
	case s.open >= s.limits.Connections:
		return ConnectionCap
	case head > room || body > room-head:
		return SendCap
	case s.total.Received >= s.limits.ResponseBytes:
		return ReceiveCap
	}
	s.open++
	s.record(service, Traffic{Requests: 1, Sent: head})
	return nil
}

func (s *Session) release(x *exchange) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open--
	delete(s.holds, &x.hold)
}

// spend takes the bytes of t from the budget: all of them, or none.
func (s *Session) spend(service string, t Traffic) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.ctx.Err() != nil:
		return ErrClosed
	case t.Sent > s.limits.RequestBytes-s.total.Sent:
		return SendCap
	case t.Received > s.limits.ResponseBytes-s.total.Received:
		return ReceiveCap
	}
	s.record(service, t)
	return nil
}

func (s *Session) record(service string, t Traffic) {
	s.total, s.services[service] = s.total.plus(t), s.services[service].plus(t)
}

func (t Traffic) plus(u Traffic) Traffic {
	return Traffic{t.Requests + u.Requests, t.Sent + u.Sent, t.Received + u.Received}
}
