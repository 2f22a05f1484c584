package egress_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"example.com/cordon/internal/egress"
)

// A simulation is a world on a false clock, where one server has every address.
type simulation struct {
	*world
	began   time.Time
	handle  func(n int, rw http.ResponseWriter, r *http.Request) // n counts the requests, from 1
	conns   chan net.Conn
	env     map[string]string
	seen    []string // the time of each request, and its body
	notices []string
}

var clientIDs int

func simulate(t *testing.T, test func(s *simulation)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &simulation{world: newWorld(t), began: time.Now(), conns: make(chan net.Conn)}
		s.env, s.cfg.Dialer = s.account(), s
		s.cfg.Notice = func(format string, args ...any) {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.notices = append(s.notices, fmt.Sprintf(format, args...))
		}
		server := &http.Server{Handler: s}
		go func() { _ = server.Serve(listener{s.conns, sync.OnceFunc(func() { close(s.conns) })}) }()
		test(s)
		t.Cleanup(func() { server.Close() })
		synctest.Wait()
	})
}

// account gives the world an environment, with a client that no other test has.
func (w *world) account() map[string]string {
	clientIDs++
	env := map[string]string{"CORDON_OAUTH_CLIENT_ID": fmt.Sprint("id", clientIDs), "CORDON_OAUTH_CLIENT_SECRET": " hush\r\n"}
	w.cfg.LookupEnv = func(name string) (string, bool) { return env[name], true }
	return env
}

func (s *simulation) DialContext(context.Context, string, string) (net.Conn, error) {
	ours, theirs := net.Pipe()
	s.conns <- theirs
	return ours, nil
}

func (s *simulation) ServeHTTP(rw http.ResponseWriter, r *http.Request) {
	var body []byte
	if r.URL.Path != "/early" {
		body, _ = io.ReadAll(r.Body)
	}
	if len(body) > 1000 {
		body = fmt.Append(nil, len(body))
	}
	s.mu.Lock()
	s.seen = append(s.seen, strings.TrimSpace(fmt.Sprintf("%v %s", time.Since(s.began), body)))
	n := len(s.seen)
	s.mu.Unlock()
	s.handle(n, rw, r)
}

func (s *simulation) saw(want string) {
	s.t.Helper()
	synctest.Wait()
	equal(s.t, "the server saw", strings.Join(snapshot(s.world, &s.seen), "|"), want)
}

func (s *simulation) network() *egress.Network {
	n, err := egress.New(s.cfg)
	must(s.t, err)
	s.t.Cleanup(n.Close)
	return n
}

type listener struct {
	conns chan net.Conn
	close func()
}

func (l listener) Accept() (net.Conn, error) {
	if c, ok := <-l.conns; ok {
		return c, nil
	}
	return nil, net.ErrClosed
}

func (l listener) Close() error { l.close(); return nil }
func (listener) Addr() net.Addr { return &net.TCPAddr{} }
