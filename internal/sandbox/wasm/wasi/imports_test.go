package wasi

import (
	"errors"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestVersions(t *testing.T) {
	for name, want := range map[string]bool{
		"wasi:io/poll@0.2.0": true, "wasi:io/poll@0.2.99": true,
		"wasi:io/poll": false, "wasi:io/poll@0.3.0": false, "wasi:io/poll@0.20.1": false,
		"wasi:io/poll@0.2.0-rc-2023-11-10": false, "wasi:keyvalue/store@0.2.0": false,
	} {
		if _, got := Interface(name); got != want {
			t.Errorf("Interface(%q) = %v", name, got)
		}
	}
}

// A component may import a function at any type and call in any order. Each
// call must return or trap, and dropping every handle must free all that was held.
func FuzzCalls(f *testing.F) {
	// Each function's seed passes it a handle of its own resource, if the pool has one.
	selves := []string{
		"outgoing-request", "outgoing-body", "output-stream", "incoming-body", "input-stream", "future-incoming-response",
		"incoming-response", "fields", "request-options", "pollable", "outgoing-response",
	}
	var all []Func
	for _, iface := range slices.Sorted(maps.Keys(interfaces)) {
		for _, name := range slices.Sorted(maps.Keys(interfaces[iface])) {
			self := slices.IndexFunc(selves, func(s string) bool { return strings.Contains(name, "]"+s+".") })
			f.Add([]byte{byte(len(all)), byte(self), 12, byte(len(all)), byte(self), 13})
			all = append(all, Func{interfaces[iface][name]})
		}
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		g := newGuest(t)
		g.service.head = `{"status":200,"header":{"A":["b"]},"length":-1}`
		request := g.request()
		body := g.ok("outgoing-request.body", request)
		stream := g.ok("outgoing-body.write", body)
		download := g.ok("incoming-response.consume", g.answer(g.send(g.request())))
		pool := []Value{
			request, body, stream, download, g.ok("incoming-body.stream", download), g.send(g.request()),
			g.answer(g.send(g.request())), g.call("[constructor]fields"), g.call("[constructor]request-options"),
			g.call("output-stream.subscribe", stream), g.call("[constructor]outgoing-response", g.call("[constructor]fields")),
			{}, none(), u64(3), str("a"), octets([]byte("b")), list(), list(tuple()), variant("other"), some(u64(1)), u64(1 << 63),
		}
		g.h.cfg.Log, g.h.cfg.Deadline = io.Discard, time.Now().Add(5*time.Millisecond)
		for ; len(script) >= 3; script = script[3:] {
			v, err := g.h.Call(all[int(script[0])%len(all)], []Value{pool[int(script[1])%len(pool)], pool[int(script[2])%len(pool)]})
			if err != nil {
				if !errors.Is(err, ErrMisuse) && !errors.Is(err, ErrCapped) && !errors.Is(err, ErrTimedOut) && !errors.As(err, new(Exit)) {
					t.Fatal(err)
				}
				return
			}
			for len(v.Items) > 0 {
				v = v.Items[0]
			}
			pool = append(pool, v)
		}
		g.dropAll()
	})
}
