package link

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"
)

// ErrReset is the error of a connection that the other end has given up.
var ErrReset = errors.New("the connection was reset")

// A Conn is one connection. It is a net.Conn that can be half closed.
type Conn struct {
	link   *Link
	slot   uint16
	done   chan struct{}
	finish func() // closes done

	window, peerWindow int        // the most that each end holds unread
	writer             sync.Mutex // keeps the bytes of one Write together

	// Under the link's lock.
	changed               sync.Cond
	unread                []chunk
	credit, peerCredit    int // what each end may still send
	owed                  int // read, and not yet credited
	written               int64
	ended, closed         bool
	peerEnded, peerClosed bool
	reading, writing      deadline
}

func (l *Link) newConn(slot uint16, window, peerWindow int) *Conn {
	c := &Conn{link: l, slot: slot, done: make(chan struct{}), window: window, peerWindow: peerWindow, credit: peerWindow, peerCredit: window}
	c.finish = sync.OnceFunc(func() { close(c.done) })
	c.changed.L = &l.mu
	l.conns[slot] = c
	return c
}

// store keeps data for Read. Small frames share a buffer, or a window's worth
// of single bytes would take a buffer each.
func (c *Conn) store(data chunk) {
	if c.closed {
		data.release()
		return
	}
	if n := len(c.unread); n > 0 && c.unread[n-1].to+data.to <= maxData {
		last := &c.unread[n-1]
		last.to += copy(last.buf[last.to:], data.bytes())
		data.release()
		return
	}
	c.unread = append(c.unread, data)
}

// awaitData returns nil once there is something unread.
func (c *Conn) awaitData() error {
	for {
		switch {
		case c.closed:
			return net.ErrClosed
		case c.reading.passed():
			return os.ErrDeadlineExceeded
		case len(c.unread) > 0:
			return nil
		case c.peerEnded:
			return io.EOF
		case c.peerClosed:
			return ErrReset
		}
		c.changed.Wait()
	}
}

// consumed lets the other end send n bytes more.
func (c *Conn) consumed(n int) {
	l := c.link
	for c.owed += n; c.owed >= c.window/2 && !c.closed; {
		if !l.awaitRoom() {
			l.send(kindCredit, c.slot, c.owed, nil)
			c.peerCredit, c.owed = c.peerCredit+c.owed, 0
		}
	}
}

func (c *Conn) Read(p []byte) (int, error) {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	if err := c.awaitData(); err != nil {
		return 0, err
	}
	n := 0
	for n < len(p) && len(c.unread) > 0 {
		first := &c.unread[0]
		copied := copy(p[n:], first.bytes())
		if n, first.from = n+copied, first.from+copied; first.from == first.to {
			first.release()
			c.unread = c.unread[1:]
		}
	}
	c.consumed(n)
	return n, nil
}

// WriteTo spares io.Copy a buffer and a copy.
func (c *Conn) WriteTo(w io.Writer) (total int64, err error) {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	for {
		if err := c.awaitData(); errors.Is(err, io.EOF) {
			return total, nil
		} else if err != nil {
			return total, err
		}
		first := c.unread[0]
		c.unread = c.unread[1:]
		c.link.mu.Unlock()
		n, err := w.Write(first.bytes())
		first.release()
		c.link.mu.Lock()
		if total += int64(n); err != nil {
			return total, err
		}
		c.consumed(n)
	}
}

func (c *Conn) Write(p []byte) (int, error) {
	c.writer.Lock()
	defer c.writer.Unlock()
	l := c.link
	l.mu.Lock()
	defer l.mu.Unlock()
	sent := 0
	for sent < len(p) {
		switch {
		case c.closed || c.ended:
			return sent, net.ErrClosed
		case c.peerClosed:
			return sent, ErrReset
		case c.writing.passed():
			return sent, os.ErrDeadlineExceeded
		case c.credit == 0:
			c.changed.Wait()
		case !l.awaitRoom():
			n := min(len(p)-sent, c.credit, maxData)
			l.send(kindData, c.slot, n, p[sent:sent+n])
			sent, c.credit, c.written = sent+n, c.credit-n, c.written+int64(n)
		}
	}
	return sent, nil
}

// Written returns how many bytes this end has sent.
func (c *Conn) Written() int64 {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	return c.written
}

// Done is closed once either end has closed the connection. Data that arrived
// before the other end did so can still be read.
func (c *Conn) Done() <-chan struct{} { return c.done }

// CloseWrite has the other end read io.EOF after what was written.
func (c *Conn) CloseWrite() error {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	if !c.ended && !c.closed {
		c.ended = true
		c.link.send(kindEnd, c.slot, 0, nil)
		c.changed.Broadcast()
	}
	return nil
}

// Close ends the connection in order.
func (c *Conn) Close() error {
	defer c.Reset()
	return c.CloseWrite()
}

// Reset closes the connection. Unless CloseWrite came first, the other end
// reads ErrReset, and so knows that it has not had everything.
func (c *Conn) Reset() {
	l := c.link
	l.mu.Lock()
	defer l.mu.Unlock()
	// Keeping the slot until there is room bounds the queue for a peer that never reads.
	for !c.closed {
		if !l.awaitRoom() {
			c.reset()
		}
	}
}

// reset tells the other end, fails all use of c, and lets go of what it holds.
func (c *Conn) reset() {
	c.link.send(kindClose, c.slot, 0, nil)
	c.closed = true
	for _, data := range c.unread {
		data.release()
	}
	c.unread = nil
	c.reading.clear()
	c.writing.clear()
	c.finish()
	c.changed.Broadcast()
	c.link.free(c)
}

// LocalAddr returns an empty address.
func (c *Conn) LocalAddr() net.Addr { return &net.TCPAddr{} }

// RemoteAddr returns an empty address.
func (c *Conn) RemoteAddr() net.Addr { return &net.TCPAddr{} }

// SetDeadline sets both deadlines.
func (c *Conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// SetReadDeadline limits the wait for data.
func (c *Conn) SetReadDeadline(t time.Time) error { return c.set(&c.reading, t) }

// SetWriteDeadline limits the wait for credit.
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.set(&c.writing, t) }

func (c *Conn) set(d *deadline, t time.Time) error {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	if c.closed {
		return net.ErrClosed
	}
	d.clear()
	if d.at = t; !t.IsZero() {
		d.timer = time.AfterFunc(time.Until(t), func() {
			c.link.mu.Lock()
			defer c.link.mu.Unlock()
			c.changed.Broadcast()
		})
	}
	return nil
}

type deadline struct {
	at    time.Time
	timer *time.Timer
}

func (d *deadline) passed() bool { return !d.at.IsZero() && !time.Now().Before(d.at) }

func (d *deadline) clear() {
	if d.timer != nil {
		d.timer.Stop()
	}
	*d = deadline{}
}
