package terminal

import (
	"bytes"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/term"
)

// A Size is a terminal's, in characters.
type Size struct{ Columns, Rows uint16 }

// A Session lends the caller's terminal to a guest. Read yields the keys, and
// Write draws through an Interactive filter.
type Session struct {
	in, out *os.File
	filter  *Filter
	quit    func()
	sizes   chan Size
	done    chan struct{}
	escapes int // how many Ctrl-] came last

	mu     sync.Mutex
	saved  *term.State // set while the terminal is raw
	closed bool
}

// Open starts a Session. The terminal goes raw on the first Read, so Ctrl-C
// still stops Cordon until there is a guest to get it. After that the way to
// leave a guest that will not exit is Ctrl-] twice, which calls quit.
func Open(in, out *os.File, quit func()) *Session {
	s := &Session{in: in, out: out, filter: Interactive(out), quit: quit, sizes: make(chan Size), done: make(chan struct{})}
	go s.watch(s.Size())
	return s
}

// Size returns the terminal's size, or a usual one if it has none.
func (s *Session) Size() Size {
	columns, rows, err := term.GetSize(int(s.out.Fd()))
	if err != nil || columns <= 0 || rows <= 0 {
		return Size{80, 24}
	}
	return Size{uint16(columns), uint16(rows)}
}

// Resized yields each new size.
func (s *Session) Resized() <-chan Size { return s.sizes }

// watch polls, because Windows has no signal for a resize.
func (s *Session) watch(last Size) {
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	for {
		var changed chan<- Size
		size := s.Size()
		if size != last {
			changed = s.sizes
		}
		select {
		case changed <- size:
			last = size
		case <-ticker.C:
		case <-s.done:
			return
		}
	}
}

func (s *Session) Read(p []byte) (int, error) {
	if err := s.makeRaw(); err != nil {
		return 0, err
	}
	n, err := s.in.Read(p)
	for _, key := range p[:n] {
		if s.escapes++; key != 0x1d {
			s.escapes = 0
		} else if s.escapes == 2 {
			_ = s.restore() // so that Ctrl-C works again, should the guest be slow to stop
			s.quit()
			return 0, io.EOF
		}
	}
	return n, err
}

func (s *Session) makeRaw() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return io.EOF
	}
	if s.saved == nil {
		s.saved, err = term.MakeRaw(int(s.in.Fd()))
	}
	return err
}

func (s *Session) restore() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	saved := s.saved
	if s.saved, s.closed = nil, true; saved == nil {
		return nil
	}
	return term.Restore(int(s.in.Fd()), saved)
}

func (s *Session) Write(p []byte) (int, error) { return s.filter.Write(p) }

// Lines returns a writer for Cordon's own lines, which ends them as a raw terminal needs.
func (s *Session) Lines(w io.Writer) io.Writer { return lines{s, w} }

type lines struct {
	s *Session
	w io.Writer
}

func (l lines) Write(p []byte) (int, error) {
	l.s.mu.Lock()
	raw := l.s.saved != nil
	l.s.mu.Unlock()
	if !raw {
		return l.w.Write(p)
	}
	_, err := l.w.Write(bytes.ReplaceAll(p, []byte("\n"), []byte("\r\n")))
	return len(p), err
}

// Close gives the terminal back as it was.
func (s *Session) Close() error {
	close(s.done)
	_ = s.filter.Close()
	return s.restore()
}
