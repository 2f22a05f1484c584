package proxy

import (
	"bufio"
	"bytes"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
)

// maxHead and maxLines bound a request's head. Parsed, a short line takes many
// times its length, so bytes alone are a poor bound.
const (
	maxHead  = 256 << 10
	maxLines = 1000
)

var errHead = errors.New("the request's head is malformed or too large")

// A headReader stands between an HTTP/1 client and net/http's server, which
// would refuse or lose parts of a head that other servers take: a stray % in the
// path, a missing Host, and the case of names. It never reads past the end of a
// request, so it knows where each head begins.
//
// It decides nothing: the session checks each request that the server parses.
type headReader struct {
	in        *bufio.Reader
	atHead    bool
	head      []byte            // what the server has yet to read of it
	err       error             // from reading a head; no more are read after it
	spellings map[string]string // of its names, by their canonical form
	left      atomic.Int64      // bytes of the body, or -1 if it is chunked
	unserved  atomic.Bool       // whether the latest head has not reached a handler
}

func newHeadReader(in *bufio.Reader) *headReader { return &headReader{in: in, atHead: true} }

// expectHead must be called between requests, when nothing is reading.
func (h *headReader) expectHead() {
	h.atHead = true
	h.expectBody(0)
}

func (h *headReader) expectBody(length int64) { h.left.Store(length) }

// accept must be called with each request, before its body is read.
func (h *headReader) accept(r *http.Request) {
	h.unserved.Store(false)
	h.expectBody(r.ContentLength)
	if r.ContentLength < 0 && r.Trailer == nil {
		r.Trailer = http.Header{} // for those that come unannounced
	}
}

// restore makes r what the client wrote.
func (h *headReader) restore(r *http.Request) {
	r.URL.RawPath = r.URL.Path // see requestLine
	if h.spellings["Cache-Control"] == "" {
		r.Header.Del("Cache-Control") // the server adds it to a Pragma
	}
	for name, spelling := range h.spellings {
		// ReverseProxy looks for these three in canonical form.
		if values, ok := r.Header[name]; ok && name != "Connection" && name != "Upgrade" && name != "User-Agent" {
			delete(r.Header, name)
			r.Header[spelling] = values
		}
	}
}

func (h *headReader) Read(p []byte) (int, error) {
	if h.atHead {
		h.atHead = false
		h.head, h.err = h.readHead()
		if errors.Is(h.err, errHead) {
			h.head = []byte("refused\r\n") // which the server answers with 400
		}
		h.unserved.Store(h.head != nil)
	}
	switch left := h.left.Load(); {
	case len(h.head) > 0:
		n := copy(p, h.head)
		h.head = h.head[n:]
		return n, nil
	case h.err != nil:
		return 0, h.err
	case left > 0:
		n, err := h.in.Read(p[:min(int64(len(p)), left)])
		h.left.Add(-int64(n))
		return n, err
	}
	return h.readOpenEnded(p)
}

// readOpenEnded reads a chunked body. That ends with a line, so a line at a time
// cannot overshoot. After a request, the server reads one byte more, to learn if
// the client has gone. Old clients send a line break there, which is skipped.
func (h *headReader) readOpenEnded(p []byte) (int, error) {
	for {
		next, err := h.in.Peek(1)
		if err != nil {
			return 0, err
		}
		if h.left.Load() != 0 || next[0] != '\r' && next[0] != '\n' {
			break
		}
		_, _ = h.in.Discard(1)
	}
	ready, _ := h.in.Peek(min(len(p), h.in.Buffered()))
	if i := bytes.IndexByte(ready, '\n'); i >= 0 {
		p = p[:i+1]
	}
	return h.in.Read(p)
}

// readHead returns the next head as the server is to see it. The server may
// already have the method's first byte.
func (h *headReader) readHead() ([]byte, error) {
	h.spellings = map[string]string{}
	var head []byte
	for room, lines := maxHead, 0; lines <= maxLines; lines++ {
		line, err := h.readLine(room)
		if err != nil {
			return nil, err
		}
		room -= len(line)
		switch blank := line == "\r\n" || line == "\n"; {
		case blank && head == nil: // left over from the last request
		case head == nil:
			if !strings.Contains(line, " HTTP/") {
				return nil, errHead
			}
			head = []byte(requestLine(line))
		case blank:
			if h.spellings["Host"] == "" {
				head = append(head, "Host:\r\n"...)
			}
			return append(head, line...), nil
		default:
			name, _, _ := strings.Cut(line, ":")
			h.spellings[http.CanonicalHeaderKey(name)] = name
			head = append(head, line...)
		}
	}
	return nil, errHead
}

func (h *headReader) readLine(room int) (string, error) {
	var line []byte
	for {
		part, err := h.in.ReadSlice('\n')
		line = append(line, part...)
		if len(line) > room {
			return "", errHead
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return string(line), err
		}
	}
}

// requestLine escapes each % in the path, so that what the server decodes is
// the path as it was written.
func requestLine(line string) string {
	start := strings.IndexByte(line, ' ')
	end := start + strings.IndexAny(line[start:], "?\n")
	return line[:start] + strings.ReplaceAll(line[start:end], "%", "%25") + line[end:]
}
