package egress

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

var (
	// hopByHop headers describe one connection, and the session makes its own.
	hopByHop = []string{"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "http2-settings", "alt-svc"}

	// framing headers are written by the transport, from what was checked.
	framing = []string{"host", "content-length", "expect"}

	// steering headers have a server take another host or path for the one that was checked.
	steering = []string{
		"proxy", "forwarded", "x-host", "x-http-host-override",
		"x-original-host", "x-original-url", "x-original-uri", "x-rewrite-url", "x-override-url",
	}

	// overrides have a server take another method.
	overrides = []string{"x-http-method-override", "x-http-method", "x-method-override"}

	// readByTransport are the headers that net/http finds only in canonical form.
	readByTransport = []string{"Connection", "Expect", "Upgrade", "User-Agent"}
)

func validFields(h http.Header) bool {
	for name, values := range h {
		if !httpguts.ValidHeaderFieldName(name) ||
			slices.ContainsFunc(values, func(v string) bool { return !httpguts.ValidHeaderFieldValue(v) }) {
			return false
		}
	}
	return true
}

// folded spells a header's name as CGI-style servers compare it.
func folded(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '.' {
			return '-'
		}
		return r
	}, strings.ToLower(name))
}

// canonical copies h, with its names as the methods of http.Header expect them.
func canonical(h http.Header) http.Header {
	out := make(http.Header, len(h))
	for name, values := range h {
		name = http.CanonicalHeaderKey(name)
		out[name] = append(out[name], values...)
	}
	return out
}

// respelled gives the names in h the case that they have in written, since some
// servers know SOAPAction and not Soapaction.
func respelled(h, written http.Header) http.Header {
	for name := range written {
		key := http.CanonicalHeaderKey(name)
		if values, ok := h[key]; ok && !slices.Contains(readByTransport, key) {
			delete(h, key)
			h[name] = values
		}
	}
	return h
}

// endToEnd copies h without the headers that are meant for one hop.
func endToEnd(h http.Header) http.Header {
	out := canonical(h)
	for _, list := range out["Connection"] {
		for name := range strings.SplitSeq(list, ",") {
			out.Del(strings.TrimSpace(name))
		}
	}
	maps.DeleteFunc(out, func(name string, _ []string) bool {
		return slices.Contains(hopByHop, folded(name)) || strings.HasPrefix(folded(name), "proxy-")
	})
	return out
}

// passable copies the headers or trailers of a request that may go to the service.
func (x *exchange) passable(fields http.Header) http.Header {
	h := endToEnd(fields)
	for name := range h {
		switch f := folded(name); {
		case slices.Contains(framing, f):
			delete(h, name)
		case slices.Contains(steering, f) || strings.HasPrefix(f, "x-forwarded-"):
			delete(h, name)
			x.noteRemoved(name)
		}
	}
	return h
}

func (x *exchange) noteRemoved(name string) {
	x.note(fmt.Sprintf("the header %.64s was removed, since it could lead past what was checked; only a tcp:// service can carry it", name))
}

func (x *exchange) requestHeader(req *http.Request) http.Header {
	in := canonical(req.Header)
	h := x.passable(in)
	if httpguts.HeaderValuesContainsToken(in["Te"], "trailers") {
		h.Set("Te", "trailers") // gRPC requires it
	}
	if hasBody(req) && strings.EqualFold(in.Get("Expect"), "100-continue") {
		h.Set("Expect", "100-continue")
	}
	switch upgrade := in.Get("Upgrade"); {
	case methodOf(req) == http.MethodGet && isWebSocket(in):
		setWebSocket(h)
	case upgrade != "" && upgrade != "h2c": // a client that offers h2c carries on without it
		x.noteRemoved("Upgrade")
	}
	if agents, given := h["User-Agent"]; given {
		h.Set("User-Agent", strings.Join(agents, ", ")) // the transport sends only one, and none if it is empty
	} else {
		h.Set("User-Agent", "cordon")
	}
	return h
}

// isWebSocket reports whether h asks for or grants the one upgrade that passes.
// Others, such as h2c, would carry further requests past the session unchecked.
func isWebSocket(h http.Header) bool {
	return httpguts.HeaderValuesContainsToken(h["Connection"], "upgrade") && strings.EqualFold(h.Get("Upgrade"), "websocket")
}

func setWebSocket(h http.Header) {
	h.Set("Connection", "Upgrade")
	h.Set("Upgrade", "websocket")
}

func headerSize(h http.Header) (n int64) {
	for name, values := range h {
		for _, v := range values {
			n += int64(len(name) + len(v) + len(": \r\n"))
		}
	}
	return n
}

// namesSize counts the Trailer header that announces h.
func namesSize(h http.Header) (n int64) {
	for name := range h {
		n += int64(len(name) + len(","))
	}
	return n
}
