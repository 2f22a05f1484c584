package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"net"
	"sync/atomic"
	"time"

	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/sandbox/vm/link"
)

// patience is how long a response may stall once its client has stopped
// sending. That client may have gone, or may have only half closed.
const patience = 10 * time.Second

// A client is a guest's connection that speaks HTTP, inside its TLS if it has any.
type client struct {
	net.Conn
	link   *link.Conn
	origin policy.Service // what the guest connected to
	tls    *tls.ConnectionState
	asked  atomic.Bool   // whether a request has reached the session
	in     *bufio.Reader // of Conn
	heads  *headReader   // of in, or nil if the client speaks HTTP/2
}

func (c *client) serverName() string {
	if c.tls == nil {
		return ""
	}
	return c.tls.ServerName
}

// start waits for the client's first bytes, which tell its version of HTTP.
func (c *client) start() {
	const preface = "PRI "
	c.in = bufio.NewReaderSize(c.Conn, 16<<10)
	if first, _ := c.in.Peek(len(preface)); string(first) != preface {
		c.heads = newHeadReader(c.in)
	}
}

func (c *client) Read(p []byte) (int, error) {
	if c.heads == nil {
		return c.in.Read(p)
	}
	return c.heads.Read(p)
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
