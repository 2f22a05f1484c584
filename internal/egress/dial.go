package egress

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"strconv"
	"time"
)

const (
	dialTimeout = 30 * time.Second

	// attemptTimeout is how long one address gets while others are untried.
	attemptTimeout = 2 * time.Second

	// socketsPerConnection leaves room, beside each open exchange, for the idle
	// sockets of the transports and for a dial whose request has gone.
	socketsPerConnection = 4
)

// A dialError arose before any request was written, so it cannot quote one.
type dialError struct{ error }

func (e dialError) Unwrap() error { return e.error }

func hostPort(host string, port uint16) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}

// dial connects to a destination that the plan admitted.
func (s *Session) dial(ctx context.Context, host string, port uint16, routed bool) (conn net.Conn, err error) {
	// Derived from the session's context, so that Close stops it before returning.
	c, _ := ctx.Value(claimKey{}).(claim)
	dialCtx, cancel := context.WithTimeout(context.WithValue(s.ctx, claimKey{}, c), dialTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()

	if err := s.startDial(); err != nil {
		return nil, err
	}
	defer s.endDial()

	dialCtx, cut := context.WithCancelCause(dialCtx)
	h := &hold{claim: c, cut: cut, ended: make(chan struct{})}
	defer close(h.ended)
	p := cmp.Or(c.plan, s.plan.Load()).Plan // a later plan may lack this host's addresses
	if err := s.keep(h); err != nil {
		return nil, err
	}
	defer s.drop(h)

	switch {
	case routed:
		conn, err = s.connect(dialCtx, p.callers[host], port)
	case p.network.proxy != nil:
		conn, err = s.dialProxy(dialCtx, p, hostPort(host, port))
	default:
		a, fixed := p.services[host]
		if !fixed {
			if err := s.mayConnect(dialCtx); err != nil {
				return nil, err
			}
			a = p.network.lookupService(dialCtx, host)
		}
		conn, err = s.connect(dialCtx, a, port)
	}
	if err != nil {
		if cause := context.Cause(dialCtx); errors.Is(cause, ErrDenied) {
			err = cause
		}
		return nil, dialError{err}
	}
	return conn, nil
}

func (s *Session) startDial() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return ErrClosed
	}
	if (len(s.sockets)+s.dialling)/socketsPerConnection >= s.limits.Connections {
		return ConnectionCap
	}
	s.dialling++
	return nil
}

func (s *Session) endDial() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dialling--
}

// A Pacer keeps a session's traffic to a timetable.
type Pacer interface {
	// Await returns when the step may compute, or ctx ends.
	Await(ctx context.Context)
	// Connect returns when a connection may be opened, or a name looked up.
	Connect(ctx context.Context) error
	// Wrap returns a connection that sends, receives and closes only on the timetable.
	Wrap(net.Conn) (net.Conn, error)
}

// Pace puts all of the session's traffic under p. It precedes the first request.
func (s *Session) Pace(p Pacer) { s.pacer = p }

func (s *Session) mayConnect(ctx context.Context) error {
	if s.pacer == nil {
		return ctx.Err()
	}
	return s.pacer.Connect(ctx)
}

// connect tries the very addresses of a, in order. It is the only caller of the Dialer.
func (s *Session) connect(ctx context.Context, a answer, port uint16) (net.Conn, error) {
	if a.err != nil {
		return nil, a.err
	}
	err := errFailed
	for i, addr := range a.addrs {
		if err := s.mayConnect(ctx); err != nil {
			return nil, err
		}
		timeout := attemptTimeout
		if i == len(a.addrs)-1 {
			timeout = dialTimeout
		}
		attempt, cancel := context.WithTimeout(ctx, timeout)
		var conn net.Conn
		conn, err = s.plan.Load().network.dialer.DialContext(attempt, "tcp", netip.AddrPortFrom(addr, port).String())
		cancel()
		if err == nil {
			return s.track(ctx, conn)
		}
	}
	return nil, err
}

// A socket is a connection that Close and Replan can cut, beneath any TLS.
type socket struct {
	net.Conn
	session *Session
	claim   claim // of its latest user; guarded by session.mu
}

func (s *Session) track(ctx context.Context, conn net.Conn) (net.Conn, error) {
	c, _ := ctx.Value(claimKey{}).(claim)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		_ = conn.Close()
		return nil, ErrClosed
	}
	if err := s.refusal(c); err != nil {
		_ = conn.Close()
		return nil, err
	}
	if s.pacer != nil {
		paced, err := s.pacer.Wrap(conn)
		if err != nil {
			_ = conn.Close()
			return nil, err
		}
		conn = paced
	}
	sock := &socket{conn, s, c}
	s.sockets[sock] = struct{}{}
	return sock, nil
}

// Close leaves the socket to Session.Close or Replan once that has taken it, since an
// ordinary close here would let queued bytes go out after it.
func (s *socket) Close() error {
	s.session.mu.Lock()
	defer s.session.mu.Unlock()
	if _, ours := s.session.sockets[s]; !ours {
		return nil
	}
	delete(s.session.sockets, s)
	return s.Conn.Close()
}

func (s *socket) abort() {
	if tcp, ok := s.Conn.(interface{ SetLinger(int) error }); ok {
		_ = tcp.SetLinger(0) // or the kernel goes on sending what it has queued
	}
	_ = s.Conn.Close()
}

func (s *socket) CloseWrite() error { return closeWrite(s.Conn) }
