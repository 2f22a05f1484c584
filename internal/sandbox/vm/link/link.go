// Package link carries a guest's connections over one channel of the stream.
//
// A frame is a kind (1 byte), a slot (2) and a number (4), little-endian. Only
// the guest opens connections, each in a free slot, and a slot is free again
// once both ends have closed it. Neither end sends more than the other has
// credited. Anything else ends the link, so what a guest can make the host hold
// is fixed: MaxConns connections, each with one window of unread data.
package link

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"

	"example.com/cordon/internal/sandbox/vm/wire"
)

// MaxConns is how many connections can be open at once.
const MaxConns = 1024

// The kinds of frame, and what the number is in each.
const (
	kindOpen   = 'o' // the size of a body: the port in two bytes, then the name
	kindData   = 'd' // the size of a body
	kindCredit = 'c' // how many more bytes the receiver may send
	kindEnd    = 'e' // zero; the sender has no more data
	kindClose  = 'x' // zero; the sender is done with the slot. Before an end, it is a reset.
)

const (
	headerSize = 7
	maxName    = 253
	maxData    = 64 << 10
	maxQueued  = 256 << 10 // for the channel; beyond it, senders wait

	// How much each end lets the other send ahead, on each connection.
	hostWindow  = 64 << 10
	guestWindow = 512 << 10
)

// A Link is one end of the channel.
type Link struct {
	channel            io.ReadWriter
	accept             func(c *Conn, name string, port uint16) // nil in the guest
	window, peerWindow int
	done               chan struct{}

	mu     sync.Mutex // for the connections too
	err    error
	conns  [MaxConns]*Conn
	out    []byte    // frames to write
	queued sync.Cond // out has some
	room   sync.Cond // out was taken
	freed  sync.Cond // a slot is free
}

// Host starts the host's end. It calls accept in a goroutine for each
// connection, which keeps its slot until accept has closed it. The name is
// whatever bytes the guest chose.
func Host(channel io.ReadWriter, accept func(c *Conn, name string, port uint16)) *Link {
	return start(&Link{channel: channel, accept: accept, window: hostWindow, peerWindow: guestWindow})
}

// Guest starts the guest's end.
func Guest(channel io.ReadWriter) *Link {
	return start(&Link{channel: channel, window: guestWindow, peerWindow: hostWindow})
}

func start(l *Link) *Link {
	l.done = make(chan struct{})
	l.queued.L, l.room.L, l.freed.L = &l.mu, &l.mu, &l.mu
	go func() { l.stop(l.read()) }()
	go func() { l.stop(l.write()) }()
	return l
}

// Dial opens a connection from the guest, once a slot is free. It does not wait
// for the host, whose refusal comes as a reset.
func (l *Link) Dial(name string, port uint16) (*Conn, error) {
	if name == "" || len(name) > maxName {
		return nil, fmt.Errorf("a name of %d bytes", len(name))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.err == nil {
		if slot := slices.Index(l.conns[:], nil); slot >= 0 {
			body := append(binary.LittleEndian.AppendUint16(nil, port), name...)
			l.send(kindOpen, uint16(slot), len(body), body)
			return l.newConn(uint16(slot)), nil
		}
		l.freed.Wait()
	}
	return nil, net.ErrClosed
}

// Wait returns why the link ended: a wire.ErrProtocol, or the channel's error.
func (l *Link) Wait() error {
	<-l.done
	return l.err
}

// Close resets every connection without waiting for the channel, which the
// caller must close.
func (l *Link) Close() { l.stop(net.ErrClosed) }

func (l *Link) stop(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return
	}
	l.err = err
	for _, c := range l.conns {
		if c != nil {
			c.drop()
		}
	}
	l.queued.Broadcast()
	l.room.Broadcast()
	l.freed.Broadcast()
	close(l.done)
}

// awaitRoom waits for the queue to shorten. It reports whether it had to, in
// which case anything may have changed.
func (l *Link) awaitRoom() bool {
	if len(l.out) < maxQueued || l.err != nil {
		return false
	}
	l.room.Wait()
	return true
}

func (l *Link) send(kind byte, slot uint16, n int, body []byte) {
	if l.err != nil {
		return
	}
	le := binary.LittleEndian
	l.out = append(le.AppendUint32(le.AppendUint16(append(l.out, kind), slot), uint32(n)), body...)
	l.queued.Signal()
}

// write sends all that is queued in one Write, since each is costly to a guest.
func (l *Link) write() error {
	var batch []byte
	for {
		l.mu.Lock()
		for len(l.out) == 0 && l.err == nil {
			l.queued.Wait()
		}
		err := l.err
		batch, l.out = l.out, batch[:0]
		l.room.Broadcast()
		l.mu.Unlock()
		if err != nil {
			return err
		}
		if _, err := l.channel.Write(batch); err != nil {
			return err
		}
	}
}

func broken(what string) error { return fmt.Errorf("%w: %s", wire.ErrProtocol, what) }

// read never waits for a connection, so a slow one does not hold up the rest.
func (l *Link) read() error {
	var h [headerSize]byte
	for {
		if _, err := io.ReadFull(l.channel, h[:]); err != nil {
			return err
		}
		kind, slot, n := h[0], binary.LittleEndian.Uint16(h[1:]), binary.LittleEndian.Uint32(h[3:])
		if slot >= MaxConns || n > guestWindow {
			return broken("a frame out of range")
		}
		var body chunk
		if kind == kindOpen || kind == kindData {
			if n == 0 || n > maxData {
				return broken("a frame of the wrong size")
			}
			body = newChunk(int(n))
			if _, err := io.ReadFull(l.channel, body.bytes()); err != nil {
				return err
			}
		}
		if err := l.receive(kind, slot, int(n), body); err != nil {
			return err
		}
	}
}

func (l *Link) receive(kind byte, slot uint16, n int, body chunk) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return l.err
	}
	c := l.conns[slot]
	if kind == kindOpen {
		defer body.release()
		if l.accept == nil || c != nil || n <= 2 || n > 2+maxName {
			return broken("a connection that cannot be opened")
		}
		go l.accept(l.newConn(slot), string(body.bytes()[2:]), binary.LittleEndian.Uint16(body.bytes()))
		return nil
	}
	switch {
	case c == nil || c.peerClosed:
		return broken("a frame for a closed connection")
	case kind == kindData && !c.peerEnded && n <= c.peerCredit:
		c.peerCredit -= n
		c.store(body)
	case kind == kindCredit && n > 0 && n <= l.peerWindow-c.credit:
		c.credit += n
	case kind == kindEnd && n == 0 && !c.peerEnded:
		c.peerEnded = true
	case kind == kindClose && n == 0:
		c.peerClosed = true
		c.finish()
		l.free(c)
	default:
		return broken("a frame out of turn, or beyond its credit")
	}
	c.changed.Broadcast()
	return nil
}

func (l *Link) free(c *Conn) {
	if c.closed && c.peerClosed {
		l.conns[c.slot] = nil
		l.freed.Signal()
	}
}

// A chunk is received data, in a pooled buffer.
type chunk struct {
	buf      *[maxData]byte
	from, to int
}

var buffers = sync.Pool{New: func() any { return new([maxData]byte) }}

func newChunk(n int) chunk    { return chunk{buf: buffers.Get().(*[maxData]byte), to: n} }
func (c chunk) bytes() []byte { return c.buf[c.from:c.to] }
func (c chunk) release()      { buffers.Put(c.buf) }
