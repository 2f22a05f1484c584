package turns

import (
	"net"
	"sync"
	"time"
)

// A conn is a connection that touches its socket only at its lane's fixed points.
// It has no deadlines: Close is what ends a Read or a Write.
type conn struct {
	net.Conn
	seat   *Seat
	socket socket

	// Under the lane's lock.
	moved         sync.Cond
	in, out       []byte
	inErr, outErr error
	fresh         bool // this turn has brought its reader something
	held          bool // its reader came too late in a turn
	closed        bool
}

// Wrap puts a new connection on the timetable.
func (s *Seat) Wrap(raw net.Conn) (net.Conn, error) {
	socket, err := socketOf(raw)
	if err != nil {
		return nil, err
	}
	l, c := s.lane, &conn{Conn: raw, seat: s, socket: socket}
	c.moved.L = &l.mu
	l.change(func() { l.conns = append(l.conns, c) })
	return c, nil
}

// Read gives bytes only in the lane's turn, since decoding them is the lane's work.
func (c *conn) Read(p []byte) (int, error) {
	c.moved.L.Lock()
	defer c.moved.L.Unlock()
	for len(c.in) == 0 && c.inErr == nil || len(c.in) > 0 && time.Now().After(c.seat.lane.decodeBy) {
		c.held = len(c.in) > 0
		c.moved.Wait()
	}
	if len(c.in) == 0 {
		return 0, c.inErr
	}
	n := copy(p, c.in)
	c.in = c.in[n:]
	return n, nil
}

func (c *conn) Write(p []byte) (int, error) {
	c.moved.L.Lock()
	defer c.moved.L.Unlock()
	for len(c.out) >= Quota && c.outErr == nil {
		c.moved.Wait()
	}
	if c.outErr != nil {
		return 0, c.outErr
	}
	c.out = append(c.out, p...)
	return len(p), nil
}

// Close takes effect at the next sending point, with as much as can be sent then.
func (c *conn) Close() error {
	c.seat.lane.change(func() { c.closed, c.in, c.inErr, c.outErr = true, nil, net.ErrClosed, net.ErrClosed })
	c.moved.Broadcast()
	return nil
}

// SetLinger is for a connection that is being cut: nothing more of it is sent.
func (c *conn) SetLinger(seconds int) error {
	c.seat.lane.change(func() { c.out, c.outErr = nil, net.ErrClosed })
	return c.socket.SetLinger(seconds)
}

func (*conn) SetDeadline(time.Time) error      { return nil }
func (*conn) SetReadDeadline(time.Time) error  { return nil }
func (*conn) SetWriteDeadline(time.Time) error { return nil }

// receive takes up to most bytes of what has arrived, if there is room for them.
func (c *conn) receive(most int) (n int) {
	c.fresh, c.held = c.held, false
	if most = min(most, Quota-len(c.in)); most > 0 && c.inErr == nil {
		buffer := buffers.Get().(*[Quota]byte)
		defer buffers.Put(buffer)
		n, c.inErr = c.socket.read(buffer[:most])
		c.in, c.fresh = append(c.in, buffer[:n]...), c.fresh || n > 0 || c.inErr != nil
	}
	if c.fresh {
		c.moved.Broadcast()
	}
	return n
}

var buffers = sync.Pool{New: func() any { return new([Quota]byte) }}

// send writes up to most bytes, as far as the socket has room.
func (c *conn) send(most int) int {
	if most = min(most, len(c.out)); most == 0 {
		return 0
	}
	n, err := c.socket.write(c.out[:most])
	if c.out = c.out[n:]; err != nil {
		c.out, c.outErr = nil, err
	}
	c.moved.Broadcast()
	return n
}
