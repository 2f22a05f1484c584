package egress_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/cordon/internal/egress"
)

// eachProtocol runs test over HTTP/1.1 and HTTP/2.
func eachProtocol(t *testing.T, h http.HandlerFunc, test func(t *testing.T, w *world, url string)) {
	for url, port := range map[string]string{"http://example.com": ":80", "https://example.com": ":443"} {
		t.Run(port[1:], func(t *testing.T) {
			w := newWorld(t)
			w.serve(public+port, h)
			test(t, w, url)
		})
	}
}

func echo(rw http.ResponseWriter, r *http.Request) {
	c := http.NewResponseController(rw)
	_ = c.EnableFullDuplex()
	rw.Header().Set("Trailer", "Status")
	for {
		_ = c.Flush()
		if _, err := io.CopyN(rw, r.Body, 4); err != nil {
			rw.Header().Set("Status", "done")
			return
		}
	}
}

func ping(t *testing.T, w io.Writer, r io.Reader) {
	t.Helper()
	_, err := io.WriteString(w, "ping")
	must(t, err)
	got := make([]byte, 4)
	_, err = io.ReadFull(r, got)
	must(t, err)
	equal(t, "echo", string(got), "ping")
}

func TestZeroLimitsDeny(t *testing.T) {
	for want, limits := range map[egress.Reason]egress.Limits{
		egress.RequestCap:    {Connections: 1, RequestBytes: 99, ResponseBytes: 99},
		egress.ConnectionCap: {Requests: 1, RequestBytes: 99, ResponseBytes: 99},
		egress.SendCap:       {Requests: 1, Connections: 1, ResponseBytes: 99},
		egress.ReceiveCap:    {Requests: 1, Connections: 1, RequestBytes: 99},
	} {
		w := newWorld(t)
		w.limits = limits
		w.denied(w.open("http://example.com"), w.get("http://example.com"), want)
		equal(t, "dials", len(w.dials), 0)
	}
}

func TestCaps(t *testing.T) {
	eachProtocol(t, hello, func(t *testing.T, w *world, url string) {
		post := func(n int) *http.Request {
			return w.request("POST", url, io.MultiReader(strings.NewReader(strings.Repeat("x", n))))
		}
		g := w.open(url)
		w.passes(g, post(100))
		used := g.Close().Services[url]
		equal(t, "sent", used.Sent, int64(len("POST"+"example.com"+"/")+100))

		exact := egress.Limits{Requests: 1, Connections: 1, RequestBytes: used.Sent, ResponseBytes: used.Received}
		w.limits = exact
		g = w.open(url)
		w.passes(g, post(100))
		w.denied(g, post(0), egress.RequestCap)
		w.denied(w.open(url), post(101), egress.SendCap)
		w.passes(w.open(url), w.request("POST", url, strings.NewReader(strings.Repeat("x", 100))))
		w.limits.ResponseBytes--
		w.denied(w.open(url), post(100), egress.ReceiveCap)

		w.limits = roomy
		w.limits.Connections = 1
		g = w.open(url)
		held, err := g.RoundTrip(w.get(url))
		must(t, err)
		w.denied(g, w.get(url), egress.ConnectionCap)
		held.Body.Close()
		w.passes(g, w.get(url))
	})
}

func TestARequestThatCannotFitIsNotBegun(t *testing.T) {
	w := newWorld(t)
	w.serve(public+":80", hello)
	w.limits.RequestBytes = int64(len("PUT" + "a.test" + "/"))
	g := w.open("http://a.test")
	w.denied(g, w.request("PUT", "http://a.test", strings.NewReader("x")), egress.SendCap)
	streamed := w.request("PUT", "http://a.test/x", io.MultiReader())
	streamed.ContentLength = -1
	w.denied(g, streamed, egress.SendCap)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := fetch(g, w.get("http://a.test").WithContext(ctx))
	equal(t, "cancelled", err, context.Canceled)
	equal(t, "dials", len(w.dials), 0)
	w.passes(g, w.request("PUT", "http://a.test", nil))
	equal(t, "requests", g.Close().Services["http://a.test"].Requests, 1)
}

