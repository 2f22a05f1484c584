package event

import (
	"bytes"
	"sync"

	"example.com/cordon/internal/text"
)

// What one step may show in one call. A longer line is split.
const (
	maxLogBytes = 64 << 10
	maxLogLines = 1_000
	maxLogLine  = 1 << 10
)

// A TaskLog makes an event of each line that a step's task writes.
type TaskLog struct {
	To   Sink
	Step string

	mu           sync.Mutex
	partial      []byte
	bytes, lines int
	closed       bool
}

func (t *TaskLog) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for rest := p; len(rest) > 0 && !t.closed; {
		if t.bytes >= maxLogBytes || t.lines >= maxLogLines {
			t.closed = true
			t.To.Notice("step %q wrote more than %s or %d lines to its log; the rest is dropped", t.Step, text.Size(maxLogBytes), maxLogLines)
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

func (t *TaskLog) flush() {
	t.To.Send(Event{Kind: Output, Step: t.Step, Text: string(bytes.TrimSuffix(t.partial, []byte("\r")))})
	t.bytes, t.lines, t.partial = t.bytes+len(t.partial), t.lines+1, t.partial[:0]
}

// Close shows an unfinished last line.
func (t *TaskLog) Close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.partial) > 0 {
		t.flush()
	}
	t.closed = true
}
