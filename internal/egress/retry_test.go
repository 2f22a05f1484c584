package egress_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"example.com/cordon/internal/egress"
)

const busyURL = "http://a.example.com"

// busy opens a session to a service that gives each answer so many times, and then 200.
func (s *simulation) busy(times, status int, limit time.Duration, header ...string) *egress.Session {
	s.handle = func(n int, rw http.ResponseWriter, _ *http.Request) {
		if n <= times {
			rw.Header()["Date"] = nil
			for i := 0; i < len(header); i += 2 {
				rw.Header().Set(header[i], header[i+1])
			}
			_ = http.NewResponseController(rw).EnableFullDuplex()
			rw.WriteHeader(status)
			_, _ = io.WriteString(rw, "busy")
		}
	}
	g := s.open(busyURL)
	g.Begin(limit)
	return g
}

func (s *simulation) status(g *egress.Session, req *http.Request, want int) {
	s.t.Helper()
	resp, err := g.RoundTrip(req)
	must(s.t, err)
	resp.Body.Close()
	if last, called := g.Last(); resp.StatusCode != want || resp.Request != req || !called || last != (egress.Last{Service: busyURL, Status: want}) {
		s.t.Errorf("got %d and %+v, want %d", resp.StatusCode, last, want)
	}
}

func TestRetryAfter(t *testing.T) {
	const after, date = "Retry-After", "Sat, 01 Jan 2000 00:00:0"
	for _, c := range []struct {
		retries, status int
		limit           time.Duration
		header          []string
		want            int
		saw             string
	}{
		{0, 429, time.Hour, []string{after, "1"}, 429, "0s"},
		{1, 429, time.Hour, []string{after, "1"}, 429, "0s|1s"},
		{100, 503, time.Hour, []string{after, "3"}, 200, "0s|3s|6s"},
		{2, 500, time.Hour, []string{after, "1"}, 500, "0s"},
		{2, 429, 6 * time.Second, []string{after, "3"}, 429, "0s|3s"},
		{2, 429, time.Hour, []string{after, "600"}, 200, "0s|10m0s|20m0s"},
		{2, 429, time.Hour, []string{after, "601"}, 429, "0s"},
		{2, 429, time.Hour, []string{after, strings.Repeat("9", 30)}, 429, "0s"},
		{2, 503, time.Hour, []string{after, date + "4 GMT"}, 200, "0s|4s|4.1s"},
		{2, 503, time.Hour, []string{after, date + "9 GMT", "Date", date + "7 GMT"}, 200, "0s|2s|4s"},
	} {
		simulate(t, func(s *simulation) {
			s.cfg.Retries, s.limits.Connections = c.retries, 1
			g := s.busy(2, c.status, c.limit, c.header...)
			s.status(g, s.get(busyURL), c.want)
			s.saw(c.saw)
			equal(t, "requests", g.Close().Services[busyURL].Requests, int64(len(s.seen)))
		})
	}
	for _, n := range []int{-1, 101} {
		_, err := egress.New(egress.Config{Retries: n})
		contains(t, []string{fmt.Sprint(err)}, "from 0 to 100")
	}
}

func TestBackOffDoublesAndBelongsToOneRequest(t *testing.T) {
	simulate(t, func(s *simulation) {
		s.cfg.Retries = 9
		g := s.busy(100, 429, time.Hour, "Retry-After", "0")
		s.status(g, s.get(busyURL), 429)
		s.status(g, s.get(busyURL), 429)
		var before time.Duration
		for i, seen := range s.seen {
			at, _ := time.ParseDuration(seen)
			least := []time.Duration{0, 1, 2, 4, 8, 16, 32, 64, 64, 64}[i%10] * 100 * time.Millisecond
			if wait := at - before; wait < least || wait > 2*least {
				t.Errorf("wait %d was %v", i, wait)
			}
			before = at
		}
	})
}

func TestRetriesKeepToTheCaps(t *testing.T) {
	simulate(t, func(s *simulation) {
		s.cfg.Retries, s.limits.Requests = 5, 2
		g := s.busy(9, 429, time.Hour, "Retry-After", "1")
		s.status(g, s.get(busyURL), 429)
		s.saw("0s|1s")
		s.denied(g, s.get(busyURL), egress.RequestCap)
	})
}

type watchedBody struct {
	io.Reader
	closed atomic.Int64
}

func (b *watchedBody) Close() error {
	b.closed.Add(1)
	if c, ok := b.Reader.(io.Closer); ok {
		return c.Close()
	}
	return nil
}

