package egress

import (
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

var (
	// hopByHop headers describe one connection, and the gate makes its own.
	hopByHop = []string{"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "http2-settings", "alt-svc"}

	// steering headers frame a request, or have a server take another host or
	// path for the one that was checked.
	steering = []string{
		"host", "content-length", "expect", "proxy", "forwarded", "x-host", "x-http-host-override",
		"x-original-host", "x-original-url", "x-original-uri", "x-rewrite-url", "x-override-url",
	}
)

// folded spells a header's name as CGI-style servers compare it.
func folded(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '.' {
			return '-'
		}
		return r
	}, strings.ToLower(name))
}

// endToEnd copies h without the headers that are meant for one hop.
func endToEnd(h http.Header) http.Header {
	out := make(http.Header, len(h))
	for name, values := range h {
		if f := folded(name); !slices.Contains(hopByHop, f) && !strings.HasPrefix(f, "proxy-") {
			name = http.CanonicalHeaderKey(name)
			out[name] = append(out[name], values...)
		}
	}
	for _, list := range h["Connection"] {
		for name := range strings.SplitSeq(list, ",") {
			out.Del(strings.TrimSpace(name))
		}
	}
	return out
}

func requestHeader(req *http.Request) http.Header {
	h := endToEnd(req.Header)
	for name := range h {
		if f := folded(name); slices.Contains(steering, f) || strings.HasPrefix(f, "x-forwarded-") {
			delete(h, name)
		}
	}
	if httpguts.HeaderValuesContainsToken(req.Header["Te"], "trailers") {
		h.Set("Te", "trailers") // gRPC requires it
	}
	if methodOf(req) == http.MethodGet && isWebSocket(req.Header) {
		setWebSocket(h)
	}
	if h.Get("User-Agent") == "" {
		h.Set("User-Agent", "cordon")
	}
	return h
}

// isWebSocket reports whether h asks for or grants the one upgrade that passes.
// Others, such as h2c, would carry further requests past the gate unchecked.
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
