package egress

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"example.com/cordon/internal/policy"
)

// A pool names one of a session's transports. Routes have their own, so that no
// service gets a route's connection.
type pool struct{ routed, h2c bool }

// poolFor picks HTTP/2 without TLS, which cannot be negotiated, for a client
// that spoke it so itself, and for gRPC, which works over nothing else.
func poolFor(req *http.Request, v verdict) pool {
	kind, _, _ := strings.Cut(req.Header.Get("Content-Type"), "+")
	needsHTTP2 := req.ProtoMajor == 2 && (v.origin.Scheme() == policy.HTTP || kind == "application/grpc")
	return pool{routed: v.to.routed, h2c: needsHTTP2 && v.to.at.Scheme() == policy.HTTP}
}

func (s *Session) newTransport(p pool, roots *x509.CertPool) *http.Transport {
	protocols := new(http.Protocols)
	protocols.SetHTTP1(!p.h2c)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(p.h2c)
	return &http.Transport{
		// Proxy is nil, so the environment is not read. dial tunnels by itself.
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			host, port, _ := net.SplitHostPort(address)
			n, err := strconv.ParseUint(port, 10, 16)
			if err != nil {
				return nil, err
			}
			return s.dial(ctx, host, uint16(n), p.routed)
		},
		TLSClientConfig:        &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout:    dialTimeout,
		Protocols:              protocols,
		ExpectContinueTimeout:  time.Second,
		DisableCompression:     true,
		MaxConnsPerHost:        s.limits.Connections,
		MaxIdleConns:           s.limits.Connections,
		MaxIdleConnsPerHost:    s.limits.Connections,
		IdleConnTimeout:        90 * time.Second,
		MaxResponseHeaderBytes: maxHead,
		HTTP2:                  &http.HTTP2Config{MaxReceiveBufferPerStream: 512 << 10}, // what a task that never reads can make the host hold
	}
}

// send makes one attempt at req.
func (s *Session) send(req *http.Request) (*http.Response, error) {
	closeBody := func() error { return nil }
	if hasBody(req) {
		closeBody = sync.OnceValue(req.Body.Close)
	}
	if req.URL == nil {
		_ = closeBody()
		return nil, s.deny(Denial{Reason: Malformed, Request: "a request with no URL"})
	}
	plan := s.plan.Load()
	v := plan.decide(req)
	request := describe(methodOf(req), req.URL.Scheme, req.URL.Host, pathOf(req.URL))
	x, err := s.begin(req.Context(), plan, v, request, headSize(req), req.ContentLength)
	if err != nil {
		_ = closeBody()
		return nil, err
	}

	out := x.outgoing(req, v)
	x.attachBody(out, req, v, closeBody)
	resp, err := s.carry(plan, poolFor(req, v), out)
	if err != nil {
		return nil, x.fail(err)
	}
	s.noteLast(func(l *Last) { *l = Last{Service: x.service, Status: resp.StatusCode} })
	if err := x.adopt(resp, isWebSocket(out.Header)); err != nil {
		_ = resp.Body.Close()
		return nil, err
	}
	resp.Request, resp.TLS = req, nil // these show the secrets and the route
	return resp, nil
}

// carry takes an admitted request to whatever answers it.
func (s *Session) carry(plan *course, p pool, out *http.Request) (*http.Response, error) {
	if answer := plan.network.answer; answer != nil {
		return answer(s.Step, out)
	}
	return plan.transports[p].RoundTrip(out)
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
		resp.Body = &responseBody{x: x, body: resp.Body, trailer: &resp.Trailer}
	}
	return nil
}

type responseBody struct {
	x       *exchange
	body    io.ReadCloser
	trailer *http.Header // which the transport fills at the end of body
}

func (b *responseBody) Read(p []byte) (int, error) {
	n, err := b.x.read(b.body, p)
	if errors.Is(err, io.EOF) && b.x.ctx.Err() == nil {
		if err := b.x.spend(Traffic{Received: headerSize(*b.trailer)}); err != nil {
			*b.trailer = nil
			return 0, err
		}
		b.x.end(io.EOF)
	}
	return n, err
}

func (b *responseBody) Close() error {
	b.x.end(errFinished)
	_ = b.body.Close()
	return nil
}
