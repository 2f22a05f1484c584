package egress_test

import (
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"example.com/cordon/internal/egress"
)

func TestNoServiceMeansNoEgress(t *testing.T) {
	w := newWorld(t)
	w.cfg.Routes = []string{"https://example.com=http://127.0.0.1:1"}
	g := w.open()
	d := w.denied(g, w.get("https://example.com/a?private"), egress.NotListed)
	equal(t, "denial", d.String(), "denied GET https://example.com/a: the host is not a service of this step (the service https://example.com would allow it)")
	_, err := g.DialTCP(t.Context(), "example.com", 443)
	equal(t, "tunnel denied", errors.Is(err, egress.NotListed), true)
	equal(t, "denials", g.Close().Denials, 2)
	equal(t, "lookups and dials", len(w.lookups)+len(w.dials), 0)
}

func TestDeniedRequestsTouchNoNetwork(t *testing.T) {
	w := newWorld(t)
	rules := w.rules("https://geo.example.com/v1", "https://*.cdn.example.com", "tcp://db.example.com:443")
	rules[0].Methods = []string{"GET", "HEAD"}
	g := w.openRules(rules)
	equal(t, "lookups before the step", len(w.lookups), 2)

	const base = "https://geo.example.com"
	for want, urls := range map[egress.Reason][]string{
		egress.NotListed: {
			"https://example.com/v1", base + ".evil.test/v1", "https://xgeo.example.com/v1", "https://x.geo.example.com/v1",
			"https://gеo.example.com/v1", base + ":8443/v1", "http://geo.example.com/v1", "http://geo.example.com:443/v1",
			"https://cdn.example.com", "https://xcdn.example.com", "https://" + public + "/v1", "https://db.example.com",
		},
		egress.Malformed: {
			base + "@evil.test/v1", "https://u:p@geo.example.com/v1", "ftp://geo.example.com/v1", "tcp://db.example.com:443",
			"https:geo.example.com/v1", "/v1", "https://*.cdn.example.com", "https://0x7f.1/", base + "/v1?a HTTP/1.1",
		},
		egress.OutsidePrefix: {base, base + "/v10", base + "/v1%2f..", base + "//v1"},
		egress.UnsafePath:    {base + "/v1/../x", base + "/v1/%2e%2e/x", base + "/v1/..;/x", base + `/v1/..\x`, base + "/v1/%252e%252e/x", base + "/v1/..%2Fb", base + "/v1/%2e%2e%2f|"},
		egress.Method:        {base + "/v1?_method=DELETE", base + "/v1?a=1;%5Fmethod=put", base + "/v1?.method=put", base + "/v1?a&_method=put"},
	} {
		for _, u := range urls {
			w.denied(g, w.get(u), want)
		}
	}
	for _, host := range []string{"a\r\n.cdn.example.com", "evil.test\x00.cdn.example.com", "\x1b[2J.cdn.example.com", "evil.test/.cdn.example.com", strings.Repeat("a", 9999)} {
		d := w.denied(g, &http.Request{URL: &url.URL{Scheme: "https", Host: host}}, egress.Malformed)
		if s := d.String(); strings.ContainsAny(s, "\r\n\x00\x1b") || len(s) > 500 {
			t.Errorf("unsafe to display: %q", s)
		}
	}
	for _, method := range []string{"CONNECT", "TRACE", "track"} {
		equal(t, "allow", w.denied(g, w.request(method, "https://a.cdn.example.com", nil), egress.Method).Allow, "")
	}
	w.denied(g, w.request("POST", base+"/v1", nil), egress.Method)
	for _, name := range []string{"X_HTTP_Method_Override", "X-HTTP-Method", "X-Method-Override"} {
		w.denied(g, w.get(base+"/v1", name, "DELETE"), egress.Method)
	}
	for _, spoil := range []func(*http.Request){
		func(r *http.Request) { r.URL.Opaque = "//evil.test" },
		func(r *http.Request) { r.URL.Path = "v1" },
		func(r *http.Request) { r.URL.RawQuery = "\x7f" },
		func(r *http.Request) { r.URL.RawQuery = "#" },
		func(r *http.Request) { r.URL.RawPath = "/v1/?_method=PUT" },
		func(r *http.Request) { r.URL.RawPath = "/v1/\r\n" },
		func(r *http.Request) { r.URL.Path = "*" },
		func(r *http.Request) { r.URL.Path, r.Method = "*/v1", "OPTIONS" },
		func(r *http.Request) { r.Trailer = http.Header{"a\r\nHost": nil} },
		func(r *http.Request) { r.Trailer = http.Header{strings.Repeat("a", 256<<10): nil} },
		func(r *http.Request) { r.Method = "GET /admin" },
		func(r *http.Request) { r.Header["Host :"] = []string{"evil.test"} },
	} {
		req := w.get(base + "/v1")
		spoil(req)
		w.denied(g, req, egress.Malformed)
	}
	equal(t, "allow", w.denied(g, w.get(base+"/v1/../x"), egress.UnsafePath).Allow, base)
	w.denied(g, w.request("HEAD", base+"/v1", strings.NewReader("GET /admin")), egress.Body)
	w.denied(g, w.get(base+"/v1", "X", "a\r\nHost: evil.test"), egress.Malformed)
	w.denied(g, w.get(base+"/v1", "host", "evil.test"), egress.HostMismatch)
	w.denied(g, w.request("GET", base+"/v1", strings.NewReader("GET /admin")), egress.Body)
	w.denied(g, w.request("GET", "https://example.com", strings.NewReader("x")), egress.NotListed)
	fronted := w.get(base + "/v1")
	fronted.Host = "a.cdn.example.com"
	w.denied(g, fronted, egress.HostMismatch)
	fronted.Host, fronted.TLS = "", &tls.ConnectionState{ServerName: "a.cdn.example.com"}
	w.denied(g, fronted, egress.HostMismatch)
	_, err := g.DialTCP(t.Context(), "geo.example.com", 443)
	equal(t, "tunnel to an https service denied", errors.Is(err, egress.NotListed), true)

	equal(t, "lookups", len(w.lookups), 2)
	equal(t, "dials", len(w.dials), 0)
	equal(t, "services used", len(g.Close().Services), 0)
}

