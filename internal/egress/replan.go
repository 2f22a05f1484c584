package egress

import (
	"crypto/tls"
	"maps"
	"net/http"
	"net/http/httptrace"
)

// A course is a plan, with what one session needs to follow it. It does not change.
type course struct {
	*Plan
	placeholders map[string]string
	transports   map[pool]*http.Transport // nil until a plan has rules
}

// follow makes the course for p, keeping what it can of the last.
func (s *Session) follow(p *Plan, last *course) *course {
	c := &course{Plan: p, placeholders: map[string]string{}, transports: last.transports}
	for _, g := range p.grants {
		c.placeholders[g.name] = p.network.placeholder(g.name)
	}
	maps.Copy(c.placeholders, last.placeholders)
	if len(p.rules) > 0 && (last.transports == nil || p.roots != last.roots) {
		c.transports = map[pool]*http.Transport{}
		for _, kind := range []pool{{}, {routed: true}, {h2c: true}, {routed: true, h2c: true}} {
			c.transports[kind] = s.newTransport(kind, p.roots)
		}
	}
	return c
}

// A claim is a call, and the plan that admitted it. The zero claim is the host's
// own, for a token.
type claim struct {
	plan *course
	call call
}

// claimKey carries an exchange's claim to its dial, which may outlive it.
type claimKey struct{}

// A hold is work in progress that Replan can cut: an exchange, a dial or the wait for a retry.
type hold struct {
	claim
	cut    func(reason error)
	ended  chan struct{} // if it is not nil, Replan waits for it
	socket *socket       // that a request is using; guarded by Session.mu
}

// Replan has the session follow p, which the same Network prepared. Usage, limits
// and placeholders carry on, and so does all that p admits. The rest is denied
// and cut, and its connections are reset before Replan returns. Only an HTTP/2
// connection that also carries an admitted request stays open: there the stream
// is reset, after any frames already on their way.
func (s *Session) Replan(p *Plan) {
	s.replanMu.Lock()
	defer s.replanMu.Unlock()

	s.mu.Lock()
	s.plan.Store(s.follow(p, s.plan.Load()))
	refused := map[*hold]error{}
	for h := range s.holds {
		if err := s.refusal(h.claim); err != nil {
			refused[h] = err
			if h.socket != nil {
				h.socket.claim = h.claim
			}
		}
	}
	var taken []*socket
	for sock := range s.sockets {
		if s.takeIfRefused(sock) {
			taken = append(taken, sock)
		}
	}
	s.mu.Unlock()

	for h, reason := range refused {
		h.cut(reason)
	}
	for _, sock := range taken {
		sock.abort()
	}
	for h := range refused {
		if h.ended != nil {
			<-h.ended
		}
	}
}

// refusal says why the session's plan no longer admits c, if so. It needs s.mu.
func (s *Session) refusal(c claim) error {
	if now := s.plan.Load(); c.plan != nil && c.plan != now {
		if v := now.admit(c.call); !v.admitted {
			return v.reason
		}
	}
	return nil
}

// takeIfRefused reports whether the caller must abort sock: its latest user is
// refused, and no admitted request shares it. It needs s.mu.
func (s *Session) takeIfRefused(sock *socket) bool {
	if s.refusal(sock.claim) == nil {
		return false
	}
	for h := range s.holds {
		if h.socket == sock && s.refusal(h.claim) == nil {
			sock.claim = h.claim
			return false
		}
	}
	delete(s.sockets, sock)
	return true
}

// keep puts h within Replan's reach, unless a Replan has already refused it.
func (s *Session) keep(h *hold) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.refusal(h.claim)
	if err == nil {
		s.holds[h] = struct{}{}
	}
	return err
}

func (s *Session) drop(h *hold) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.holds, h)
}

// gotConn hears which connection a request is about to be written to. A transport
// may write one that was cancelled a moment before, so that loses its connection.
func (x *exchange) gotConn(info httptrace.GotConnInfo) {
	conn := info.Conn
	for outer, ok := conn.(*tls.Conn); ok; outer, ok = conn.(*tls.Conn) {
		conn = outer.NetConn()
	}
	s, sock := x.session, conn.(*socket)
	s.mu.Lock()
	defer s.mu.Unlock()
	x.socket, sock.claim = sock, x.claim
	if s.takeIfRefused(sock) {
		sock.abort()
	}
}
