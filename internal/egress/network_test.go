package egress_test

import (
	"bufio"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/policy"
)

func TestBadConfig(t *testing.T) {
	for want, cfg := range map[string]egress.Config{
		"SERVICE_URL=TARGET_URL": {Routes: []string{"https://a.test=localhost:80"}},
		"start it with":          {Routes: []string{"a.test=http://b.test"}},
		"no *":                   {Routes: []string{"https://a.test=https://*.b.test"}},
		"or neither":             {Routes: []string{"https://a.test=tcp://b.test:1"}},
		"both sides":             {Routes: []string{"tcp://a.test:1=http://b.test"}},
		"two targets":            {Routes: []string{"https://a.test=http://b.test", "https://A.test/=http://c.test"}},
		"NAME@HOST":              {Secrets: []string{"KEY=hunter2"}},
		"no scheme":              {Secrets: []string{"KEY@https://a.test"}},
		"must come a host":       {Secrets: []string{"KEY@*"}},
		"not set":                {Secrets: []string{"UNSET@a.test"}},
		"line break":             {Secrets: []string{"LINE@a.test"}},
		"--proxy takes":          {Proxy: "socks5://u:hunter2@a.test"},
		"USER:PASSWORD":          {Proxy: "http://u:hunter2%@a.test"},
		"HOST[:PORT]":            {Proxy: "http://u:hunter2@a.test/path"},
		"percent-encoded":        {Proxy: "http://u:1#hunter2@a.test"},
		"the port":               {Proxy: "http://u:hunter2@a.test:0"},
		"open missing.pem":       {CAFiles: []string{"missing.pem"}},
		"no certificate":         {CAFiles: []string{"session.go"}},
	} {
		cfg.LookupEnv = newWorld(t).cfg.LookupEnv
		_, err := egress.New(cfg)
		if !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestGoodConfig(t *testing.T) {
	t.Setenv("KEY", "x")
	for proxied, cfg := range map[bool]egress.Config{
		false: {Routes: []string{"tcp://a.test:1=tcp://b.test:2", "tcp://a.test:1=tcp://b.test:2"}},
		true:  {Proxy: "https://proxy.test/", Secrets: []string{"KEY@a.test"}},
	} {
		n, err := egress.New(cfg)
		must(t, err)
		equal(t, "proxied", n.Proxied(), proxied)
	}
}

func TestABrokenCertificateIsNamed(t *testing.T) {
	file := filepath.Join(t.TempDir(), "ca.pem")
	for kind, want := range map[string]string{"CERTIFICATE": "ca.pem: certificate 1: ", "PRIVATE KEY": "no certificate found"} {
		must(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: []byte("x")}), 0o600))
		_, err := egress.New(egress.Config{CAFiles: []string{file}})
		contains(t, []string{fmt.Sprint(err)}, want)
	}
}

func FuzzConfig(f *testing.F) {
	f.Add("https://a.test/x=y=http://[::1]:80/z", "KEY@*.a.test", "https://u:p@proxy.test:8443")
	f.Fuzz(func(t *testing.T, route, grant, proxy string) {
		_, err := egress.New(egress.Config{Routes: []string{route}, Secrets: []string{grant}, Proxy: proxy, LookupEnv: newWorld(t).cfg.LookupEnv})
		if err != nil && !errors.Is(err, fault.ErrInvalid) {
			t.Fatalf("unclassified: %v", err)
		}
	})
}

func TestCAFileSavedOnWindows(t *testing.T) {
	w := newWorld(t)
	w.serve(public+":443", hello)
	clean, err := os.ReadFile(w.cfg.CAFiles[0])
	must(t, err)
	marked := "\ufeff" + strings.ReplaceAll(string(clean), "\n", "\r\n")
	var wide []byte
	for _, u := range utf16.Encode([]rune(marked)) {
		wide = append(wide, byte(u), byte(u>>8))
	}
	for _, data := range [][]byte{[]byte(marked), wide} {
		must(t, os.WriteFile(w.cfg.CAFiles[0], data, 0o600))
		w.passes(w.open("https://example.com"), w.get("https://example.com"))
	}
}

func TestUnused(t *testing.T) {
	w := newWorld(t)
	w.cfg.Routes = []string{"https://geo.example.com=http://b.test", "https://goe.example.com/v1=http://b.test"}
	w.cfg.Secrets = []string{"KEY@*.example.com", "KEY@other.test"}
	n, err := egress.New(w.cfg)
	must(t, err)
	equal(t, "unused", strings.Join(n.Unused([]policy.Service{w.rules("https://geo.example.com/v1")[0].Service}), "\n"),
		`--route https://goe.example.com/v1 matches no service (did you mean "https://geo.example.com/v1"?)`+"\n"+
			"--secret KEY@other.test matches no service's host")
}

func TestRoutes(t *testing.T) {
	w := newWorld(t)
	w.serve("127.0.0.1:8080", hello)
	w.dns["mock"] = []string{"127.0.0.1"}
	w.cfg.Routes = []string{
		"https://*.example.com=http://mock:8080/any",
		"https://geo.example.com/v1=http://mock:8080/geo",
		"https://geo.example.com/v1/a=b=http://mock:8080",
	}
	g := w.open("https://geo.example.com/v1", "https://b.example.com", "http://mock:8080")
	for from, to := range map[string]string{
		"https://geo.example.com/v1/a%20b?q": "mock:8080/geo/a%20b?q",
		"https://geo.example.com/v1/a=b":     "mock:8080/",
		"https://b.example.com/x":            "mock:8080/any/x",
	} {
		got := w.passes(g, w.get(from))
		equal(t, from, got.Host+got.RequestURI, to)
	}
	w.denied(g, w.get("https://b.example.com/../admin"), egress.UnsafePath)
	w.denied(g, w.get("https://c.example.com"), egress.NotListed)
	w.denied(g, w.get("http://mock:8080"), egress.NotGlobal)
	equal(t, "lookups", strings.Join(w.lookups, " "), "mock")
}

