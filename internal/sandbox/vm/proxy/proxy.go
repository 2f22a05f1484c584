// Package proxy is the host's end of a guest's connections. It ends their TLS
// and hands each request or tunnel to the step's session, under the name that the
// guest connected to. It neither resolves nor dials: only the session does.
package proxy

import (
	"context"
	"crypto/tls"
	"net"
	"strconv"
	"time"

	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/sandbox/vm/link"
)

// silence is how long a client on an unusual port may say nothing before it is
// taken to be waiting for a server that speaks first.
const silence = 5 * time.Second

// A Proxy serves the guests of one step, with a CA of its own.
type Proxy struct {
	session *egress.Session
	ca      *authority
}

// New makes a proxy for a session, and follows whichever plan that has.
func New(session *egress.Session) (*Proxy, error) {
	ca, err := newAuthority()
	if err != nil {
		return nil, err
	}
	return &Proxy{session: session, ca: ca}, nil
}

// Guest returns the configuration of the guest's end: the CA's certificate, as PEM.
func (p *Proxy) Guest() []byte { return p.ca.pem() }

// Serve returns the handler of one guest's connections. Once ctx ends, the
// caller must reset those that are open, and hand it no more.
func (p *Proxy) Serve(ctx context.Context) link.Handler {
	web := startWebs(ctx, p.session)
	return func(c *link.Conn, name string, port uint16) { p.carry(ctx, web, c, name, port) }
}

// carry serves one connection, and keeps its slot for as long as it holds anything.
func (p *Proxy) carry(ctx context.Context, web *webs, c *link.Conn, name string, port uint16) {
	defer c.Reset()
	if p.session.Tunnels(name, port) {
		p.tunnel(ctx, c, name, port)
		return
	}
	authority := net.JoinHostPort(name, strconv.Itoa(int(port)))
	if port != 80 && port != 443 && !p.lists(policy.HTTPS, authority) && !p.lists(policy.HTTP, authority) {
		_ = c.SetReadDeadline(time.Now().Add(silence))
	}
	scheme, conn := sniff(c)
	_ = c.SetReadDeadline(time.Time{})
	if scheme == "" {
		switch {
		case port == 443 || p.lists(policy.HTTPS, authority):
			scheme = policy.HTTPS
		case port == 80 || p.lists(policy.HTTP, authority):
			scheme = policy.HTTP
		default:
			scheme = policy.TCP
		}
		p.session.Judge(scheme, authority, "")
		return
	}
	origin, err := policy.ParseOrigin(scheme, authority)
	if err != nil || scheme == policy.TCP {
		p.session.Judge(scheme, authority, "")
		return
	}
	client := &client{Conn: conn, link: c, origin: origin}
	if scheme == policy.HTTPS && !p.handshake(client) {
		return
	}
	p.conclude(client, web.serve(client))
}

// conclude reports what the session could not see for itself: a connection to a
// denied service that carried no request, or else any trouble in serving the client.
func (p *Proxy) conclude(c *client, trouble string) {
	denied := !c.asked.Load() && p.session.Judge(c.origin.Scheme(), c.origin.Authority(), c.serverName())
	if !denied && trouble != "" {
		p.session.NoteUnserved(c.origin, trouble)
	}
}

func (p *Proxy) lists(scheme, authority string) bool {
	origin, err := policy.ParseOrigin(scheme, authority)
	return err == nil && p.session.Lists(origin)
}

func (p *Proxy) tunnel(ctx context.Context, c *link.Conn, name string, port uint16) {
	conn, err := p.session.DialTCP(ctx, name, port)
	if err != nil {
		return // the session has told the caller
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	c.Splice(conn.(link.Socket))
}

// handshake ends the client's TLS. The certificate is for the name that it
// connected to, whatever name it asks for. A denied name gets one too, so that
// its client can read why.
func (p *Proxy) handshake(c *client) bool {
	conn := tls.Server(c.Conn, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		return p.ca.config(c.origin.Host(), hello)
	}})
	err := conn.Handshake()
	c.Conn, c.tls = conn, new(conn.ConnectionState())
	if err != nil {
		p.conclude(c, "a program in the VM gave up its TLS handshake; if it pins certificates, brings its own roots or does not speak HTTP")
		_ = c.link.CloseWrite() // a reset could reach the client before the TLS alert
	}
	return err == nil
}
