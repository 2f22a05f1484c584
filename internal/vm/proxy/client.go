package proxy

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/vm/link"
)

const (
	// maxHead and maxLines bound a request's head. Parsed, a short line takes
	// many times its length, so bytes alone are a poor bound.
	maxHead  = 64 << 10
	maxLines = 256

	// patience is how long a response may stall once its client has stopped
	// sending. That client may have gone, or may have only half closed.
	patience = 10 * time.Second
)

var errLines = errors.New("too many header lines")

// A client is a guest's connection that speaks HTTP, inside its TLS if it has any.
type client struct {
	net.Conn
	link   *link.Conn
	origin policy.Service // what the guest connected to
	tls    *tls.ConnectionState
	asked  atomic.Bool // whether a request has reached the gate

	mu     sync.Mutex
	inBody bool
	lines  int  // of the head so far, without leading blank ones
	inLine bool // whether the current line has text
}

func (c *client) serverName() string {
	if c.tls == nil {
		return ""
	}
	return c.tls.ServerName
}

// expect says whether what comes next is a body or a head.
func (c *client) expect(body bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inBody, c.lines, c.inLine = body, 0, false
}

// Read fails on a head of too many lines. It misses only those that the server
// had read ahead, which is one small buffer.
func (c *client) Read(p []byte) (int, error) {
	if !c.count(nil) { // the server's buffer can swallow an error
		return 0, errLines
	}
	n, err := c.Conn.Read(p)
	if !c.count(p[:n]) {
		return 0, errLines
	}
	return n, err
}

// count reports whether the head is within maxLines after p.
func (c *client) count(p []byte) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := 0; i < len(p) && !c.inBody; i++ {
		switch {
		case p[i] != '\n':
			// A line of several CRs passes for blank here, and the server refuses it.
			c.inLine = c.inLine || p[i] != '\r'
		case c.inLine:
			c.lines, c.inLine = c.lines+1, false
		default:
			c.inBody = c.lines > 0
		}
	}
	return c.lines <= maxLines
}

// CloseWrite passes on a service's half close, after an upgrade.
func (c *client) CloseWrite() error {
	if conn, ok := c.Conn.(*tls.Conn); ok {
		_ = conn.CloseWrite()
	}
	return c.link.CloseWrite()
}

// Close leaves the slot taken, for carry to free once the server has let go.
func (c *client) Close() error {
	_ = c.link.SetReadDeadline(time.Now())
	return c.CloseWrite()
}

// watch returns a context for a request, which ends when the client has gone.
// The server's own ends at a half close, when the client may still be reading.
func (c *client) watch(request context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(request))
	go func() {
		defer cancel()
		quiet, written := request.Done(), int64(0)
		var stalled <-chan time.Time
		for {
			select {
			case <-ctx.Done():
				return
			case <-c.link.Done():
				return
			case <-quiet:
				quiet = nil
			case <-stalled:
				if c.link.Written() == written {
					return
				}
			}
			written, stalled = c.link.Written(), time.After(patience)
		}
	}()
	return ctx, cancel
}