func TestAWholeResponseFreesItsConnection(t *testing.T) {
	w := newWorld(t)
	w.serve(public+":80", hello)
	w.limits.Connections = 1
	g := w.open("http://a.test")
	head, err := g.RoundTrip(w.request("HEAD", "http://a.test", nil))
	must(t, err)
	defer head.Body.Close()
	read, err := g.RoundTrip(w.get("http://a.test"))
	must(t, err)
	defer read.Body.Close()
	_, err = io.ReadAll(read.Body)
	must(t, err)
	w.passes(g, w.get("http://a.test"))

	w.limits.ResponseBytes = 1
	w.denied(w.open("http://a.test"), w.request("HEAD", "http://a.test", nil), egress.ReceiveCap)
}

func TestTheBodyOfADeniedRequestIsClosed(t *testing.T) {
	w := newWorld(t)
	for want, req := range map[egress.Reason]*http.Request{egress.NotListed: w.get("http://a.test"), egress.Malformed: {}} {
		body := &leaky{}
		req.Body = body
		w.denied(w.open(), req, want)
		equal(t, "closes", body.closes.Load(), 1)
	}
}

func TestConcurrentRequestsKeepToTheBudget(t *testing.T) {
	eachProtocol(t, hello, func(t *testing.T, w *world, url string) {
		w.limits.Requests = 100
		g := w.open(url)
		var wg sync.WaitGroup
		for range w.limits.Connections {
			wg.Go(func() {
				for range 20 {
					if _, err := fetch(g, w.get(url)); err != nil && !errors.Is(err, egress.RequestCap) {
						t.Error(err)
					}
				}
			})
		}
		wg.Wait()
		equal(t, "requests served", len(snapshot(w, &w.requests)), 100)
		equal(t, "denials", g.Close().Denials, 60)
	})
}

func TestSessionsShareNoConnectionOrTLSTicket(t *testing.T) {
	w := newWorld(t)
	w.serve(public+":443", hello)
	p, err := w.prepare(w.rules("https://example.com"))
	must(t, err)
	for range 2 {
		g := p.Open(roomy, nil)
		defer g.Close()
		for range 2 {
			equal(t, "resumed", w.passes(g, w.get("https://example.com")).TLS.DidResume, false)
		}
	}
	equal(t, "dials", len(w.dials), 2)
}

func TestBodiesStreamBothWays(t *testing.T) {
	eachProtocol(t, echo, func(t *testing.T, w *world, url string) {
		body, send := io.Pipe()
		resp, err := w.open(url).RoundTrip(w.request("POST", url, body))
		must(t, err)
		defer resp.Body.Close()
		ping(t, send, resp.Body)
		ping(t, send, resp.Body)
		send.Close()
		_, err = io.ReadAll(resp.Body)
		must(t, err)
		equal(t, "trailer", resp.Trailer.Get("Status"), "done")
	})
}

func TestCloseAndCancelCutWhatIsInFlight(t *testing.T) {
	arrived, cut := make(chan struct{}), make(chan error)
	eachProtocol(t, func(_ http.ResponseWriter, r *http.Request) {
		arrived <- struct{}{}
		_, err := io.ReadAll(r.Body)
		cut <- err
	}, func(t *testing.T, w *world, url string) {
		g := w.open(url)
		for _, want := range []error{context.Canceled, egress.ErrClosed} {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			body, _ := io.Pipe()
			go func() {
				if <-arrived; errors.Is(want, egress.ErrClosed) {
					g.Close()
				} else {
					cancel()
				}
			}()
			_, err := fetch(g, w.request("POST", url, body).WithContext(ctx))
			equal(t, "in flight", err, want)
			equal(t, "the service saw the cut", <-cut != nil, true)
		}
		dials := len(snapshot(w, &w.dials))
		for _, u := range []string{url, "https://evil.test"} {
			_, err := fetch(g, w.get(u))
			equal(t, "afterwards", err, egress.ErrClosed)
		}
		equal(t, "dials", len(snapshot(w, &w.dials)), dials)
		equal(t, "requests counted", g.Close().Services[url].Requests, 2)
		equal(t, "denials and failures", len(w.denials)+len(g.Failures()), 0)
	})
}

