package egress

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"sync"
	"time"

	"example.com/cordon/internal/policy"
)

func (g *Gate) newTransport(routed bool) *http.Transport {
	return &http.Transport{
		// Proxy is nil, so the environment is not read. dial tunnels by itself.
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			host, port, _ := net.SplitHostPort(address)
			n, err := strconv.ParseUint(port, 10, 16)
			if err != nil {
				return nil, err
			}
			return g.dial(ctx, host, uint16(n), routed)
		},
		TLSClientConfig:        &tls.Config{RootCAs: g.plan.roots, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout:    dialTimeout,
		ForceAttemptHTTP2:      true,
		DisableCompression:     true,
		MaxConnsPerHost:        g.limits.Connections,
		MaxIdleConns:           g.limits.Connections,
		MaxIdleConnsPerHost:    g.limits.Connections,
		IdleConnTimeout:        90 * time.Second,
		MaxResponseHeaderBytes: maxHead,
		HTTP2:                  &http.HTTP2Config{MaxReceiveBufferPerStream: 512 << 10}, // what a task that never reads can make the host hold
	}
}

// RoundTrip sends req if the step may, and follows no redirect. Bodies stream
// both ways. The response holds one of the step's connections until its body
// is read to the end or closed. After a WebSocket upgrade, that body is an
// io.ReadWriteCloser.
//
// A proxy that ends the task's TLS passes the server's request with URL.Scheme
// and URL.Host set to where the task connected. Host and TLS.ServerName must agree.
func (g *Gate) RoundTrip(req *http.Request) (*http.Response, error) {
	closeBody := func() error { return nil }
	hasBody := req.Body != nil && req.Body != http.NoBody
	if hasBody {
		closeBody = sync.OnceValue(req.Body.Close)
	}
	if req.URL == nil {
		_ = closeBody()
		return nil, g.deny(Denial{Reason: Malformed, Request: "a request with no URL"})
	}
	v := g.plan.decide(req)
	request := describe(methodOf(req), req.URL.Scheme, req.URL.Host, req.URL.EscapedPath())
	x, err := g.begin(req.Context(), v, request, headSize(req), req.ContentLength)
	if err != nil {
		_ = closeBody()
		return nil, err
	}

	out := outgoing(req, v.to).WithContext(x.ctx)
	if hasBody {
		out.Body, out.ContentLength = &requestBody{x, req.Body, closeBody, bodiless(req)}, req.ContentLength
		context.AfterFunc(x.ctx, func() { _ = closeBody() }) // the transport waits for a Read in progress
		if req.GetBody != nil {
			out.GetBody = func() (io.ReadCloser, error) { // for a retry on a connection that had gone stale
				body, err := req.GetBody()
				if err != nil {
					return nil, err
				}
				return &requestBody{x, body, body.Close, bodiless(req)}, nil
			}
		}
	}
	if v.to.routed || v.origin.Scheme() == policy.HTTPS {
		g.swapSecrets(out, v.origin)
	}
	transport := g.direct
	if v.to.routed {
		transport = g.routed
	}
	resp, err := transport.RoundTrip(out)
	if err != nil {
		return nil, x.fail(err)
	}
	if err := x.adopt(resp, isWebSocket(out.Header)); err != nil {
		_ = resp.Body.Close()
		return nil, err
	}
	resp.Request, resp.TLS = req, nil // these show the secrets and the route
	return resp, nil
}

// adopt puts resp under x's budget and lifetime.
func (x *exchange) adopt(resp *http.Response, mayUpgrade bool) error {
	if err := x.spend(Traffic{Received: headerSize(resp.Header)}); err != nil {
		return err
	}
	upgraded := isWebSocket(resp.Header)
	resp.Header = endToEnd(resp.Header)
	switch {
	case resp.StatusCode == http.StatusSwitchingProtocols:
		conn, ok := resp.Body.(io.ReadWriteCloser)
		if !ok || !mayUpgrade || !upgraded {
			return x.fail(errFailed)
		}
		setWebSocket(resp.Header)
		resp.Body = x.newStream(conn)
	case resp.Body == http.NoBody:
		x.end(errFinished)
	default:
		resp.Body = &responseBody{x: x, body: resp.Body}
	}
	return nil
}

type requestBody struct {
	x        *exchange
	body     io.Reader
	close    func() error
	bodiless bool
}

func (b *requestBody) Read(p []byte) (int, error) {
	n, err := b.body.Read(p)
	if n > 0 && b.bodiless {
		return 0, b.x.fail(Body)
	}
	if err := b.x.spend(Traffic{Sent: int64(n)}); err != nil {
		return 0, err
	}
	return n, err
}

func (b *requestBody) Close() error { return b.close() }

type responseBody struct {
	x    *exchange
	body io.ReadCloser
}

func (b *responseBody) Read(p []byte) (int, error) {
	n, err := b.x.read(b.body, p)
	if errors.Is(err, io.EOF) {
		b.x.end(io.EOF)
	}
	return n, err
}

func (b *responseBody) Close() error {
	b.x.end(errFinished)
	_ = b.body.Close()
	return nil
}
