package egress_test

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"example.com/cordon/internal/egress"
)

func TestATargetIsSentAsWritten(t *testing.T) {
	eachProtocol(t, hello, func(t *testing.T, w *world, url string) {
		w.cfg.Routes = []string{"https://routed.test/ü=" + url + "/to"}
		g := w.open(url, "https://routed.test/ü")
		for _, target := range []string{"/team%2Fapp/sso|42", "/@team%2fwidget", "/é%2f%c3%a9?é=|", `/{a}^"\`, "/%41", "/a//b/", "//a%2fb", "/a?", "/?a;b=%zz"} {
			equal(t, target, w.passes(g, w.get(url+target)).RequestURI, target)
			equal(t, "routed", w.passes(g, w.get("https://routed.test/%c3%bc"+target)).RequestURI, "/to"+target)
		}
		equal(t, "a space", w.passes(g, w.get(url+"/a%2F b")).RequestURI, "/a%2F%20b")
		req := w.get(url)
		req.URL.RawPath = "//a%2Fb|é%"
		equal(t, "after two slashes", w.passes(g, req).RequestURI, "//a%2Fb%7C%C3%A9%25")
	})
}

// sent returns the head of req as an HTTP/1.1 service reads it.
func sent(t *testing.T, req func(*world) *http.Request) (head string, notes []string) {
	w := newWorld(t)
	w.listen(public+":80", func(c net.Conn) {
		var raw strings.Builder
		if r, err := http.ReadRequest(bufio.NewReader(io.TeeReader(c, &raw))); err == nil {
			if r.Header.Get("Expect") != "" {
				fmt.Fprint(c, "HTTP/1.1 100 Continue\r\n\r\n")
			}
			_, _ = io.Copy(io.Discard, r.Body)
			fmt.Fprint(c, "HTTP/1.0 200 OK\r\n\r\n", raw.String())
		}
	})
	g := w.open("http://a.test")
	r := req(w)
	if r.Header["user-agent"] == nil { //nolint:staticcheck // the client's own spelling is what is tested
		r.Header.Set("User-Agent", "")
	}
	head, err := fetch(g, r)
	must(t, err)
	return strings.NewReplacer(" HTTP/1.1\r\nHost: a.test", "", "\r\n", "|").Replace(head), g.Failures()
}

func TestWhatAServiceReads(t *testing.T) {
	const url = "http://a.test"
	x := func() io.Reader { return strings.NewReader("x") }
	for want, req := range map[string]func(*world) *http.Request{
		"GET /|Connection: close|Content-Length: 1||x":                      func(w *world) *http.Request { return w.request("GET", url, x()) },
		"PUT /|Content-Length: 1||x":                                        func(w *world) *http.Request { return w.request("PUT", url, x(), "Expect", "other") },
		"PUT /|Connection: close|Content-Length: 1|Expect: 100-continue||x": func(w *world) *http.Request { return w.request("PUT", url, x(), "expect", "100-Continue") },
		"GET /||":                     func(w *world) *http.Request { return w.get(url, "Expect", "100-continue", "Upgrade", "h2c") },
		"MKCOL /|Content-Length: 0||": func(w *world) *http.Request { return w.request("MKCOL", url, nil, "content-length", "0") },
		"OPTIONS /||":                 func(w *world) *http.Request { return w.request("OPTIONS", url, nil) },
		"GET /|User-Agent: a|SOAPAction: b|x_low: ||":    func(w *world) *http.Request { return w.get(url, "user-agent", "a", "SOAPAction", "b", "x_low", "") },
		"GET /|Connection: Upgrade|Upgrade: websocket||": func(w *world) *http.Request { return w.get(url, "connection", "upgrade", "upgrade", "websocket") },
		"GET /|User-Agent: a, b||": func(w *world) *http.Request {
			req := w.get(url)
			req.Header["user-agent"] = []string{"a", "b"}
			return req
		},
		"OPTIONS *||": func(w *world) *http.Request {
			req := w.request("OPTIONS", url, nil)
			req.URL.Path = "*"
			return req
		},
		"PUT /|Transfer-Encoding: chunked|Trailer: Sum||1|x|0|Sum: 1||": func(w *world) *http.Request {
			req := w.request("PUT", url, x())
			req.Trailer = http.Header{"Sum": {"1"}, "Host": {"evil.test"}}
			return req
		},
	} {
		got, notes := sent(t, req)
		equal(t, "request", got, want)
		equal(t, want+" notes", len(notes), 0)
	}
}

func TestARemovedHeaderIsNoted(t *testing.T) {
	for _, name := range []string{"X-Forwarded-For", "X-Original-Url", "Upgrade"} {
		got, notes := sent(t, func(w *world) *http.Request { return w.get("http://a.test", name, "x") })
		equal(t, name, got, "GET /||")
		contains(t, notes, "http://a.test: the header "+name+" was removed")
	}
}

// lateTrailers is a body that sets trailers at its end, as a server's does.
type lateTrailers struct{ to, from http.Header }

func (l lateTrailers) Read([]byte) (int, error) {
	maps.Copy(l.to, l.from)
	return 0, io.EOF
}

func TestTrailersAreCheckedAndCounted(t *testing.T) {
	eachProtocol(t, func(rw http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		fmt.Fprint(rw, r.Trailer)
	}, func(t *testing.T, w *world, url string) {
		put := func(late http.Header) *http.Request {
			trailer := http.Header{"Sum": nil}
			req := w.request("PUT", url, io.MultiReader(strings.NewReader("x"), lateTrailers{trailer, late}))
			req.Trailer = trailer
			return req
		}
		g := w.open(url)
		got, err := fetch(g, put(http.Header{"Sum": {"1"}, "X-Http-Method": {"DELETE"}, "Authorization": {"x"}}))
		must(t, err)
		equal(t, "trailers", got, "map[Sum:[1]]")
		equal(t, "notes", len(g.Failures()), 2)
		w.limits.RequestBytes = g.Close().Services[url].Sent
		equal(t, "sent", w.limits.RequestBytes, int64(len("PUT"+"example.com"+"/"+"Sum,"+"x"+"Sum: 1\r\n")))
		w.denied(w.open(url), put(http.Header{"Sum": {"12"}}), egress.SendCap)
		w.denied(w.open(url), put(http.Header{"Sum": {"\n"}}), egress.Malformed)
	})
}

func TestAResponsesTrailersAreCounted(t *testing.T) {
	eachProtocol(t, func(rw http.ResponseWriter, _ *http.Request) {
		rw.Header()["Date"], rw.Header()["Content-Type"] = nil, nil
		_ = http.NewResponseController(rw).Flush()
		rw.Header().Set(http.TrailerPrefix+"Sum", "1")
	}, func(t *testing.T, w *world, url string) {
		const size = int64(len("Sum: 1\r\n"))
		for limit, want := range map[int64]error{size: nil, size - 1: egress.ReceiveCap} {
			w.limits.ResponseBytes = limit
			g := w.open(url)
			resp, err := g.RoundTrip(w.get(url))
			must(t, err)
			for range 2 { // a read after the end counts nothing again
				_, err = io.ReadAll(resp.Body)
				equal(t, "error", err, want)
			}
			resp.Body.Close()
			equal(t, "the task has the trailer", resp.Trailer.Get("Sum") == "1", want == nil)
			equal(t, "denied", g.Close().Denials > 0, want != nil)
		}
	})
}

func TestTLSOffersBothVersionsOfHTTP(t *testing.T) {
	for _, only := range []string{"http/1.1", "h2"} {
		w := newWorld(t)
		w.protocols = []string{only}
		w.serve(public+":443", hello)
		req := w.get("https://example.com", "Content-Type", "application/grpc")
		req.ProtoMajor = 2
		equal(t, "protocol", w.passes(w.open("https://example.com"), req).TLS.NegotiatedProtocol, only)
	}
}

func TestHTTP2WithoutTLSIsForClientsThatNeedIt(t *testing.T) {
	s := httptest.NewUnstartedServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) { fmt.Fprint(rw, r.ProtoMajor) }))
	s.Config.Protocols = new(http.Protocols)
	s.Config.Protocols.SetHTTP1(true)
	s.Config.Protocols.SetUnencryptedHTTP2(true)
	s.Start()
	defer s.Close()
	w := newWorld(t)
	w.listeners[public+":80"], w.cfg.Routes = s.Listener.Addr().String(), []string{"https://a.test=http://mock.test"}
	g := w.open("http://a.test", "https://a.test")
	for _, c := range []struct {
		url, kind string
		major     int
		want      string
	}{
		{"http://a.test", "", 2, "2"},
		{"http://a.test", "application/grpc", 1, "1"},
		{"https://a.test", "application/grpc+proto", 2, "2"},
		{"https://a.test", "application/grpc-web", 2, "1"},
	} {
		req := w.get(c.url, "Content-Type", c.kind)
		req.ProtoMajor = c.major
		got, err := fetch(g, req)
		must(t, err)
		equal(t, fmt.Sprint(c), got, c.want)
	}
}
