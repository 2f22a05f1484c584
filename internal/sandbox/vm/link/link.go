// Package link carries messages, stdin and the guest's network connections over
// a machine's one stream.
//
// A frame is a kind (1 byte), a slot (2) and a number (4), little-endian. Two
// slots, for messages and stdin, are open from the start. The guest opens
// connections in the slots before those, and the host calls a lasting guest in the slots
// after them. A slot is free again once both ends have closed it. Neither end sends more than the other has credited. Anything else
// ends the link, so what a guest can make the host hold is fixed: one window of
// unread data in each slot.
package link

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"

	"example.com/cordon/internal/sandbox/vm/wire"
)

// MaxConns is how many connections the guest can have open at once, and MaxCalls how many the host can.
const (
	MaxConns = 1024
	MaxCalls = 512
)

// The slots after those of the connections.
const (
	messagesSlot = MaxConns + iota
	stdinSlot
	firstCall
	slots = firstCall + MaxCalls
)

// An end has the slots that it may open, and lets the other send one window ahead in each.
type end struct{ from, to, window int }

var hostEnd, guestEnd = end{firstCall, slots, hostWindow}, end{0, MaxConns, guestWindow}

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
	maxQueued  = 256 << 10 // for the stream; beyond it, senders wait

	// How much each end lets the other send ahead, on each connection.
	hostWindow  = 64 << 10
	guestWindow = 512 << 10
	stdioWindow = 1 << 20 // for messages and stdin, both ways
)

// A Handler serves one of the other end's connections, which keeps its slot until
// the handler has closed it. The name is whatever bytes that end chose.
type Handler func(c *Conn, name string, port uint16)

// A Link is one end of the stream, which it owns.
type Link struct {
	// What arrived on these before the link ended can still be read.
	Messages, Stdin *Conn

	stream      io.ReadWriter
	closeStream func() // once
	own, peer   end

	mu       sync.Mutex // for the connections too
	accept   Handler    // nil if the other end may open none
	answered bool
	err      error
	conns    [slots]*Conn
	out      []byte    // frames to write
	queued   sync.Cond // out has some
	room     sync.Cond // out was taken
	freed    sync.Cond // a slot is free
}

// Host starts the host's end, which runs accept in a goroutine for each
// connection. If accept is nil, to open one breaks the protocol.
func Host(stream io.ReadWriteCloser, accept Handler) *Link {
	return start(stream, hostEnd, guestEnd, accept)
}

// Guest starts the guest's end.
func Guest(stream io.ReadWriteCloser) *Link { return start(stream, guestEnd, hostEnd, nil) }

func start(stream io.ReadWriteCloser, own, peer end, accept Handler) *Link {
	l := &Link{stream: stream, closeStream: sync.OnceFunc(func() { _ = stream.Close() }), own: own, peer: peer, accept: accept}
	l.queued.L, l.room.L, l.freed.L = &l.mu, &l.mu, &l.mu
	l.Messages, l.Stdin = l.newConn(messagesSlot, stdioWindow, stdioWindow), l.newConn(stdinSlot, stdioWindow, stdioWindow)
	go func() { l.stop(l.read()) }()
	go func() { l.stop(l.write()) }()
	return l
}

// Serve has the guest's end run accept in a goroutine for each of the host's calls.
func (l *Link) Serve(accept Handler) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.accept = accept
}

// Dial opens a connection, once a slot is free. It does not wait
// for the other end, whose refusal comes as a reset.
func (l *Link) Dial(name string, port uint16) (*Conn, error) {
	if name == "" || len(name) > maxName {
		return nil, fmt.Errorf("a name of %d bytes", len(name))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.err == nil {
		if free := slices.Index(l.conns[l.own.from:l.own.to], nil); free >= 0 {
			slot := uint16(l.own.from + free)
			body := append(binary.LittleEndian.AppendUint16(nil, port), name...)
			l.send(kindOpen, slot, len(body), body)
			return l.newConn(slot, l.own.window, l.peer.window), nil
		}
		l.freed.Wait()
	}
	return nil, net.ErrClosed
}

// Answered reports whether the other end has sent a frame.
func (l *Link) Answered() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.answered
}

// Err returns why the link ended, if it has: a wire.ErrProtocol, or the stream's error.
func (l *Link) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

// CutNetwork resets the guest's connections, and each that it opens from now on.
// It does not wait for the guest. Messages, stdin and calls go on.
func (l *Link) CutNetwork() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.accept != nil {
		l.accept = func(c *Conn, _ string, _ uint16) { c.Reset() }
	}
	l.resetAll(l.peer)
}

func (l *Link) resetAll(openedBy end) {
	for _, c := range l.conns[openedBy.from:openedBy.to] {
		if c != nil && !c.closed {
			c.reset()
		}
	}
}

// Close closes the stream, resets every connection, and fails all that waits on the link.
func (l *Link) Close() { l.stop(net.ErrClosed) }

func (l *Link) stop(err error) {
	defer l.closeStream()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		return
	}
	l.err = err
	l.resetAll(l.own)
	l.resetAll(l.peer)
	for _, c := range []*Conn{l.Messages, l.Stdin} {
		c.peerClosed = true
		c.finish()
		c.changed.Broadcast()
	}
	l.queued.Broadcast()
	l.room.Broadcast()
	l.freed.Broadcast()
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
		if _, err := l.stream.Write(batch); err != nil {
			return err
		}
	}
}

func broken(what string) error { return fmt.Errorf("%w: %s", wire.ErrProtocol, what) }

// read never waits for a connection, so a slow one does not hold up the rest.
func (l *Link) read() error {
	in := bufio.NewReader(l.stream)
	var h [headerSize]byte
	for {
		if _, err := io.ReadFull(in, h[:]); err != nil {
			return err
		}
		kind, slot, n := h[0], binary.LittleEndian.Uint16(h[1:]), binary.LittleEndian.Uint32(h[3:])
		if slot >= slots || n > stdioWindow {
			return broken("a frame out of range")
		}
		var body chunk
		if kind == kindOpen || kind == kindData {
			if n == 0 || n > maxData {
				return broken("a frame of the wrong size")
			}
			body = newChunk(int(n))
			if _, err := io.ReadFull(in, body.bytes()); err != nil {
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
	l.answered = true
	c := l.conns[slot]
	if kind == kindOpen {
		defer body.release()
		if l.accept == nil || int(slot) < l.peer.from || int(slot) >= l.peer.to || c != nil || n <= 2 || n > 2+maxName {
			return broken("a connection that cannot be opened")
		}
		go l.accept(l.newConn(slot, l.own.window, l.peer.window), string(body.bytes()[2:]), binary.LittleEndian.Uint16(body.bytes()))
		return nil
	}
	switch {
	case c == nil || c.peerClosed:
		return broken("a frame for a closed connection")
	case kind == kindData && !c.peerEnded && n <= c.peerCredit:
		c.peerCredit -= n
		c.store(body)
	case kind == kindCredit && n > 0 && n <= c.peerWindow-c.credit:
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