func TestWhatIsCheckedIsSent(t *testing.T) {
	w := newWorld(t)
	w.serve(public+":443", hello)
	rules := w.rules("https://geo.example.com/v1")
	rules[0].Methods = []string{"GET"}
	g := w.openRules(rules)
	req := w.get("https://GEO.example.com.:443/v1/a%20b?q=%2F#fragment")
	req.Host = "geo.example.com"
	got := w.passes(g, req)
	equal(t, "host", got.Host, "geo.example.com")
	equal(t, "SNI", got.TLS.ServerName, "geo.example.com")
	equal(t, "target", got.RequestURI, "/v1/a%20b?q=%2F")
	equal(t, "protocol", got.Proto, "HTTP/2.0")
	w.passes(g, w.get("https://geo.example.com/v1?method=put"))
	equal(t, "a bare ?", w.passes(g, w.get("https://geo.example.com/v1?")).RequestURI, "/v1?")
}

func TestTheLargestHead(t *testing.T) {
	w := newWorld(t)
	w.serve(public+":80", hello)
	g := w.open("http://a.test")
	largest := "http://a.test/" + strings.Repeat("x", 256<<10-len("GET"+"a.test"+"/"))
	w.passes(g, w.get(largest))
	w.denied(g, w.get(largest+"x"), egress.Malformed)
}

func TestHeadersThatTheSessionWrites(t *testing.T) {
	w := newWorld(t)
	w.serve(public+":80", hello)
	g := w.open("http://a.test")
	for want, req := range map[string]*http.Request{
		"Te: trailers\r\nUser-Agent: mine\r\n":        w.get("http://a.test", "Te", "gzip, trailers", "User-Agent", "mine"),
		"User-Agent: cordon\r\n":                      w.get("http://a.test", "Upgrade", "websocket"),
		"Content-Length: 0\r\nUser-Agent: cordon\r\n": w.request("POST", "http://a.test", http.NoBody, "Connection", "Upgrade", "Upgrade", "websocket"),
	} {
		var sent strings.Builder
		must(t, w.passes(g, req).Header.Write(&sent))
		equal(t, "headers", sent.String(), want)
	}
}

func TestOnlyEndToEndHeadersAreSent(t *testing.T) {
	w := newWorld(t)
	w.serve(public+":80", hello)
	got := w.passes(w.open("http://example.com"), w.get("http://example.com",
		"Connection", "upgrade, x-hop", "X-Hop", "1", "Upgrade", "h2c", "HTTP2-Settings", "", "proxy-authorization", "x",
		"transfer-encoding", "chunked", "content-length", "5", "Transfer_Encoding", "chunked", "X-Forwarded-Host", "evil.test",
		"X_Original_URL", "/admin", "Forwarded", "host=evil.test", "x-kept", "yes"))
	var sent strings.Builder
	must(t, got.Header.Write(&sent))
	equal(t, "headers", sent.String(), "User-Agent: cordon\r\nX-Kept: yes\r\n")
}

