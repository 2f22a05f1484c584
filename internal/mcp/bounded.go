package mcp

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"example.com/cordon/internal/text"
)

// This file bounds what a sandbox can put before the agent, and says what was left out.

const (
	maxNotes           = 32
	headSize, tailSize = 8 << 10, 24 << 10
)

// notes are what the agent is told beside one result, each once.
type notes struct {
	mu    sync.Mutex
	lines []string
}

func (n *notes) add(format string, args ...any) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if line := text.Escape(fmt.Sprintf("%.1000s", fmt.Sprintf(format, args...))); !slices.Contains(n.lines, line) {
		n.lines = append(n.lines, line)
	}
	if len(n.lines) > maxNotes { // the last ones stay, since they say what was cut
		n.lines = slices.Replace(n.lines, maxNotes/2, maxNotes/2+2, "some notes are left out here")
	}
}

func (n *notes) all() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.lines)
}

// An excerpt keeps the start and the end of what is written to it.
type excerpt struct {
	mu         sync.Mutex
	head, tail []byte
	total      int64
}

func (e *excerpt) Write(p []byte) (int, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	n := min(len(p), headSize-len(e.head))
	e.head, e.tail, e.total = append(e.head, p[:n]...), append(e.tail, p[n:]...), e.total+int64(len(p))
	e.tail = e.tail[max(len(e.tail)-tailSize, 0):]
	return len(p), nil
}

func (e *excerpt) text(stream string, n *notes) string {
	e.mu.Lock()
	defer e.mu.Unlock()
	head, gap, tail := e.head, "", e.tail
	if e.total > headSize+tailSize {
		head = wholeRunes(head)
		for i := 1; i < utf8.UTFMax && !utf8.RuneStart(tail[0]); i++ {
			tail = tail[1:]
		}
		cut := text.Count(e.total-int64(len(head)+len(tail)), "byte")
		gap = "\n[" + cut + " cut]\n"
		n.add("%s was cut by %s in the middle: to see it all, send it to a file and read that", stream, cut)
	}
	s := string(head) + gap + string(tail)
	if !utf8.ValidString(s) {
		n.add("%s is not UTF-8, and has U+FFFD in place of what is not: for its exact bytes, send it to a file and read that", stream)
	}
	return strings.ToValidUTF8(s, "\ufffd")
}

// wholeRunes drops a character that the end of data cuts in two.
func wholeRunes(data []byte) []byte {
	for i := len(data) - 1; i >= max(len(data)-utf8.UTFMax, 0); i-- {
		if utf8.RuneStart(data[i]) && !utf8.FullRune(data[i:]) {
			return data[:i]
		}
	}
	return data
}

var errEnough = errors.New("the rest is not wanted")

// A window keeps one part of what is written to it, and fails with errEnough if more follows.
type window struct {
	skip int64
	room int
	data []byte
}

func (w *window) Write(p []byte) (int, error) {
	skipped := min(w.skip, int64(len(p)))
	rest := p[skipped:]
	kept := min(w.room, len(rest))
	w.skip, w.room, w.data = w.skip-skipped, w.room-kept, append(w.data, rest[:kept]...)
	if kept < len(rest) {
		return 0, errEnough
	}
	return len(p), nil
}
