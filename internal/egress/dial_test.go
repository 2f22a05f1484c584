package egress_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"example.com/cordon/internal/egress"
)

// These tests open no socket, so synctest can order their events.

type dialer func(ctx context.Context) (net.Conn, error)

func (d dialer) DialContext(ctx context.Context, _, _ string) (net.Conn, error) { return d(ctx) }

func inBubble(t *testing.T, test func(t *testing.T, w *world)) {
	synctest.Test(t, func(t *testing.T) { test(t, newWorld(t)) })
}

// neverConnect makes each dial last as long as it may, and returns when each began.
func (w *world) neverConnect() (began func() string) {
	start := time.Now()
	w.cfg.Dialer = dialer(func(ctx context.Context) (net.Conn, error) {
		w.mu.Lock()
		w.dials = append(w.dials, time.Since(start).String())
		w.mu.Unlock()
		<-ctx.Done()
		return nil, ctx.Err()
	})
	return func() string { return strings.Join(snapshot(w, &w.dials), " ") }
}

// pipe runs h at the far end of each connection.
func (w *world) pipe(h func(net.Conn)) {
	w.cfg.Dialer = dialer(func(context.Context) (net.Conn, error) {
		near, far := net.Pipe()
		go func() { defer far.Close(); h(far) }()
		return near, nil
	})
}

// A leaky connection goes on working after Close, so only the session can stop its bytes.
type leaky struct {
	net.Conn
	reading         func() // runs in each Read
	written, closes atomic.Int64
}

func (c *leaky) Read(p []byte) (int, error)  { c.reading(); return len(p), nil }
func (c *leaky) Write(p []byte) (int, error) { c.written.Add(int64(len(p))); return len(p), nil }
func (c *leaky) Close() error                { c.closes.Add(1); return nil }

func (w *world) leak() *leaky {
	c := &leaky{reading: func() {}}
	w.cfg.Dialer = dialer(func(context.Context) (net.Conn, error) { return c, nil })
	return c
}

func (w *world) tunnel() (*egress.Session, net.Conn) {
	g := w.open("tcp://db.test:1")
	c, err := g.DialTCP(w.t.Context(), "db.test", 1)
	must(w.t, err)
	return g, c
}

func TestEachAddressHasItsTurn(t *testing.T) {
	for patience, want := range map[time.Duration]string{
		time.Hour:   "0s 2s 4s, until 30s: " + failed,
		time.Second: "0s, until 1s: context deadline exceeded",
	} {
		inBubble(t, func(t *testing.T, w *world) {
			start, began := time.Now(), w.neverConnect()
			w.dns["db.test"] = []string{public, public, public}
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			_, err := w.open("tcp://db.test:1").DialTCP(ctx, "db.test", 1)
			equal(t, "dials", fmt.Sprintf("%s, until %v: %v", began(), time.Since(start), err), want)
		})
	}
}

func TestAbandonedDialsAreBounded(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		began := w.neverConnect()
		w.limits.Connections = 1
		g := w.open("http://*.a.test")
		abandon := func(host int) error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			_, err := fetch(g, w.get(fmt.Sprintf("http://h%d.a.test", host)).WithContext(ctx))
			return err
		}
		for host := range 4 {
			equal(t, "abandoned", abandon(host), context.DeadlineExceeded)
		}
		equal(t, "a fifth", abandon(4), error(egress.ConnectionCap))
		time.Sleep(time.Minute)
		equal(t, "once they have timed out", abandon(5), context.DeadlineExceeded)
		equal(t, "dials", began(), "0s 1s 2s 3s 1m4s")
	})
}

func TestAClosedTunnelFreesItsShare(t *testing.T) {
	w := newWorld(t)
	w.leak()
	w.limits.Connections = 1
	g := w.open("tcp://db.test:1")
	for range 10 {
		c, err := g.DialTCP(t.Context(), "db.test", 1)
		must(t, err)
		must(t, c.Close())
	}
}

func TestNoDialOutlivesClose(t *testing.T) {
	w, c := newWorld(t), &leaky{}
	var g *egress.Session
	w.cfg.Dialer = dialer(func(context.Context) (net.Conn, error) { g.Close(); return c, nil })
	g = w.open("tcp://*.db.test:1")
	_, err := g.DialTCP(t.Context(), "during.db.test", 1)
	equal(t, "during Close", err, egress.ErrClosed)
	equal(t, "closes", c.closes.Load(), 1)
	_, err = egress.Dial(g, t.Context(), "after.db.test", 1, false)
	equal(t, "after Close", err, egress.ErrClosed)
	equal(t, "lookups", strings.Join(w.lookups, " "), "during.db.test")
}

