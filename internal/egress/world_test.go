package egress_test

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/policy"
)

const (
	// public is only ever a key: the stand-in dialler connects to the test's own server.
	public = "93.184.216.34"
	secret = "s3cr3t/+ &value"
	failed = "egress: the connection to the service failed"
)

var roomy = egress.Limits{Requests: 1000, Connections: 8, RequestBytes: 1 << 30, ResponseBytes: 1 << 30}

// A world stands in for DNS and the internet. It connects to nothing but the
// listeners that the test gave it.
type world struct {
	t         *testing.T
	cfg       egress.Config
	limits    egress.Limits
	protocols []string // that a TLS server offers

	mu        sync.Mutex
	dns       map[string][]string // a name not listed has the address public
	listeners map[string]string   // the address asked for, to the real one
	lookups   []string
	dials     []string
	denials   []egress.Denial
	requests  []*http.Request
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, limits: roomy, protocols: []string{"h2", "http/1.1"}, dns: map[string][]string{}, listeners: map[string]string{}}
	w.cfg = egress.Config{Resolver: w, Dialer: w, LookupEnv: func(name string) (string, bool) {
		v, ok := map[string]string{"KEY": secret, "SHORT": "x", "LINE": "a\n"}[name]
		return v, ok
	}}
	return w
}

func (w *world) LookupNetIP(_ context.Context, _, host string) (addrs []netip.Addr, _ error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lookups = append(w.lookups, host)
	if host == "unknown.test" {
		return nil, errors.New("no such host")
	}
	found, ok := w.dns[host]
	if !ok {
		found = []string{public}
	}
	for _, a := range found {
		addrs = append(addrs, netip.MustParseAddr(a))
	}
	return addrs, nil
}

func (w *world) DialContext(ctx context.Context, network, address string) (net.Conn, error) {
	w.mu.Lock()
	w.dials = append(w.dials, address)
	listener, ok := w.listeners[address]
	w.mu.Unlock()
	if !ok {
		return nil, errors.New("nothing listens at " + address)
	}
	return new(net.Dialer).DialContext(ctx, network, listener)
}

func snapshot[T any](w *world, list *[]T) []T {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(*list)
}

// serve answers at address. On port 443 it uses TLS, as example.com and
// *.example.com, and adds its certificate to the roots.
func (w *world) serve(address string, h http.HandlerFunc) {
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		w.mu.Lock()
		w.requests = append(w.requests, r.Clone(context.Background()))
		w.mu.Unlock()
		h(rw, r)
	}))
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	w.t.Cleanup(s.Close)
	w.listeners[address] = s.Listener.Addr().String()
	if !strings.HasSuffix(address, ":443") {
		s.Start()
		return
	}
	s.EnableHTTP2, s.TLS = true, &tls.Config{NextProtos: w.protocols}
	s.StartTLS()
	file := filepath.Join(w.t.TempDir(), "ca.pem")
	must(w.t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw}), 0o600))
	w.cfg.CAFiles = append(w.cfg.CAFiles, file)
}

// listen runs h on each raw connection to address.
func (w *world) listen(address string, h func(net.Conn)) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(w.t, err)
	w.t.Cleanup(func() { l.Close() })
	w.listeners[address] = l.Addr().String()
	go func() {
		for {
			c, err := l.Accept()
			if err != nil {
				return
			}
			go func() { defer c.Close(); h(c) }()
		}
	}()
}

func hello(rw http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	_, _ = io.WriteString(rw, "hello")
}

func (w *world) rules(services ...string) (rules []egress.Rule) {
	for _, raw := range services {
		s, err := policy.ParseService(raw)
		must(w.t, err)
		rules = append(rules, egress.Rule{Service: s})
	}
	return rules
}

func (w *world) prepare(rules []egress.Rule) (*egress.Plan, error) {
	n, err := egress.New(w.cfg)
	must(w.t, err)
	return n.Prepare(w.t.Context(), rules)
}

func (w *world) open(services ...string) *egress.Session { return w.openRules(w.rules(services...)) }

func (w *world) openRules(rules []egress.Rule) *egress.Session {
	p, err := w.prepare(rules)
	must(w.t, err)
	g := p.Open(w.limits, func(d egress.Denial) {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.denials = append(w.denials, d)
	})
	w.t.Cleanup(func() { g.Close() })
	return g
}

func (w *world) request(method, url string, body io.Reader, header ...string) *http.Request {
	req, err := http.NewRequest(method, url, body)
	must(w.t, err)
	for i := 0; i < len(header); i += 2 {
		req.Header[header[i]] = []string{header[i+1]}
	}
	return req
}

func (w *world) get(url string, header ...string) *http.Request {
	return w.request("GET", url, nil, header...)
}

func fetch(g *egress.Session, req *http.Request) (string, error) {
	resp, err := g.RoundTrip(req)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return string(body), err
}

// passes returns req as the server got it.
func (w *world) passes(g *egress.Session, req *http.Request) *http.Request {
	w.t.Helper()
	if body, err := fetch(g, req); err != nil || body != "hello" {
		w.t.Fatalf("%s: got %q, %v (%q)", req.URL, body, err, g.Failures())
	}
	got := snapshot(w, &w.requests)
	return got[len(got)-1]
}

// denied checks that the task and the caller were both told, the caller once.
func (w *world) denied(g *egress.Session, req *http.Request, want egress.Reason) egress.Denial {
	w.t.Helper()
	before := len(snapshot(w, &w.denials))
	_, err := fetch(g, req)
	got := snapshot(w, &w.denials)[before:]
	if !errors.Is(err, egress.ErrDenied) || !errors.Is(err, want) || len(got) != 1 || got[0].Reason != want {
		w.t.Fatalf("%s %q: got %v and denials %v, want %q", req.Method, req.URL, err, got, want)
	}
	return got[0]
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func contains(t *testing.T, lines []string, want string) {
	t.Helper()
	if !strings.Contains(strings.Join(lines, "\n"), want) {
		t.Errorf("got %q, want %q", lines, want)
	}
}
