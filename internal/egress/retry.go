package egress

import (
	"context"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"time"

	"example.com/cordon/internal/turns"
)

const (
	maxRetries = 100

	firstBackOff = 100 * time.Millisecond // and the shortest wait
	maxBackOff   = 64 * firstBackOff
	maxWait      = 10 * time.Minute
)

// Begin starts the step's time limit, past which no retry waits. It precedes the first request.
func (s *Session) Begin(limit time.Duration) { s.began, s.limit = time.Now(), limit }

// RoundTrip sends req if the step may, and follows no redirect. Bodies stream
// both ways. The response holds one of the step's connections until its body
// is read to the end or closed. After a WebSocket upgrade, that body is an
// io.ReadWriteCloser. After a 429 or 503 it sends req again, if the caller
// asked for that: each attempt is checked and counted as a request of its own.
//
// URL.RawPath, if set, is the path: it is checked and sent as it is.
//
// A proxy that ends the task's TLS passes the server's request with URL.Scheme
// and URL.Host set to where the task connected. Host and TLS.ServerName must agree.
func (s *Session) RoundTrip(req *http.Request) (*http.Response, error) {
	retries := s.plan.Load().network.retries
	if retries == 0 {
		return s.send(req)
	}
	ctx, cancel := context.WithCancelCause(req.Context())
	defer cancel(nil)
	defer context.AfterFunc(s.ctx, func() { cancel(ErrClosed) })()
	again := s.newReplay(req)
	if again == nil {
		return s.send(req)
	}
	defer again.finish()
	for attempt := 0; ; attempt++ {
		resp, err := s.send(again.request())
		if err != nil {
			return nil, err
		}
		resp.Request = req
		wait := waitAfter(resp, attempt)
		if attempt == retries || !slices.Contains([]int{http.StatusTooManyRequests, http.StatusServiceUnavailable}, resp.StatusCode) || !s.hasRoomToRetry(wait) {
			return resp, nil
		}
		if s.pacer != nil { // whole turns, so that it ends as far from a sending point as it began
			wait = (wait + turns.Length - 1).Truncate(turns.Length)
		}
		due := time.Now().Add(wait)
		if !again.whole(wait) {
			return resp, nil
		}
		_ = resp.Body.Close()
		if err := s.awaitRetry(ctx, req, due); err != nil {
			return nil, err
		}
		if s.pacer != nil {
			s.pacer.Await(ctx)
		}
	}
}

// awaitRetry returns when req is due, or as soon as the session's plan refuses it:
// the next attempt is then denied like any other.
func (s *Session) awaitRetry(ctx context.Context, req *http.Request, due time.Time) error {
	waiting, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	plan := s.plan.Load()
	v := plan.decide(req)
	if h := (&hold{claim: claim{plan, v.call}, cut: cancel}); v.admitted && s.keep(h) == nil {
		defer s.drop(h)
		sleep(waiting, time.Until(due))
	}
	return context.Cause(ctx)
}

// hasRoomToRetry reports whether the step has a request left, and time for it after wait.
func (s *Session) hasRoomToRetry(wait time.Duration) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	used := time.Since(s.began).Round(turns.Length) // or a service could use this as a fine clock
	return s.total.Requests < s.limits.Requests && wait <= maxWait && wait < s.limit-used
}

// waitAfter returns what resp asks for, or else a random wait that doubles with each attempt.
func waitAfter(resp *http.Response, attempt int) time.Duration {
	after := resp.Header.Get("Retry-After")
	if seconds, _ := strconv.ParseUint(after, 10, 32); seconds > 0 { // too many digits give the largest number
		return time.Duration(seconds) * time.Second
	}
	if moment, err := http.ParseTime(after); err == nil {
		now, err := http.ParseTime(resp.Header.Get("Date")) // the service's clock need not agree with ours
		if err != nil {
			now = time.Now().Truncate(time.Second)
		}
		return max(moment.Sub(now), firstBackOff)
	}
	least := min(firstBackOff<<min(attempt, 16), maxBackOff)
	return least + rand.N(least)
}

// A Last is how a step's latest exchange went. It holds no text that a task or a service chose.
type Last struct {
	Service string // the one that gave Status
	Status  int    // the latest, or 0 if no service has answered
	Broken  bool   // a connection has failed since
}

// Transient reports whether the same request might fare better later.
func (l Last) Transient() bool { return l.Broken || transient(l.Status) }

func transient(status int) bool {
	return slices.Contains([]int{http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests, http.StatusInternalServerError,
		http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout}, status)
}

// Last is for the caller, after a step has failed. called is whether it made any request.
func (s *Session) Last() (last Last, called bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last, s.total.Requests > 0
}

func (s *Session) noteLast(change func(*Last)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change(&s.last)
}