func TestWebSocket(t *testing.T) {
	eachProtocol(t, func(rw http.ResponseWriter, _ *http.Request) {
		c, _, err := http.NewResponseController(rw).Hijack()
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		defer c.Close()
		_, _ = io.WriteString(c, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = io.Copy(c, c)
	}, func(t *testing.T, w *world, url string) {
		w.limits.RequestBytes = 1000
		g := w.open(url)
		if _, err := fetch(g, w.get(url)); err == nil {
			t.Error("an upgrade that no one asked for was accepted")
		}
		resp, err := g.RoundTrip(w.get(url, "Connection", "Upgrade", "Upgrade", "websocket"))
		must(t, err)
		defer resp.Body.Close()
		equal(t, "upgrade", resp.Header.Get("Upgrade"), "websocket")
		conn := resp.Body.(io.ReadWriter)
		ping(t, conn, conn)
		_, err = conn.Write(make([]byte, 1000))
		equal(t, "past the cap", err, error(egress.SendCap))
	})
}

func TestNoOtherUpgradeIsAccepted(t *testing.T) {
	w := newWorld(t)
	w.listen(public+":80", func(c net.Conn) {
		_, _ = http.ReadRequest(bufio.NewReader(c))
		_, _ = io.WriteString(c, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n")
	})
	g := w.open("http://a.test")
	_, err := fetch(g, w.get("http://a.test", "Connection", "Upgrade", "Upgrade", "websocket"))
	equal(t, "error", fmt.Sprint(err), failed)
	contains(t, g.Failures(), "not of the expected protocol")
}

func TestCloseDropsWhatTheKernelHasQueued(t *testing.T) {
	w, ended := newWorld(t), make(chan error, 1)
	w.listen(public+":1", func(c net.Conn) { _, err := io.Copy(c, c); ended <- err })
	g, c := w.tunnel()
	ping(t, c, c)
	g.Close()
	equal(t, "a reset, not an orderly end", <-ended != nil, true)
}

func TestTheCallerHearsWhyATunnelBroke(t *testing.T) {
	w := newWorld(t)
	w.listen(public+":1", func(c net.Conn) {
		_, _ = c.Read(make([]byte, 1))
		_ = c.(*net.TCPConn).SetLinger(0)
	})
	g, c := w.tunnel()
	_, err := c.Write([]byte("x"))
	must(t, err)
	_, err = c.Read(make([]byte, 1))
	equal(t, "error", fmt.Sprint(err), failed)
	contains(t, g.Failures(), "tcp://db.test:1: read tcp")
}

func TestTunnel(t *testing.T) {
	w := newWorld(t)
	w.listen(public+":5432", func(c net.Conn) { _, _ = io.Copy(c, c) })
	g := w.open("tcp://db.test:5432")
	equal(t, "listed", g.Tunnels("DB.test", 5432), true)
	equal(t, "another port", g.Tunnels("db.test", 5433), false)

	_, err := g.DialTCP(t.Context(), "db.test", 0)
	equal(t, "no port", err, error(egress.Malformed))

	ctx, cancel := context.WithCancel(t.Context())
	c, err := g.DialTCP(ctx, "db.test", 5432)
	cancel()
	must(t, err)
	must(t, c.SetReadDeadline(time.Unix(1, 0)))
	_, err = c.Read(make([]byte, 1))
	equal(t, "past the deadline", err, os.ErrDeadlineExceeded)
	must(t, c.SetReadDeadline(time.Time{}))
	ping(t, c, c)
	equal(t, "addresses", c.LocalAddr().String()+c.RemoteAddr().String(), ":0:0")
	must(t, c.(interface{ CloseWrite() error }).CloseWrite())
	_, err = c.Read(make([]byte, 1))
	equal(t, "after a half close", err, io.EOF)

	equal(t, "traffic", g.Close().Services["tcp://db.test:5432"], egress.Traffic{Requests: 1, Sent: int64(len("db.test:5432ping")), Received: 4})
	_, err = c.Write([]byte("late"))
	equal(t, "after Close", err, egress.ErrClosed)
}

func BenchmarkStepWithNoServices(b *testing.B) {
	for b.Loop() {
		n, err := egress.New(egress.Config{})
		must(b, err)
		p, err := n.Prepare(b.Context(), nil)
		must(b, err)
		p.Open(egress.Limits{}, nil).Close()
	}
}
