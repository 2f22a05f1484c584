package app

import (
	"bytes"
	"fmt"
	"io"
	"sync"

	"example.com/cordon/internal/text"
)

// A logger writes whole, inert lines for the caller.
type logger struct {
	mu sync.Mutex
	w  io.Writer
}

func (l *logger) line(label, s string) {
	if l.w == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	fmt.Fprintln(l.w, label, text.EscapeLines(s))
}

// notice writes a line in Cordon's own voice.
func (l *logger) notice(format string, args ...any) {
	l.line("cordon:", text.Escape(fmt.Sprintf(format, args...)))
}

// What one step may show in one call. A longer line is split.
const (
	maxLogBytes = 64 << 10
	maxLogLines = 1_000
	maxLogLine  = 1 << 10
)

// A taskLog shows what a step's task writes, each line under the step's name.
type taskLog struct {
	to   *logger
	step string

	mu           sync.Mutex
	partial      []byte
	bytes, lines int
	closed       bool
}

func (t *taskLog) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for rest := p; len(rest) > 0 && !t.closed; {
		if t.bytes >= maxLogBytes || t.lines >= maxLogLines {
			t.closed = true
			t.to.notice("step %q wrote more than %s or %d lines to its log; the rest is dropped", t.step, text.Size(maxLogBytes), maxLogLines)
			break
		}
		chunk, _, ended := bytes.Cut(rest[:min(len(rest), maxLogLine-len(t.partial))], []byte("\n"))
		t.partial, rest = append(t.partial, chunk...), rest[len(chunk):]
		if ended {
			rest = rest[1:]
		}
		if ended || len(t.partial) == maxLogLine {
			t.flush()
		}
	}
	return len(p), nil
}

func (t *taskLog) flush() {
	t.to.line("["+t.step+"]", string(bytes.TrimSuffix(t.partial, []byte("\r"))))
	t.bytes, t.lines, t.partial = t.bytes+len(t.partial), t.lines+1, t.partial[:0]
}

// close shows an unfinished last line.
func (t *taskLog) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.partial) > 0 {
		t.flush()
	}
	t.closed = true
}

// A capped keeps the first few megabytes that are written to it, from any goroutine.
type capped struct {
	mu   sync.Mutex
	data []byte
}

func (c *capped) Write(p []byte) (int, error) {
	const most = 4 << 20
	c.mu.Lock()
	defer c.mu.Unlock()
	if room := most - len(c.data); len(p) <= room {
		c.data = append(c.data, p...)
	} else if room >= 0 {
		c.data = append(append(c.data, p[:room]...), "\n[the rest is dropped]\n"...)
	}
	return len(p), nil
}

func (c *capped) bytes() []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.data
}
