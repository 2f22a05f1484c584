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

// maxUnread bounds the keys that wait for a guest. Further ones are dropped.
const maxUnread = 16 << 20

// A Session lends the caller's terminal to a guest. Read yields the keys, and
// Write draws through an Interactive filter.
type Session struct {
	watching sync.WaitGroup

	in, out *os.File
	filter  *Filter
	quit    func()
	sizes   chan Size
	done    chan struct{}

	mu      sync.Mutex
	saved   *term.State // set while the terminal is raw
	closed  bool
	unread  bytes.Buffer
	readErr error     // what comes after unread
	typed   sync.Cond // one of those two has changed
}

// Open starts a Session. The terminal goes raw on the first Read, so Ctrl-C
// still stops Cordon until there is a guest to get it. After that the way to
// leave a guest that will not exit is Ctrl-] twice, which calls quit.
func Open(in, out *os.File, quit func()) *Session {
	s := &Session{in: in, out: out, filter: Interactive(out), quit: quit, sizes: make(chan Size), done: make(chan struct{})}
	s.typed.L = &s.mu
	first := s.Size()
	s.watching.Go(func() { s.watch(first) })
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

func (s *Session) Read(p []byte) (n int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return 0, io.EOF
	}
	if s.saved == nil {
		if s.saved, err = term.MakeRaw(int(s.in.Fd())); err != nil {
			return 0, err
		}
		go s.listen()
	}
	for s.unread.Len() == 0 {
		if s.readErr != nil {
			return 0, s.readErr
		}
		s.typed.Wait()
	}
	return s.unread.Read(p)
}

// listen never waits for the guest, or one that took no input could keep
// Ctrl-] from being seen while the terminal is raw.
func (s *Session) listen() {
	escapes := 0 // how many Ctrl-] came last
	for keys := make([]byte, 4096); ; {
		n, err := s.in.Read(keys)
		for _, key := range keys[:n] {
			if escapes++; key != 0x1d {
				escapes = 0
			} else if escapes == 2 {
				_ = s.restore() // so that Ctrl-C works again, should the guest be slow to stop
				s.quit()
				n, err = 0, io.EOF
				break
			}
		}
		if !s.deliver(keys[:n], err) {
			return
		}
	}
}

// deliver hands keys to Read, and reports whether more may follow.
func (s *Session) deliver(keys []byte, err error) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unread.Write(keys[:min(len(keys), maxUnread-s.unread.Len())])
	if s.readErr = err; s.closed {
		s.readErr = io.EOF
	}
	s.typed.Broadcast()
	return s.readErr == nil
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
	s.watching.Wait()
	_ = s.filter.Close()
	return s.restore()
}
