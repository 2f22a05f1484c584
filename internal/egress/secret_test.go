package egress_test

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/fault"
)

func placeholder(g *egress.Session) string { return strings.TrimPrefix(g.Env()[0], "KEY=") }

func TestSecretsGoOnlyToTheirHost(t *testing.T) {
	w := newWorld(t)
	w.serve(public+":443", hello)
	w.serve(public+":80", hello)
	w.cfg.Secrets = []string{"KEY@api.example.com"}
	w.cfg.Routes = []string{"http://api.example.com:81=http://mock.test"}
	g := w.open("https://*.example.com", "http://api.example.com", "http://api.example.com:81")
	p := placeholder(g)
	for origin, want := range map[string]string{
		"https://api.example.com": secret, "http://api.example.com:81": secret,
		"https://other.example.com": p, "https://xapi.example.com": p, "http://api.example.com": p,
	} {
		req := w.get(origin+"/"+p+"?k="+p, "X-Key", "Bearer "+p)
		req.SetBasicAuth("user", p)
		got := w.passes(g, req)
		_, password, _ := got.BasicAuth()
		equal(t, origin+" header", got.Header.Get("X-Key"), "Bearer "+want)
		equal(t, origin+" password", password, want)
		equal(t, origin+" query", got.URL.Query().Get("k"), want)
		equal(t, origin+" path", got.URL.Path, "/"+want)
		equal(t, "the task's own request", req.Header.Get("X-Key")+req.URL.RawQuery, "Bearer "+p+"k="+p)
	}
	req := w.get("https://api.example.com?k=" + p)
	resp, err := g.RoundTrip(req)
	must(t, err)
	resp.Body.Close()
	equal(t, "the response's request", resp.Request, req)
	equal(t, "variables of another step", len(w.open("https://other.example.com").Env()), 0)
}

func TestNothingShowsASecretsLength(t *testing.T) {
	w := newWorld(t)
	w.serve(public+":443", hello)
	var sent []int64
	for _, name := range []string{"KEY", "SHORT"} {
		w.cfg.Secrets = []string{name + "@example.com"}
		g := w.open("https://example.com")
		p := strings.TrimPrefix(g.Env()[0], name+"=")
		w.passes(g, w.get("https://example.com?"+p, "X", p))
		sent = append(sent, g.Close().Services["https://example.com"].Sent)
	}
	equal(t, "bytes sent", sent[0], sent[1])
}

func TestASecretMustBeGranted(t *testing.T) {
	w := newWorld(t)
	w.cfg.Secrets = []string{"KEY@a.test", "SHORT@b.test"}
	for service, want := range map[string]string{
		"https://b.test/v1": "--secret KEY@b.test", "https://*.a.test": "--secret KEY@*.a.test",
		"http://a.test": "unencrypted", "tcp://a.test:1": "tunnel", "https://[2606:4700::1]": "--secret KEY@[2606:4700::1]",
	} {
		rules := w.rules(service)
		rules[0].Secrets = []string{"KEY"}
		if _, err := w.prepare(rules); !errors.Is(err, fault.ErrRefused) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", service, err, want)
		}
	}
	equal(t, "lookups", len(w.lookups), 0)

	w.cfg.Routes = []string{"http://a.test=http://mock"}
	for _, rule := range w.rules("https://a.test", "http://a.test") {
		rule.Secrets = []string{"KEY"}
		equal(t, "variables", len(w.openRules([]egress.Rule{rule}).Env()), 1)
	}
}

func TestARouteForOneNameDoesNotEncryptTheRest(t *testing.T) {
	w := newWorld(t)
	w.cfg.Secrets, w.cfg.Routes = []string{"KEY@*.a.test"}, []string{"http://b.a.test=http://mock"}
	rules := w.rules("http://*.a.test")
	rules[0].Secrets = []string{"KEY"}
	_, err := w.prepare(rules)
	contains(t, []string{fmt.Sprint(err)}, "unencrypted")
}

func TestOnlyBasicAuthorizationIsDecoded(t *testing.T) {
	w := newWorld(t)
	w.serve(public+":443", hello)
	w.cfg.Secrets = []string{"KEY@api.example.com"}
	g := w.open("https://*.example.com")
	encoded := base64.StdEncoding.EncodeToString([]byte(placeholder(g)))
	for _, c := range []struct{ host, name, value, want string }{
		{"api", "X-Key", "Basic " + encoded, "Basic " + encoded},
		{"api", "Authorization", "Bearer " + encoded, "Bearer " + encoded},
		{"api", "Authorization", "Basic " + placeholder(g), "Basic " + secret},
		{"other", "Authorization", "Basic  " + encoded, "Basic  " + encoded},
	} {
		equal(t, c.name, w.passes(g, w.get("https://"+c.host+".example.com", c.name, c.value)).Header.Get(c.name), c.want)
	}
}

