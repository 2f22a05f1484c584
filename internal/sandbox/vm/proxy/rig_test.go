package proxy_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/sandbox/vm/link"
	"example.com/cordon/internal/sandbox/vm/proxy"
)

const secret = "the-real-value"

// A rig is a proxy with a real session, whose resolver only records.
type rig struct {
	testing.TB
	proxy   *proxy.Proxy
	session *egress.Session
	network *egress.Network
	guest   *link.Link

	mu               sync.Mutex
	lookups, denials []string
}

func (r *rig) LookupNetIP(_ context.Context, _, host string) ([]netip.Addr, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lookups = append(r.lookups, strings.TrimSuffix(host, "."))
	return nil, errors.New("no such host")
}

// newRig allows each SERVICE or SERVICE=TARGET, and grants $KEY to api.test.
func newRig(tb testing.TB, specs ...string) *rig {
	r := &rig{TB: tb}
	config := egress.Config{
		Resolver: r, Secrets: []string{"KEY@api.test"}, LookupEnv: func(string) (string, bool) { return secret, true },
		CAFiles: []string{filepath.Join(tb.TempDir(), "ca.pem")},
	}
	server := httptest.NewTLSServer(nil) // they all have one certificate
	server.Close()
	r.check(os.WriteFile(config.CAFiles[0], pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	var rules []egress.Rule
	for _, spec := range specs {
		url, _, routed := strings.Cut(spec, "=")
		service, err := policy.ParseService(url)
		r.check(err)
		if rules = append(rules, egress.Rule{Service: service}); routed {
			config.Routes = append(config.Routes, spec)
		}
	}
	network, err := egress.New(config)
	r.check(err)
	r.network = network
	plan, err := network.Prepare(tb.Context(), rules)
	r.check(err)
	r.session = plan.Open(egress.Limits{Requests: 1 << 20, Connections: 1024, RequestBytes: 1 << 40, ResponseBytes: 1 << 40}, func(d egress.Denial) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.denials = append(r.denials, d.String())
	})
	tb.Cleanup(func() { r.session.Close() })
	r.proxy, err = proxy.New(r.session)
	r.check(err)
	return r
}

// serve starts the proxy on a pipe, and returns the guest's end and why the link ended.
func (r *rig) serve(ctx context.Context) (net.Conn, <-chan error) {
	host, guest := net.Pipe()
	served := make(chan error, 1)
	ctx, cancel := context.WithCancel(ctx)
	l := link.Host(watched{host, cancel}, r.proxy.Serve(ctx))
	context.AfterFunc(ctx, func() {
		l.Close()
		served <- l.Err()
	})
	return guest, served
}

// A watched connection tells when it is closed.
type watched struct {
	net.Conn
	closed func()
}

func (w watched) Close() error {
	w.closed()
	return w.Conn.Close()
}

// connect is newRig with an honest guest.
func connect(tb testing.TB, specs ...string) *rig {
	r := newRig(tb, specs...)
	channel, _ := r.serve(tb.Context())
	r.guest = link.Guest(channel)
	return r
}

func (r *rig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) dial(name string, port uint16) *link.Conn {
	c, err := r.guest.Dial(name, port)
	r.check(err)
	r.Cleanup(c.Reset)
	return c
}

func (r *rig) transport() *http.Transport {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(r.proxy.Guest())
	return &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots},
		DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
			name, port, _ := net.SplitHostPort(address)
			n, _ := strconv.ParseUint(port, 10, 16)
			return r.guest.Dial(name, uint16(n))
		},
	}
}

func (r *rig) request(method, url string, body io.Reader) *http.Request {
	req, err := http.NewRequestWithContext(r.Context(), method, url, body)
	r.check(err)
	return req
}

// fetch returns the status and the body, after any redirects.
func (r *rig) fetch(transport *http.Transport, req *http.Request) string {
	resp, err := (&http.Client{Transport: transport}).Do(req)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return err.Error()
	}
	return strconv.Itoa(resp.StatusCode) + " " + string(body)
}

func (r *rig) get(url string) string { return r.fetch(r.transport(), r.request("GET", url, nil)) }

func (r *rig) want(got, want string) {
	r.Helper()
	if !strings.Contains(got, want) {
		r.Errorf("got %.300q, want %.300q in it", got, want)
	}
}

func (r *rig) wantDenial(want string) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.ContainsFunc(r.denials, func(d string) bool { return strings.Contains(d, want) }) {
		r.Errorf("no denial with %q in %q", want, r.denials)
	}
}

func (r *rig) wantLookups(want ...string) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.Equal(r.lookups, want) {
		r.Errorf("the host looked up %q, want %q", r.lookups, want)
	}
}

// service starts a loopback server with TLS and HTTP/2, and returns its URL.
func service(tb testing.TB, handler http.HandlerFunc) string {
	server := httptest.NewUnstartedServer(handler)
	server.EnableHTTP2 = true
	server.StartTLS()
	tb.Cleanup(server.Close)
	return server.URL
}