func TestARouteMayStandInForALocalService(t *testing.T) {
	w := newWorld(t)
	w.listen("10.0.0.1:2", func(c net.Conn) { _, _ = io.Copy(c, c) })
	w.cfg.Routes = []string{"tcp://db:1=tcp://10.0.0.1:2"}
	c, err := w.open("tcp://db:1").DialTCP(t.Context(), "db", 1)
	must(t, err)
	ping(t, c, c)
}

func TestAPathStaysWithinBothSidesOfARoute(t *testing.T) {
	w := newWorld(t)
	w.cfg.Routes = []string{"http://a.test/from=http://mock"}
	w.denied(w.open("http://a.test"), w.get("http://a.test/from/../x"), egress.UnsafePath)
}

func TestRouteWithTheSystemsResolver(t *testing.T) {
	w := newWorld(t)
	w.serve("127.0.0.1:80", hello)
	w.cfg.Resolver, w.cfg.Routes = nil, []string{"https://example.com=http://localhost"}
	w.passes(w.open("https://example.com"), w.get("https://example.com"))
}

func TestARoutesConnectionIsNotLentToAService(t *testing.T) {
	w := newWorld(t)
	w.serve("10.0.0.1:80", hello)
	w.dns["db.corp.test"] = []string{"10.0.0.1"}
	w.cfg.Routes = []string{"https://example.com=http://db.corp.test/only"}
	g := w.open("https://example.com", "http://*.corp.test")
	w.passes(g, w.get("https://example.com"))
	w.denied(g, w.get("http://db.corp.test/admin"), egress.NotGlobal)
}

func TestRouteWithTheSystemsDialler(t *testing.T) {
	s := httptest.NewServer(http.HandlerFunc(hello))
	defer s.Close()
	w := newWorld(t)
	w.cfg = egress.Config{Routes: []string{"https://example.com=" + s.URL}}
	body, err := fetch(w.open("https://example.com"), w.get("https://example.com"))
	must(t, err)
	equal(t, "body", body, "hello")
}

func TestAmbientProxyIsIgnored(t *testing.T) {
	t.Setenv("HTTP_PROXY", "http://127.0.0.1:3128")
	w := newWorld(t)
	w.serve(public+":80", hello)
	equal(t, "target", w.passes(w.open("http://example.com"), w.get("http://example.com/a")).RequestURI, "/a")
	equal(t, "dials", strings.Join(w.dials, " "), public+":80")
}

func TestProxy(t *testing.T) {
	w := newWorld(t)
	w.serve(public+":443", hello)
	w.serve("10.0.0.1:3128", func(rw http.ResponseWriter, r *http.Request) {
		if r.Method != "CONNECT" || r.Header.Get("Proxy-Authorization") != "Basic dTpw" || r.Host == "blocked.test:80" {
			http.Error(rw, "proxy.corp says no", http.StatusForbidden)
			return
		}
		c, _, _ := http.NewResponseController(rw).Hijack()
		defer c.Close()
		if r.Host == "mail.test:25" {
			_, _ = io.WriteString(c, "HTTP/1.1 200 OK\r\n\r\n220 ready")
			return
		}
		_, _ = io.WriteString(c, "HTTP/1.1 200 OK\r\n\r\n")
		up, _ := net.Dial("tcp", w.listeners[public+":443"])
		go func() { _, _ = io.Copy(up, c); up.Close() }()
		_, _ = io.Copy(c, up)
	})
	w.cfg.Proxy, w.dns["proxy.corp"] = "http://u:p@proxy.corp:3128", []string{"10.0.0.1"}
	g := w.open("https://example.com", "http://blocked.test", "tcp://mail.test:25")

	equal(t, "password at the service", w.passes(g, w.get("https://example.com")).Header.Get("Proxy-Authorization"), "")
	c, err := g.DialTCP(t.Context(), "mail.test", 25)
	must(t, err)
	banner, _ := io.ReadAll(c)
	equal(t, "banner", string(banner), "220 ready")
	if _, err = fetch(g, w.get("http://blocked.test")); err == nil || strings.Contains(err.Error(), "proxy") {
		t.Errorf("the task was told %v", err)
	}
	equal(t, "failures", strings.Join(g.Failures(), "\n"), "http://blocked.test: proxy: it answered CONNECT with 403 Forbidden")
	equal(t, "lookups", strings.Join(w.lookups, " "), "proxy.corp")
}

func TestAProxyThatFails(t *testing.T) {
	for want, proxy := range map[string]string{
		"proxy: nothing listens":            "http://proxy.test:1",
		"proxy: malformed HTTP":             "http://proxy.test:2",
		"not proxy.test":                    "https://proxy.test",
		"proxy: it answered CONNECT with 4": "https://proxy.example.com",
	} {
		w := newWorld(t)
		w.listen(public+":2", func(c net.Conn) {
			_, _ = http.ReadRequest(bufio.NewReader(c))
			_, _ = io.WriteString(c, "hello\r\n\r\n")
		})
		w.serve(public+":443", http.NotFound)
		w.cfg.Proxy = proxy
		g := w.open("tcp://db.test:1")
		_, err := g.DialTCP(t.Context(), "db.test", 1)
		equal(t, "failed", err != nil, true)
		contains(t, g.Failures(), want)
	}
}
