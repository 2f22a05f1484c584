package wasi

import (
	"bytes"
	"cmp"
	"testing"

	"example.com/cordon/internal/sandbox/wasm/wire"
)

// A service is a scripted end of the wire.
type service struct {
	refuse  int    // the result of OpOpen, if not 0
	head    string // the response, once there is one
	failure int    // or the result of OpResponse
	body    []byte
	end     int  // the result of OpRead after the body
	stalled bool // it takes no more of the request's body until the next OpWait
	deaf    bool // or ever

	request  string
	received []byte
	complete bool
	open     int
}

func (s *service) Do(op wire.Op, _ uint32, buf []byte) (int, error) {
	switch op {
	case wire.OpOpen:
		if s.refuse != 0 {
			return s.refuse, nil
		}
		s.request = string(buf)
		s.open++
		return s.open, nil
	case wire.OpWrite:
		if s.stalled || s.deaf {
			return wire.Again, nil
		}
		s.received, s.complete, s.stalled = append(s.received, buf...), len(buf) == 0, true
		return len(buf), nil
	case wire.OpResponse:
		return cmp.Or(copy(buf, s.head), s.failure, wire.Again), nil
	case wire.OpRead:
		n := copy(buf, s.body)
		s.body = s.body[n:]
		return cmp.Or(n, s.end), nil
	case wire.OpError:
		return copy(buf, "broken \xff"), nil
	case wire.OpClose:
		s.open--
	case wire.OpWait:
		s.stalled = false
	}
	return 0, nil
}

const streamedHead = `{"status":201,"header":{"X-B":["2","3"],"X-A":["1"]},"length":-1}`

func pair(name, value string) Value { return tuple(str(name), octets([]byte(value))) }

func (g *guest) request(headers ...Value) Value {
	r := g.call("[constructor]outgoing-request", g.ok("fields.from-list", list(headers...)))
	g.ok("outgoing-request.set-authority", r, some(str("example.com")))
	return r
}

func (g *guest) post(headers ...Value) (request, body, stream Value) {
	request = g.request(headers...)
	g.ok("outgoing-request.set-method", request, variant("post"))
	body = g.ok("outgoing-request.body", request)
	return request, body, g.ok("outgoing-body.write", body)
}

func (g *guest) send(request Value) Value { return g.ok("handle", request, none()) }

// outcome waits for a future's result<incoming-response, error-code>.
func (g *guest) outcome(future Value) Value {
	g.call("pollable.block", g.call("future-incoming-response.subscribe", future))
	return g.call("future-incoming-response.get", future).Items[0].Items[0]
}

func (g *guest) answer(future Value) Value { return g.outcome(future).Items[0] }

func (g *guest) fails(future Value, code string) {
	g.Helper()
	if got := g.outcome(future); got.Num != 0 || got.Items[0].Text != code || g.service.open != 0 {
		g.Fatalf("got %+v with %d requests open, want %s", got, g.service.open, code)
	}
}

func TestBodiesStream(t *testing.T) {
	g := newGuest(t)
	content := bytes.Repeat([]byte("0123456789"), 30_000)
	request, body, out := g.post(pair("X-Key", "a"), pair("x-key", "b"))
	g.ok("outgoing-request.set-path-with-query", request, some(str("/p?q=1")))
	future := g.send(request)
	if want := `{"method":"POST","url":"https://example.com/p?q=1","header":{"x-key":["a","b"]},"length":-1}`; g.service.request != want {
		t.Errorf("sent %s", g.service.request)
	}
	g.ok("output-stream.blocking-write-and-flush", out, octets(content))
	g.ok("outgoing-body.finish", body, none())
	g.want(none(), "future-incoming-response.get", future)
	g.service.stalled = false
	g.service.head, g.service.body, g.service.end = streamedHead, content, wire.Again

	response := g.answer(future)
	if !bytes.Equal(g.service.received, content) || !g.service.complete {
		t.Errorf("the service got %d bytes; complete: %v", len(g.service.received), g.service.complete)
	}
	g.want(some(failed()), "future-incoming-response.get", future)
	g.drop(future)
	g.want(Value{Kind: U16, Num: 201}, "incoming-response.status", response)
	g.want(list(pair("x-a", "1"), pair("x-b", "2"), pair("x-b", "3")), "fields.entries", g.call("incoming-response.headers", response))
	download := g.ok("incoming-response.consume", response)
	g.drop(response)
	in := g.ok("incoming-body.stream", download)
	var got []byte
	for len(got) < len(content) {
		got = append(got, g.ok("input-stream.blocking-read", in, u64(7001)).Data...)
	}
	if !bytes.Equal(got, content) || len(g.ok("input-stream.read", in, u64(1)).Data) != 0 {
		t.Error("the body differs")
	}
	g.service.end = 0
	g.want(failed(variant("closed")), "input-stream.read", in, u64(1))
	if g.service.open != 0 {
		t.Error("a request that is read to its end still counts as open")
	}
	g.want(some(ok(ok(none()))), "future-trailers.get", g.call("incoming-body.finish", download))
	g.dropAll()
}

func TestFinishedBodyHasALength(t *testing.T) {
	g := newGuest(t)
	request, body, out := g.post()
	g.ok("output-stream.blocking-write-and-flush", out, octets([]byte("abc")))
	g.ok("outgoing-body.finish", body, none())
	g.send(request)
	if want := `{"method":"POST","url":"https://example.com/","header":{},"length":3}`; g.service.request != want || string(g.service.received) != "abc" {
		t.Errorf("sent %s and %q", g.service.request, g.service.received)
	}
	g.dropAll()
}

