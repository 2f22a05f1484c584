package wire

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"sync/atomic"
	"time"

	"github.com/hashicorp/yamux"
)

// window is the most that either end holds unread for one channel.
const window = 1 << 20

// A Session is one end of the stream.
type Session struct {
	Messages, Stdin io.ReadWriteCloser // closing one ends what this end writes
	// Egress is nil until OpenEgress. Closing it also fails this end's reads and writes.
	Egress io.ReadWriteCloser

	mux   *yamux.Session
	guard *guard // at the host's end
}

// config has no timeouts: a slow guest is not a dead one, and the host ends a
// run by its own clock.
func config() *yamux.Config {
	c := yamux.DefaultConfig()
	c.AcceptBacklog = 3
	c.MaxStreamWindowSize = window
	c.EnableKeepAlive = false
	c.ConnectionWriteTimeout = math.MaxInt64
	c.StreamOpenTimeout, c.StreamCloseTimeout = 0, 0
	c.LogOutput = io.Discard
	return c
}

// Host opens the host's end and sends the Clock, without waiting for the guest.
// The session owns the stream.
func Host(stream io.ReadWriteCloser) (*Session, error) {
	g := &guard{ReadWriteCloser: stream, in: bufio.NewReaderSize(stream, 64<<10)}
	mux, err := yamux.Client(g, config())
	if err != nil {
		return nil, err
	}
	s := &Session{mux: mux, guard: g}
	if err = s.open(mux.OpenStream); err == nil {
		_, err = s.Messages.Write(AppendMessage(nil, Clock, encodeClock(time.Now())))
	}
	if err != nil {
		s.Close()
		return nil, errors.Join(err, s.Err())
	}
	return s, nil
}

// Guest waits for the host to open the session.
func Guest(stream io.ReadWriteCloser) (*Session, error) {
	mux, err := yamux.Server(stream, config())
	if err != nil {
		return nil, err
	}
	s := &Session{mux: mux}
	return s, s.open(mux.AcceptStream)
}

func (s *Session) open(next func() (*yamux.Stream, error)) error {
	for _, channel := range []*io.ReadWriteCloser{&s.Messages, &s.Stdin} {
		c, err := next()
		if err != nil {
			s.Close()
			return err
		}
		*channel = c
	}
	return nil
}

// OpenEgress adds the tunnel's channel. Both ends call it, or neither.
func (s *Session) OpenEgress() error {
	next := s.mux.AcceptStream
	if s.guard != nil {
		s.guard.egress.Store(true)
		next = s.mux.OpenStream
	}
	c, err := next()
	if err != nil {
		s.Close()
		return err
	}
	s.Egress = abrupt{c}
	return nil
}

// An abrupt channel closes without the other end's help.
type abrupt struct{ *yamux.Stream }

func (a abrupt) Close() error {
	go a.Stream.Close() // which waits for room in the stream
	return a.SetDeadline(time.Unix(1, 0))
}

// Ended reports whether the stream is closed or broken.
func (s *Session) Ended() bool { return s.mux.IsClosed() }

// Answered reports whether the host has had a frame from the guest.
func (s *Session) Answered() bool { return s.guard.answered.Load() }

// Err returns the ErrProtocol for which the host ended the session, if it did.
func (s *Session) Err() error {
	if err := s.guard.refused.Load(); err != nil {
		return *err
	}
	return nil
}

// Close closes the stream, and fails all that is blocked on it.
func (s *Session) Close() error { return s.mux.Close() }

// A guard lets through only the frames that an agent has reason to send. yamux
// trusts its peer: it starts a goroutine for each ping, and makes a buffer for
// each channel that the peer opens.
type guard struct {
	io.ReadWriteCloser
	in       *bufio.Reader
	egress   atomic.Bool
	left     int // of the frame being read
	answered atomic.Bool
	refused  atomic.Pointer[error]
}

// From yamux's specification.
const (
	frameHeader   = 12
	frameData     = 0
	frameWindow   = 1
	flagOpen      = 1
	egressChannel = 5 // the host's channels are 1, 3 and perhaps this
	frameVersion  = 0
)

func (g *guard) Read(p []byte) (int, error) {
	if g.left == 0 {
		header, err := g.in.Peek(frameHeader)
		if err != nil {
			return 0, err
		}
		size, refusal := g.checkFrame(header)
		if refusal != nil {
			return 0, g.refuse(refusal)
		}
		g.left = size
		g.answered.Store(true)
	}
	n, err := g.in.Read(p[:min(len(p), g.left)])
	g.left -= n
	return n, err
}

func (g *guard) refuse(err error) error {
	g.refused.Store(&err)
	return err
}

// checkFrame returns the size of the frame with header h.
func (g *guard) checkFrame(h []byte) (int, error) {
	be := binary.BigEndian
	version, kind, flags, channel, length := h[0], h[1], be.Uint16(h[2:]), be.Uint32(h[4:]), be.Uint32(h[8:])
	switch {
	case version != frameVersion || kind != frameData && kind != frameWindow:
		return 0, fmt.Errorf("%w: an unknown frame", ErrProtocol)
	case flags&flagOpen != 0 || channel%2 == 0 || channel > egressChannel || channel == egressChannel && !g.egress.Load():
		return 0, fmt.Errorf("%w: a channel that the host did not open", ErrProtocol)
	case length > window:
		return 0, fmt.Errorf("%w: a frame of %d bytes", ErrProtocol, length)
	case kind == frameData:
		return frameHeader + int(length), nil
	}
	return frameHeader, nil
}
