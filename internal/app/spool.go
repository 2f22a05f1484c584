package app

import (
	"bytes"
	"sync"
)

// A spool passes lines on in order, and never waits for their reader. A task
// could otherwise fill a slow terminal, and so delay the end of its slot. What
// waits is bounded by the caps on each step's log.
type spool struct {
	to *logger

	mu   sync.Mutex
	last chan struct{} // closed once the latest line is written
}

// spooled returns a logger that never blocks, and the way to wait for its lines.
func (l *logger) spooled() (*logger, func()) {
	if l.w == nil {
		return l, func() {}
	}
	s := &spool{to: l, last: make(chan struct{})}
	close(s.last)
	return &logger{w: s}, s.flush
}

func (s *spool) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	line, before, written := bytes.Clone(line), s.last, make(chan struct{})
	s.last = written
	go func() {
		defer close(written)
		<-before
		s.to.mu.Lock()
		defer s.to.mu.Unlock()
		_, _ = s.to.w.Write(line) // a lost log does not fail the call
	}()
	return len(line), nil
}

func (s *spool) flush() {
	s.mu.Lock()
	last := s.last
	s.mu.Unlock()
	<-last
}

// flush waits for the lines of a spooled logger.
func (l *logger) flush() {
	if s, ok := l.w.(*spool); ok {
		s.flush()
	}
}
