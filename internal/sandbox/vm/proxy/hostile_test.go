package proxy_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/cordon/internal/sandbox/vm/link"
	"example.com/cordon/internal/sandbox/vm/wire"
)

func frame(kind byte, slot uint16, n int, body string) []byte {
	return append(binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint16([]byte{kind}, slot), uint32(n)), body...)
}

func open(slot uint16, name string) []byte { return frame('o', slot, 2+len(name), "\x50\x00"+name) }
func data(slot uint16, s string) []byte    { return frame('d', slot, len(s), s) }

var offences = map[string][]byte{
	"garbage":                    []byte("garbage garbage"),
	"an unknown kind":            slices.Concat(open(0, "a.test"), frame('?', 0, 0, "")),
	"too many connections":       open(link.MaxConns, "a.test"),
	"a slot past the last":       frame('e', link.MaxConns+2, 0, ""),
	"messages beyond the credit": bytes.Repeat(data(link.MaxConns, strings.Repeat("x", 64<<10)), 17),
	"a slot in use":              slices.Concat(open(0, "a.test"), open(0, "a.test")),
	"no name":                    open(0, ""),
	"a long name":                open(0, strings.Repeat("a", 254)),
	"a huge frame":               slices.Concat(open(0, "a.test"), frame('d', 0, 1<<30, "")),
	"data for no one":            data(1, "x"),
	"data after the end":         slices.Concat(open(0, "a.test"), frame('e', 0, 0, ""), data(0, "x")),
	"credit never spent":         slices.Concat(open(0, "a.test"), frame('c', 0, 1, "")),
	"data beyond the credit":     slices.Concat(open(0, "a.test"), data(0, "\x00"), bytes.Repeat(data(0, strings.Repeat("x", 64<<10)), 2)),
}

func TestAGuestThatBreaksTheProtocolIsCutOff(t *testing.T) {
	r := newRig(t)
	for name, frames := range offences {
		channel, served := r.serve(t.Context())
		go func() { _, _ = channel.Write(frames) }()
		if err := <-served; !errors.Is(err, wire.ErrProtocol) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func heap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // which empties the pools
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// The guest asks for endless answers, sends its window a byte at a time, and reads nothing.
func TestAGuestThatNeverReadsCannotBloatOrHoldTheHost(t *testing.T) {
	const conns = 8
	started, ended := make(chan struct{}, conns), make(chan struct{}, conns)
	r := newRig(t, "http://api.test="+service(t, func(w http.ResponseWriter, _ *http.Request) {
		started <- struct{}{}
		for block := make([]byte, 32<<10); ; {
			if _, err := w.Write(block); err != nil {
				ended <- struct{}{}
				return
			}
		}
	}))
	before := heap()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	channel, served := r.serve(ctx)
	for slot := range uint16(conns) {
		_, err := channel.Write(slices.Concat(open(slot, "api.test"), data(slot, "GET / HTTP/1.1\r\nHost: api.test\r\n\r\n"), bytes.Repeat(data(slot, "x"), 4000)))
		r.check(err)
		<-started
	}
	time.Sleep(200 * time.Millisecond)
	// HTTP/2 lets a service send 4 MiB ahead on each request.
	if grown := heap() - before; grown > conns*6<<20 {
		t.Errorf("the host holds %d MiB more", grown>>20)
	}
	cancel()
	t.Log(<-served)
	for range conns {
		<-ended
	}
}

// The only service is a name that does not resolve, so nothing is ever dialled.
func FuzzServe(f *testing.F) {
	for _, frames := range offences {
		f.Add(frames[:min(len(frames), 400)])
	}
	for _, first := range []string{"GET /a HTTP/1.1\r\nHost: api.test\r\n\r\n", "GET http://b.test/ HTTP/1.0\r\n\r\n", "\x16\x03\x01\x00\x01x", "SSH-2.0"} {
		f.Add(slices.Concat(open(0, "api.test"), data(0, first), open(1, "b.test"), data(1, first), frame('e', 0, 0, ""), frame('x', 0, 0, "")))
	}
	r := newRig(f, "http://api.test")
	f.Fuzz(func(t *testing.T, frames []byte) {
		channel, served := r.serve(t.Context())
		go func() { _, _ = io.Copy(io.Discard, channel) }()
		_, _ = channel.Write(frames)
		time.Sleep(time.Millisecond) // for the connections to be served
		channel.Close()
		if err := <-served; !errors.Is(err, wire.ErrProtocol) && !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF) && !errors.Is(err, io.ErrClosedPipe) {
			t.Error(err)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		if !slices.Equal(r.lookups, []string{"api.test"}) {
			t.Errorf("the host looked up %q", r.lookups)
		}
	})
}