func TestNothingIsReadOnceCloseHasBegun(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		raw := w.leak()
		g, c := w.tunnel()
		raw.reading = func() { g.Close() }
		n, err := c.Read(make([]byte, 4))
		equal(t, "read", fmt.Sprint(n, err), fmt.Sprint(0, egress.ErrClosed))
		equal(t, "received", g.Close().Services["tcp://db.test:1"].Received, 0)
		synctest.Wait()
		equal(t, "closes, which are the session's alone", raw.closes.Load(), 1)
	})
}

func TestPassingACapEndsATunnel(t *testing.T) {
	for want, pass := range map[egress.Reason]func(net.Conn, []byte) (int, error){egress.SendCap: net.Conn.Write, egress.ReceiveCap: net.Conn.Read} {
		inBubble(t, func(t *testing.T, w *world) {
			raw := w.leak()
			w.limits.RequestBytes, w.limits.ResponseBytes = 100, 100
			_, c := w.tunnel()
			_, err := pass(c, make([]byte, 101))
			equal(t, "past the cap", err, error(want))
			_, err = c.Read(make([]byte, 1))
			equal(t, "a later read", err, error(want))
			_, err = c.Write(make([]byte, 1))
			equal(t, "a later write", err, error(want))
			synctest.Wait()
			equal(t, "written", raw.written.Load(), 0)
			equal(t, "closes", raw.closes.Load(), 1)
		})
	}
}

func TestAHalfCloseThatCannotBeMadeFails(t *testing.T) {
	w := newWorld(t)
	w.leak()
	_, c := w.tunnel()
	equal(t, "error", fmt.Sprint(c.(interface{ CloseWrite() error }).CloseWrite()), failed)
}

func TestABodyPastTheCapIsNotWritten(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		raw := w.leak()
		raw.reading = func() { <-t.Context().Done() }
		w.limits.RequestBytes = 1000
		w.denied(w.open("http://a.test"), w.request("POST", "http://a.test", io.MultiReader(strings.NewReader(strings.Repeat("x", 1000)))), egress.SendCap)
		synctest.Wait()
		equal(t, "more than the head was written", raw.written.Load() > 1000, false)
	})
}

func TestARetriedBodyIsCheckedAgain(t *testing.T) {
	again := func(err error) func() (io.ReadCloser, error) {
		return func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader("again")), err }
	}
	for _, c := range []struct {
		method, first string
		again         func() (io.ReadCloser, error)
		want          string
	}{
		{"POST", "first", again(nil), "again <nil>"},
		{"POST", "first", again(errors.New("the body is gone")), " " + failed},
		{"POST", "first", nil, " " + failed},
		{"GET", "", again(nil), " " + egress.Body.Error()},
	} {
		inBubble(t, func(t *testing.T, w *world) {
			w.pipe(func(c net.Conn) { // echoes one request's body, and hangs up after the next
				r := bufio.NewReader(c)
				for i := range 2 {
					req, err := http.ReadRequest(r)
					if err != nil {
						return
					}
					if body, err := io.ReadAll(req.Body); err == nil && i == 0 {
						fmt.Fprintf(c, "HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(body), body)
					}
				}
			})
			rules := w.rules("http://a.test")
			rules[0].Methods = []string{"GET", "POST"}
			g := w.openRules(rules)
			_, err := fetch(g, w.get("http://a.test"))
			must(t, err)
			synctest.Wait()
			req := w.request(c.method, "http://a.test", io.MultiReader(strings.NewReader(c.first)), "Idempotency-Key", "1")
			req.GetBody = c.again
			body, err := fetch(g, req)
			equal(t, c.method, fmt.Sprint(body, " ", err), c.want)
		})
	}
}

func TestASilentProxyIsGivenUp(t *testing.T) {
	inBubble(t, func(t *testing.T, w *world) {
		heard := make(chan []byte, 1)
		w.pipe(func(c net.Conn) { all, _ := io.ReadAll(c); heard <- all })
		w.cfg.Proxy = "http://proxy.test"
		start := time.Now()
		_, err := w.open("tcp://db.test:1").DialTCP(t.Context(), "db.test", 1)
		equal(t, "outcome", fmt.Sprint(time.Since(start), err), "30s "+failed)
		equal(t, "request", string(<-heard), "CONNECT db.test:1 HTTP/1.1\r\nHost: db.test:1\r\nUser-Agent: cordon\r\n\r\n")
	})
}

func TestAProxyThatHangsUpAtOnce(t *testing.T) {
	w := newWorld(t)
	w.pipe(func(net.Conn) {})
	w.cfg.Proxy = "http://proxy.test"
	g := w.open("tcp://db.test:1")
	_, err := g.DialTCP(t.Context(), "db.test", 1)
	equal(t, "error", fmt.Sprint(err), failed)
	contains(t, g.Failures(), io.ErrClosedPipe.Error())
}
