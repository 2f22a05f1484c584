package link

import "io"

// A Socket is a connection that can be half closed.
type Socket interface {
	io.ReadWriteCloser
	CloseWrite() error
}

// Splice copies between c and s until both directions have ended, and closes
// both. A half close passes through, and so does a reset where s can send one.
func (c *Conn) Splice(s Socket) {
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		if _, err := io.Copy(c, s); err == nil {
			_ = c.CloseWrite()
		} else if !c.peerGone() { // or c may still hold the other end's last words
			c.Reset()
		}
	}()
	if _, err := c.WriteTo(s); err == nil {
		_ = s.CloseWrite()
	} else if tcp, ok := s.(interface{ SetLinger(int) error }); ok {
		_ = tcp.SetLinger(0)
	}
	select {
	case <-drained:
	case <-c.done:
	}
	_ = s.Close()
	c.Reset()
}

func (c *Conn) peerGone() bool {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	return c.peerClosed
}