func TestStreamedBodyOnGET(t *testing.T) {
	w := newWorld(t)
	w.serve(public+":80", hello)
	rules := w.rules("http://example.com")
	rules[0].Methods = []string{"GET", "POST"}
	g := w.openRules(rules)
	w.passes(g, w.request("POST", "http://example.com", strings.NewReader("x")))
	w.passes(g, w.request("GET", "http://example.com", io.MultiReader()))
	w.denied(g, w.request("GET", "http://example.com", io.MultiReader(strings.NewReader("x"))), egress.Body)
}

func TestRedirectsAreTheTasksToFollow(t *testing.T) {
	w := newWorld(t)
	w.serve(public+":443", http.RedirectHandler("https://evil.test/", http.StatusFound).ServeHTTP)
	g := w.open("https://example.com")
	resp, err := g.RoundTrip(w.get("https://example.com"))
	must(t, err)
	resp.Body.Close()
	equal(t, "status", resp.StatusCode, http.StatusFound)
	w.denied(g, w.get(resp.Header.Get("Location")), egress.NotListed)
	equal(t, "lookups", strings.Join(w.lookups, " "), "example.com")
}

func TestOneAddressThatIsNotGlobalSpoilsTheAnswer(t *testing.T) {
	for _, addr := range strings.Fields(`0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 169.254.169.254 172.31.0.1 192.0.0.8 192.0.2.1
		192.88.99.1 192.168.0.1 198.19.0.1 198.51.100.1 203.0.113.1 224.0.0.1 255.255.255.255 168.63.129.16 :: ::1 ::ffff:10.0.0.1
		64:ff9b::a00:1 fe80::1 fd00::1 ff02::1 2001::1 2001:db8::1 2002:a00:1:: 3fff::1 2606:4700::1%eth0`) {
		t.Run(addr, func(t *testing.T) {
			w := newWorld(t)
			w.dns["fixed.test"], w.dns["a.any.test"] = []string{public, addr}, []string{addr, public}
			g := w.open("http://fixed.test", "http://*.any.test")
			w.denied(g, w.get("http://fixed.test"), egress.NotGlobal)
			w.denied(g, w.get("http://a.any.test"), egress.NotGlobal)
			equal(t, "dials", len(w.dials), 0)
			equal(t, "requests counted", g.Close().Services["http://fixed.test"].Requests, 0)
		})
	}
}

func TestLocalHostsAreDeniedEvenThroughAProxy(t *testing.T) {
	for _, proxy := range []string{"", "http://127.0.0.1:3128"} {
		for _, u := range []string{"http://127.0.0.1", "http://[::1]", "http://localhost", "http://a.localhost", "http://wiki", "http://db.internal"} {
			w := newWorld(t)
			w.cfg.Proxy = proxy
			w.denied(w.open(u), w.get(u), egress.NotGlobal)
			equal(t, "lookups and dials", len(w.lookups)+len(w.dials), 0)
		}
	}
}

func TestTheAddressCheckedIsTheAddressDialled(t *testing.T) {
	w := newWorld(t)
	w.serve(public+":80", hello)
	w.dns["example.com"], w.dns["gone.test"] = []string{"2606:4700::1", "::ffff:" + public}, nil
	g := w.open("http://example.com", "http://gone.test", "http://unknown.test")
	w.dns["example.com"] = []string{"127.0.0.1"}

	for u, want := range map[string]string{"http://gone.test": "no addresses", "http://unknown.test": "no such host"} {
		if _, err := fetch(g, w.get(u)); err == nil || errors.Is(err, egress.ErrDenied) {
			t.Errorf("%s: got %v", u, err)
		}
		contains(t, g.Failures(), want)
	}
	w.passes(g, w.get("http://example.com"))
	equal(t, "dials", strings.Join(w.dials, " "), "[2606:4700::1]:80 "+public+":80")
	equal(t, "lookups", len(w.lookups), 3)
}

func TestAGlobalAddressMayBeAService(t *testing.T) {
	for _, address := range []string{public + ":80", "[2606:4700::1]:80"} {
		w := newWorld(t)
		w.serve(address, hello)
		w.passes(w.open("http://"+address), w.get("http://"+address))
	}
}
