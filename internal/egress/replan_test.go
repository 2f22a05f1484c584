package egress_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"example.com/cordon/internal/egress"
)

// replanned opens a session with no rules, and returns how to give it some.
func (w *world) replanned() (*egress.Session, func(services ...string)) {
	n, err := egress.New(w.cfg)
	must(w.t, err)
	prepare := func(services ...string) *egress.Plan {
		p, err := n.Prepare(w.t.Context(), w.rules(services...))
		must(w.t, err)
		return p
	}
	s := prepare().Open(w.limits, nil)
	w.t.Cleanup(func() { s.Close() })
	return s, func(services ...string) { s.Replan(prepare(services...)) }
}

func refused(t *testing.T, err error, want egress.Reason) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Errorf("got %v, want %v", err, want)
	}
}

func TestReplanKeepsPlaceholdersAndUsage(t *testing.T) {
	for _, lasting := range []string{"", "random"} {
		w := newWorld(t)
		w.cfg.Lasting, w.cfg.Secrets = lasting, []string{"KEY@a.example.com"}
		w.serve(public+":443", hello)
		s, replan := w.replanned()
		equal(t, "a placeholder before any rule", len(s.Env()) == 1, lasting != "")
		replan("http://a.example.com")
		key := strings.TrimPrefix(s.Env()[0], "KEY=")
		for range 2 {
			replan("https://a.example.com", "https://b.example.com")
			equal(t, "to its host", w.passes(s, w.get("https://a.example.com", "Key", key)).Header.Get("Key"), secret)
			equal(t, "to another", w.passes(s, w.get("https://b.example.com", "Key", key)).Header.Get("Key"), key)
		}
		equal(t, "dials", len(snapshot(w, &w.dials)), 2)
		equal(t, "requests", s.Close().Services["https://a.example.com"].Requests, 2)
		equal(t, "the same at the next start", w.open("https://a.example.com").Env()[0] == "KEY="+key, lasting != "")
		w.cfg.Lasting, w.cfg.Secrets = "other", append(w.cfg.Secrets, "SHORT@a.example.com")
		env := w.open().Env()
		equal(t, "the same for another sandbox or name", env[0] == "KEY="+key || env[0][4:] == env[1][6:], false)
	}
}

func TestReplanCutsOnlyWhatItRefuses(t *testing.T) {
	for _, protocol := range []string{"h2", "http/1.1"} {
		w, finish := newWorld(t), make(chan struct{})
		w.protocols, w.limits.Connections = []string{protocol}, 2
		w.serve(public+":443", func(rw http.ResponseWriter, r *http.Request) {
			rw.(http.Flusher).Flush()
			<-finish
			hello(rw, r)
		})
		s, replan := w.replanned()
		replan("https://example.com/a/b", "https://example.com/c")
		kept, err := s.RoundTrip(w.get("https://example.com/a/b"))
		must(t, err)
		defer kept.Body.Close()
		cut, err := s.RoundTrip(w.get("https://example.com/c"))
		must(t, err)
		defer cut.Body.Close()
		replan("https://example.com/a")
		close(finish)
		_, err = io.ReadAll(cut.Body)
		refused(t, err, egress.OutsidePrefix)
		w.passes(s, w.get("https://example.com/a"))
		body, err := io.ReadAll(kept.Body)
		must(t, err)
		equal(t, "the admitted answer", string(body), "hello")
		replan()
		equal(t, "denials", s.Close().Denials, 1)
	}
}

func TestReplanResetsTunnelsAndIdleConnections(t *testing.T) {
	w, ended := newWorld(t), make(chan error, 2)
	w.listen(public+":80", func(c net.Conn) {
		_, _ = c.Read(make([]byte, 4096))
		_, _ = io.WriteString(c, "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello")
		_, err := io.Copy(io.Discard, c)
		ended <- err
	})
	s, replan := w.replanned()
	replan("http://a.example.com", "tcp://b.example.com:80")
	_, err := fetch(s, w.get("http://a.example.com"))
	must(t, err)
	conn, err := s.DialTCP(t.Context(), "b.example.com", 80)
	must(t, err)
	replan("tcp://b.example.com:80")
	equal(t, "the idle one is reset", errors.Is(<-ended, syscall.ECONNRESET), true)
	_, err = conn.Write([]byte("x"))
	must(t, err)
	_, err = conn.Read(make([]byte, 1))
	must(t, err)
	replan()
	equal(t, "the tunnel is reset", errors.Is(<-ended, syscall.ECONNRESET), true)
	_, err = conn.Write([]byte("x"))
	refused(t, err, egress.NotListed)
}

// A stalledDialer connects only once it has been told not to.
type stalledDialer struct {
	began chan struct{}
	late  net.Conn
	ended bool
}

func (d *stalledDialer) DialContext(ctx context.Context, _, _ string) (net.Conn, error) {
	close(d.began)
	<-ctx.Done()
	d.ended = true
	return d.late, nil
}

func TestReplanEndsADial(t *testing.T) {
	ours, theirs := net.Pipe()
	w, d, result := newWorld(t), &stalledDialer{began: make(chan struct{}), late: ours}, make(chan error)
	w.cfg.Dialer = d
	s, replan := w.replanned()
	replan("http://example.com")
	go func() { _, err := fetch(s, w.get("http://example.com")); result <- err }()
	<-d.began
	replan()
	equal(t, "the dial has ended", d.ended, true)
	refused(t, <-result, egress.NotListed)
	sent, _ := io.ReadAll(theirs)
	equal(t, "sent", string(sent), "")
}

func TestReplanEndsTheWaitForARetry(t *testing.T) {
	w, waiting, result := newWorld(t), make(chan struct{}), make(chan error)
	w.cfg.Retries = 1
	w.listen(public+":80", func(c net.Conn) {
		_, _ = c.Read(make([]byte, 4096))
		_, _ = io.WriteString(c, "HTTP/1.1 429 No\r\nRetry-After: 600\r\n\r\n")
		_, _ = io.Copy(io.Discard, c)
		close(waiting)
	})
	s, replan := w.replanned()
	s.Begin(1 << 50)
	replan("http://example.com")
	go func() { _, err := fetch(s, w.get("http://example.com")); result <- err }()
	<-waiting
	replan()
	refused(t, <-result, egress.NotListed)
}