func TestBodiesAreReplayedUpToALimit(t *testing.T) {
	for size, saw := range map[int]string{2: "0s xx|1s xx", 1 << 20: "0s 1048576|1s 1048576", 1<<20 + 1: "0s 1048577", 2 << 20: "0s 2097152"} {
		simulate(t, func(s *simulation) {
			s.cfg.Retries = 1
			body := &watchedBody{Reader: strings.NewReader(strings.Repeat("x", size))}
			s.status(s.busy(2, 503, time.Hour, "Retry-After", "1"), s.request("POST", busyURL, body), 503)
			s.saw(saw)
			equal(t, "closes", body.closed.Load(), 1)
		})
	}
	simulate(t, func(s *simulation) {
		s.cfg.Retries = 1
		g, req := s.busy(1, 503, time.Hour), s.request("POST", busyURL, strings.NewReader("x"))
		req.Trailer = http.Header{"Sum": {"1"}}
		s.status(g, req, 503)
		if _, err := fetch(g, s.request("POST", busyURL, iotest.ErrReader(io.ErrUnexpectedEOF))); err == nil {
			t.Error("a broken body was sent as a whole one")
		}
	})
}

func TestABodyThatHasNotEndedIsNotWaitedForLong(t *testing.T) {
	simulate(t, func(s *simulation) {
		s.cfg.Retries = 1
		g := s.busy(0, 0, time.Hour)
		s.handle = func(_ int, rw http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(rw).Hijack()
			go func() { _, _ = io.Copy(io.Discard, conn) }()
			_, _ = io.WriteString(conn, "HTTP/1.1 429 Busy\r\nRetry-After: 1\r\nContent-Length: 1\r\n\r\n")
		}
		r, w := io.Pipe()
		go func() { _, _ = io.WriteString(w, "x") }()
		body := &watchedBody{Reader: r}
		s.status(g, s.request("POST", busyURL+"/early", body), 429)
		s.saw("0s")
		equal(t, "closes", body.closed.Load(), 1)
	})
}

func TestOnlySoManyBodiesAreKept(t *testing.T) {
	simulate(t, func(s *simulation) {
		s.cfg.Retries = 1
		g := s.busy(65, 429, time.Hour, "Retry-After", "1")
		for range 64 {
			go func() { _, _ = fetch(g, s.request("POST", busyURL, strings.NewReader("x"))) }()
			synctest.Wait()
		}
		s.status(g, s.request("POST", busyURL, strings.NewReader("x")), 429)
		time.Sleep(time.Minute)
		synctest.Wait()
		s.handle = func(_ int, rw http.ResponseWriter, _ *http.Request) { rw.WriteHeader(429) }
		before := len(snapshot(s.world, &s.seen))
		s.status(g, s.request("POST", busyURL, strings.NewReader("x")), 429)
		equal(t, "attempts", len(s.seen)-before, 2)
	})
}

func TestAWaitEndsWithItsStepOrRequest(t *testing.T) {
	for _, want := range []error{egress.ErrClosed, context.Canceled} {
		simulate(t, func(s *simulation) {
			s.cfg.Retries = 1
			g := s.busy(1, 429, time.Hour, "Retry-After", "60")
			ctx, cancel := context.WithCancel(context.Background())
			defer cancel()
			time.AfterFunc(time.Second, map[error]func(){egress.ErrClosed: func() { g.Close() }, context.Canceled: cancel}[want])
			if _, err := fetch(g, s.get(busyURL).WithContext(ctx)); !errors.Is(err, want) || time.Since(s.began) != time.Second {
				t.Errorf("got %v after %v", err, time.Since(s.began))
			}
		})
	}
}

// everyMinute is a timetable on which a step computes only on the minute.
type everyMinute struct{}

func (everyMinute) Await(context.Context) {
	time.Sleep(time.Until(time.Now().Truncate(time.Minute).Add(time.Minute)))
}
func (everyMinute) Connect(context.Context) error     { return nil }
func (everyMinute) Wrap(c net.Conn) (net.Conn, error) { return c, nil }

func TestARetryWaitsForItsTurn(t *testing.T) {
	simulate(t, func(s *simulation) {
		s.cfg.Retries = 1
		g := s.busy(1, 429, time.Hour)
		g.Pace(everyMinute{})
		s.status(g, s.get(busyURL), 200)
		s.saw("0s|1m0s")
	})
}

func TestLast(t *testing.T) {
	w := newWorld(t)
	w.serve(public+":443", hello)
	w.cfg.CAFiles = nil
	for url, want := range map[string]bool{"http://a.example.com": true, "https://a.example.com": false} {
		g := w.open(url)
		_, before := g.Last()
		_, err := fetch(g, w.get(url))
		if last, called := g.Last(); before || !called || err == nil || last.Transient() != want {
			t.Errorf("%s: got %+v, %v", url, last, err)
		}
	}
	equal(t, "503", egress.Last{Status: 503}.Transient(), true)
	equal(t, "404", egress.Last{Status: 404}.Transient(), false)
}

// anyTime is a timetable that holds nothing up.
type anyTime struct{ everyMinute }

func (anyTime) Await(context.Context) {}

func TestOnATimetableARetryWaitsWholeTurns(t *testing.T) {
	simulate(t, func(s *simulation) {
		s.cfg.Retries = 1
		g := s.busy(1, 429, time.Hour, "Retry-After", "1")
		g.Pace(anyTime{})
		s.status(g, s.get(busyURL), 200)
		s.saw("0s|1.002s")
	})
}
