package egress

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"time"

	"example.com/cordon/internal/policy"
)

// Tunnels reports whether host and port are a tcp service of the step, so that
// a guest's connection to them is for DialTCP and not for RoundTrip.
func (s *Session) Tunnels(host string, port uint16) bool {
	origin, err := policy.ParseOrigin(policy.TCP, hostPort(host, port))
	return err == nil && s.Lists(origin)
}

// Lists reports whether the step has a service at origin. It admits nothing.
func (s *Session) Lists(origin policy.Service) bool {
	return slices.ContainsFunc(s.plan.Load().rules, func(r Rule) bool { return r.Service.Serves(origin) })
}

// DialTCP opens a tunnel to a tcp service. It counts as one request, and ctx
// bounds only the dialling. The connection has a CloseWrite method, and does
// not tell its addresses.
func (s *Session) DialTCP(ctx context.Context, host string, port uint16) (net.Conn, error) {
	authority := hostPort(host, port)
	plan, v := s.plan.Load(), verdict{reason: Malformed}
	if origin, err := policy.ParseOrigin(policy.TCP, authority); err == nil {
		v = plan.admit(call{origin: origin})
	}
	x, err := s.begin(context.WithoutCancel(ctx), plan, v, describe("connection to", policy.TCP, authority, ""), int64(len(authority)), 0)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { x.end(ctx.Err()) })()
	conn, err := s.dial(x.ctx, v.to.at.Host(), v.to.at.Port(), v.to.routed)
	if err != nil {
		return nil, x.fail(err)
	}
	return &tunnel{x.newStream(conn), conn}, nil
}

// A stream is an opaque connection under an exchange's budget and lifetime.
type stream struct {
	x    *exchange
	conn io.ReadWriteCloser
}

func (x *exchange) newStream(conn io.ReadWriteCloser) *stream {
	context.AfterFunc(x.ctx, func() { _ = conn.Close() })
	return &stream{x, conn}
}

func (s *stream) Read(p []byte) (int, error)  { return s.x.read(s.conn, p) }
func (s *stream) Write(p []byte) (int, error) { return s.x.write(s.conn, p) }
func (s *stream) CloseWrite() error           { return s.x.streamError(closeWrite(s.conn)) }

func (s *stream) Close() error {
	s.x.end(errFinished)
	_ = s.conn.Close()
	return nil
}

func closeWrite(conn io.Writer) error {
	if c, ok := conn.(interface{ CloseWrite() error }); ok {
		return c.CloseWrite()
	}
	return errors.ErrUnsupported
}

type tunnel struct {
	*stream
	raw net.Conn
}

func (t *tunnel) LocalAddr() net.Addr               { return &net.TCPAddr{} }
func (t *tunnel) RemoteAddr() net.Addr              { return &net.TCPAddr{} }
func (t *tunnel) SetDeadline(d time.Time) error     { return t.x.streamError(t.raw.SetDeadline(d)) }
func (t *tunnel) SetReadDeadline(d time.Time) error { return t.x.streamError(t.raw.SetReadDeadline(d)) }
func (t *tunnel) SetWriteDeadline(d time.Time) error {
	return t.x.streamError(t.raw.SetWriteDeadline(d))
}
