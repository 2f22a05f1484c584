package egress

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/policy"
)

// A proxy is the caller's HTTP proxy. Every scheme goes through CONNECT, so
// that the proxy's own refusals never reach a task as responses.
type proxy struct {
	at     policy.Service
	header http.Header
}

// parseProxy does not quote raw, which may hold a password.
func parseProxy(raw string) (*proxy, error) {
	if raw == "" {
		return nil, nil
	}
	u, err := url.Parse(raw)
	if err != nil || u.Scheme != policy.HTTP && u.Scheme != policy.HTTPS || u.RequestURI() != "/" || u.Fragment != "" {
		return nil, fault.Invalid("--proxy takes http[s]://[USER:PASSWORD@]HOST[:PORT], with the password percent-encoded")
	}
	p := &proxy{header: http.Header{"User-Agent": {"cordon"}}}
	if p.at, err = policy.ParseOrigin(u.Scheme, u.Host); err != nil {
		return nil, fault.Invalid("--proxy: %v", err)
	}
	if u.User != nil {
		password, _ := u.User.Password()
		p.header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(u.User.Username()+":"+password)))
	}
	return p, nil
}

func (s *Session) dialProxy(ctx context.Context, plan *Plan, target string) (net.Conn, error) {
	p := plan.network.proxy
	raw, err := s.connect(ctx, plan.callers[p.at.Host()], p.at.Port())
	if err != nil {
		return nil, fmt.Errorf("proxy: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = raw.Close() })()
	conn := raw
	if p.at.Scheme() == policy.HTTPS {
		conn = tls.Client(raw, &tls.Config{ServerName: p.at.Host(), RootCAs: plan.roots, MinVersion: tls.VersionTLS12})
	}
	if err := p.handshake(conn, target); err != nil {
		_ = raw.Close()
		return nil, fmt.Errorf("proxy: %w", err)
	}
	return conn, nil
}

func (p *proxy) handshake(conn net.Conn, target string) error {
	req := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: target}, Host: target, Header: p.header}
	if err := req.Write(conn); err != nil {
		return err
	}
	head := bufio.NewReader(byteByByte{io.LimitReader(conn, maxHead)})
	resp, err := http.ReadResponse(head, req) //nolint:bodyclose // the body is the tunnel
	if err != nil {
		return err
	}
	if resp.StatusCode/100 != 2 {
		return fmt.Errorf("it answered CONNECT with %d %s", resp.StatusCode, http.StatusText(resp.StatusCode))
	}
	return nil
}

// byteByByte keeps a bufio.Reader from taking what a service sends first.
type byteByByte struct{ io.Reader }

func (r byteByByte) Read(p []byte) (int, error) { return r.Reader.Read(p[:min(len(p), 1)]) }
