package egress

import (
	"context"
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
	dialCtx, cancel := context.WithTimeout(s.ctx, dialTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()

	if err := s.startDial(); err != nil {
		return nil, err
	}
	defer s.endDial()

	switch p := s.plan; {
	case routed:
		conn, err = s.connect(dialCtx, p.callers[host], port)
	case p.network.proxy != nil:
		conn, err = s.dialProxy(dialCtx, hostPort(host, port))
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
		conn, err = s.plan.network.dialer.DialContext(attempt, "tcp", netip.AddrPortFrom(addr, port).String())
		cancel()
		if err == nil {
			return s.track(conn)
		}
	}
	return nil, err
}

// A socket is a connection that Close can cut, beneath any TLS.
type socket struct {
	net.Conn
	session *Session
}

func (s *Session) track(conn net.Conn) (net.Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		_ = conn.Close()
		return nil, ErrClosed
	}
	if s.pacer != nil {
		paced, err := s.pacer.Wrap(conn)
		if err != nil {
			_ = conn.Close()
			return nil, err
		}
		conn = paced
	}
	sock := &socket{conn, s}
	s.sockets[sock] = struct{}{}
	return sock, nil
}

// Close leaves the socket to Session.Close once that has begun, since an ordinary
// close here would let queued bytes go out after it.
func (s *socket) Close() error {
	s.session.mu.Lock()
	defer s.session.mu.Unlock()
	if s.session.ctx.Err() != nil {
		return nil
	}
	delete(s.session.sockets, s)
	return s.Conn.Close()
}

func (s *socket) CloseWrite() error { return closeWrite(s.Conn) }