func TestRefusalDoesNotBlockAWriter(t *testing.T) {
	for name, c := range map[string]struct {
		service service
		code    string
	}{
		"no services": {service{refuse: wire.Denied}, "HTTP-request-denied"},
		"denied":      {service{failure: wire.Denied, deaf: true}, "HTTP-request-denied"},
		"failed":      {service{failure: wire.Failed, deaf: true}, "internal-error"},
		"answered":    {service{head: streamedHead, body: []byte("too large"), deaf: true}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGuest(t)
			g.service = c.service
			request, body, out := g.post()
			future := g.send(request)
			g.ok("output-stream.blocking-write-zeroes-and-flush", out, u64(4*maxChunk))
			g.ok("outgoing-body.finish", body, none())
			if c.code != "" {
				g.fails(future, c.code)
			} else {
				in := g.ok("incoming-body.stream", g.ok("incoming-response.consume", g.answer(future)))
				g.want(ok(u64(9)), "output-stream.blocking-splice", g.call("get-stdout"), in, u64(100))
			}
			g.dropAll()
		})
	}
}

func TestIncompleteBodyEndsTheRequest(t *testing.T) {
	g := newGuest(t)
	request, body, _ := g.post()
	future := g.send(request)
	g.drop(body)
	g.fails(future, "internal-error")

	request, body, out := g.post(pair("content-length", "2"))
	future = g.send(request)
	g.ok("output-stream.write", out, octets([]byte("a")))
	g.want(failed(variant("HTTP-request-body-size", some(u64(1)))), "outgoing-body.finish", body, none())
	g.fails(future, "HTTP-request-body-size")

	request, _, out = g.post()
	if got := g.call("output-stream.blocking-write-zeroes-and-flush", out, u64(maxUnsent+1)); got.Num != 0 {
		t.Error("an unsent body passed its cap")
	}
	g.want(failed(errUnfinished.code), "handle", request, none())
	if g.service.complete {
		t.Error("the service was told that a body was whole")
	}
	g.dropAll()
}

func TestBrokenResponseIsNoEnd(t *testing.T) {
	g := newGuest(t)
	g.service = service{head: streamedHead, end: wire.Failed}
	download := g.ok("incoming-response.consume", g.answer(g.send(g.request())))
	in, code := g.ok("incoming-body.stream", download), variant("internal-error", some(str("broken \uFFFD")))
	g.want(some(code), "http-error-code", g.call("input-stream.blocking-read", in, u64(1)).Items[0].Items[0])
	g.want(failed(variant("closed")), "input-stream.read", in, u64(1))
	g.want(some(ok(failed(code))), "future-trailers.get", g.call("incoming-body.finish", download))
}

func TestRequestTimeouts(t *testing.T) {
	g := newGuest(t)
	send := func(name string) Value {
		options := g.call("[constructor]request-options")
		g.ok("request-options.set-"+name, options, some(u64(1e6)))
		g.want(some(u64(1e6)), "request-options."+name, options)
		return g.ok("handle", g.request(), some(options))
	}
	g.fails(send("first-byte-timeout"), "HTTP-response-timeout")
	g.service = service{head: streamedHead, end: wire.Again}
	in := g.ok("incoming-body.stream", g.ok("incoming-response.consume", g.answer(send("between-bytes-timeout"))))
	g.want(some(variant("connection-read-timeout")), "http-error-code", g.call("input-stream.blocking-read", in, u64(1)).Items[0].Items[0])
}

func TestFieldsAndTargets(t *testing.T) {
	g := newGuest(t)
	headers := g.ok("fields.from-list", list(pair("A", "1"), pair("b", "2"), pair("a", "3")))
	g.ok("fields.set", headers, str("a"), list(octets([]byte("4"))))
	g.ok("fields.delete", headers, str("B"))
	g.want(list(pair("a", "4")), "fields.entries", headers)
	g.want(failed(variant("invalid-syntax")), "fields.from-list", list(pair("a", "1\r\nb: 2")))
	g.want(failed(variant("invalid-syntax")), "fields.from-list", list(pair("a b", "1")))
	g.want(failed(variant("forbidden")), "fields.from-list", list(pair("Host", "other.example")))

	request := g.request()
	g.want(failed(variant("immutable")), "fields.delete", g.call("outgoing-request.headers", request), str("a"))
	g.want(failed(), "outgoing-request.set-authority", request, some(str("example.com/v1")))
	g.want(failed(), "outgoing-request.set-path-with-query", request, some(str("/a b")))
	g.want(failed(), "outgoing-request.set-method", request, variant("other", str("GET /")))
	g.want(failed(), "outgoing-request.set-scheme", request, some(variant("other", str("https://a"))))
	g.ok("outgoing-request.set-authority", request, none())
	g.want(failed(variant("HTTP-request-URI-invalid")), "handle", request, none())
	g.want(failed(internalError("the header name is not UTF-8; percent-encode it").code), "handle", g.request(pair("name", "caf\xe9")), none())
	g.dropAll()
}

func TestIgnoredResponseGivesUpItsPlace(t *testing.T) {
	g := newGuest(t)
	g.service = service{head: streamedHead, body: []byte("first")}
	first := g.answer(g.send(g.request()))
	if g.send(g.request()); g.service.open != 1 {
		t.Errorf("%d requests are open", g.service.open)
	}
	in := g.ok("incoming-body.stream", g.ok("incoming-response.consume", first))
	g.want(ok(octets([]byte("first"))), "input-stream.read", in, u64(100))
}