func TestASecretInAPathCannotLeaveThePrefix(t *testing.T) {
	for _, c := range []struct{ value, path, want string }{
		{"12:a-b", "/bot$/me", "/bot12:a-b/me"},
		{"a/b?c#d", "/a%2Fb/$.json", "/a%2Fb/a%2Fb%3Fc%23d.json"},
		{"../x", "/$", "/$"},
		{"/x", "/..$", "/..$"},
		{"/x", "/.+.$", "/.+.$"},
		{"e;", "/.%252$", "/.%252$"},
	} {
		w := newWorld(t)
		w.serve(public+":443", hello)
		w.cfg.Secrets, w.cfg.LookupEnv = []string{"KEY@example.com"}, func(string) (string, bool) { return c.value, true }
		g := w.open("https://example.com/v1")
		got := w.passes(g, w.get("https://example.com/v1"+strings.ReplaceAll(c.path, "$", placeholder(g))))
		equal(t, c.path, strings.ReplaceAll(got.RequestURI, placeholder(g), "$"), "/v1"+c.want)
		equal(t, c.path+" noted", len(g.Failures()), strings.Count(c.want, "$"))
	}
}

func TestAPlaceholderThatLeavesIsNoted(t *testing.T) {
	w := newWorld(t)
	w.serve(public+":443", func(rw http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = rw.Write(body)
	})
	w.cfg.Secrets = []string{"KEY@api.example.com"}
	const api, other = "https://api.example.com", "https://other.example.com"
	padding := strings.Repeat("x", 100)
	for _, c := range []struct {
		part    string
		request func(p string) *http.Request
	}{
		{"body", func(p string) *http.Request { return w.request("POST", api, strings.NewReader(padding+p+padding)) }},
		{"body", func(p string) *http.Request {
			return w.request("POST", api, iotest.OneByteReader(strings.NewReader(padding+p)))
		}},
		{"body", func(p string) *http.Request {
			req := w.request("POST", api, strings.NewReader("x"))
			req.Trailer = http.Header{"Key": {p}}
			return req
		}},
		{"URL", func(p string) *http.Request { return w.get(other + "?" + p) }},
		{"headers", func(p string) *http.Request { return w.get(other, "Key", p) }},
	} {
		g := w.open("https://*.example.com")
		_, err := fetch(g, w.request("POST", api+"/"+placeholder(g), strings.NewReader("cordon_secret_"), "Key", placeholder(g)))
		must(t, err)
		equal(t, "notes of a request that was swapped", len(g.Failures()), 0)
		echo, err := fetch(g, c.request(placeholder(g)))
		must(t, err)
		equal(t, "the value in a body", strings.Contains(echo, secret), false)
		contains(t, g.Failures(), "the placeholder of the secret KEY left in a request's "+c.part)
	}
}

func TestEnvIsSorted(t *testing.T) {
	w := newWorld(t)
	w.cfg.LookupEnv = func(string) (string, bool) { return secret, true }
	for name := 'Z'; name >= 'A'; name-- {
		w.cfg.Secrets = append(w.cfg.Secrets, string(name)+"@a.test")
	}
	if env := w.open("http://a.test").Env(); len(env) != 26 || !slices.IsSorted(env) {
		t.Errorf("got %q", env)
	}
}

func TestErrorsTellTheTaskNothing(t *testing.T) {
	w := newWorld(t)
	w.serve(public+":443", hello)
	w.listen("10.0.0.1:80", func(c net.Conn) { // Go quotes a bad status line in its error
		line, _ := bufio.NewReader(c).ReadString('\n')
		fmt.Fprintf(c, "%s\r\n\r\n", strings.Fields(line)[1])
	})
	w.cfg.Secrets = []string{"KEY@*.a.test"}
	w.cfg.Routes = []string{"https://echo.a.test=http://10.0.0.1", "https://down.a.test=http://10.0.0.2"}
	g := w.open("https://*.a.test")
	for host, want := range map[string]string{
		"echo":       failed,
		"down":       failed,
		"wrong-name": "egress: the service's certificate is not trusted",
	} {
		_, err := fetch(g, w.get("https://"+host+".a.test?k="+placeholder(g)))
		equal(t, host, fmt.Sprint(err), want)
		equal(t, "wrapped error", errors.Unwrap(err), nil)
	}
	equal(t, "requests over unverified TLS", len(snapshot(w, &w.requests)), 0)
	if told := strings.Join(g.Failures(), "\n"); !strings.Contains(told, "10.0.0.2") || !strings.Contains(told, "--ca") || strings.Contains(told, "s3cr3t") {
		t.Errorf("the caller was told %q", told)
	}
}
