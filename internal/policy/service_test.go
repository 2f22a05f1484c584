package policy_test

import (
	"net/url"
	"path"
	"strings"
	"testing"

	"example.com/cordon/internal/policy"
)

var (
	longestURL = "https://a.test/" + strings.Repeat("a", 2048-len("https://a.test/"))
	// A variation selector takes three bytes, and is mapped to none.
	longestHost = "https://ab" + strings.Repeat("\ufe0f", (1024-len("ab.test"))/3) + ".test"
)

var serviceSpellings = map[string]string{
	"HTTPS://Geo.Example.COM:443/v1/":      "https://geo.example.com/v1",
	"http://example.com:80/":               "http://example.com",
	"http://example.com:0443":              "http://example.com:443",
	"https://example.com.":                 "https://example.com",
	"https://Bücher.example/ü":             "https://xn--bcher-kva.example/%C3%BC",
	"https://*.Example.com:8443":           "https://*.example.com:8443",
	"https://r3---sn_x.example.com":        "https://r3---sn_x.example.com",
	"https://example.com/%7euser/a%3ab/@V": "https://example.com/~user/a%3Ab/@V",
	"https://example.com/.well-known":      "https://example.com/.well-known",
	"https://[2606:4700:0:0::AB]:443":      "https://[2606:4700::ab]",
	"http://127.0.0.1:8080":                "http://127.0.0.1:8080",
	"https://example.-a/%41":               "https://example.-a/A",
	"https://example.com/team%2fapp":       "https://example.com/team%2Fapp",
	longestHost:                            "https://ab.test",
	longestURL:                             longestURL,
	"tcp://DB.example.com:443/":            "tcp://db.example.com:443",
}

var badServices = []string{
	"", "example.com", "ftp://example.com", "https://", "https://:443", "https:///v1", " https://example.com",
	"https://u@example.com", "https://example.com:p@evil.test", `https://example.com\@evil.test`,
	"https://example.com?", "https://example.com/#", "https://example.com:", "https://example.com:0",
	"https://example.com:65536", "https://example.com:+1", "tcp://example.com", "tcp://example.com:1/x",
	"https://*", "https://*.com", "https://*example.com", "https://a.*.example.com", "https://*.*.example.com", "https://*.1.2.3.4",
	"https://a..example.com", "https://.example.com", "https://example.com..", "https://ex%61mple.com",
	"https://exa mple.com", "https://example.com\n", "https://exa\x00mple.com", "https://exa\u200bmple.com", "https://\xff.com",
	"https://example.com／evil", "https://" + strings.Repeat("a", 64) + ".com", "https://" + strings.Repeat("a.", 130) + "com",
	"https://xn--a-.com", "https://a\u2135.com", // one maps to a.com, with an error; the other to a name that has no mapping
	"https://2130706433", "https://0x7f.1", "https://0177.0.0.1", "https://127.1", "https://1.2.3.4.5", "https://127.0", "https://127.9",
	"https://::1", "https://[::1", "https://[::1:443", "https://[1.2.3.4]", "https://[::ffff:1.2.3.4]", "https://[fe80::1%25eth0]",
	"https://example.com/a/../b", "https://example.com/.", "https://example.com/%2e%2E", "https://example.com/a%2f..",
	"https://example.com//", "https://example.com/a//b", `https://example.com/a\b`, "https://example.com/a b",
	"https://example.com/%", "https://example.com/%4z", "https://example.com/%00", "https://example.com/v1/*",
	longestURL + "/", longestURL[:2047] + "^", longestHost + "s", "ftp://example.com:21",
}

func mustService(t *testing.T, raw string) policy.Service {
	t.Helper()
	s, err := policy.ParseService(raw)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestParseService(t *testing.T) {
	for raw, want := range serviceSpellings {
		if got := mustService(t, raw); got.String() != want || got != mustService(t, want) {
			t.Errorf("%q became %q, want %q", raw, got, want)
		}
	}
	for _, raw := range badServices {
		if s, err := policy.ParseService(raw); err == nil {
			t.Errorf("%q was accepted as %q", raw, s)
		}
	}
}

func TestAnAllowedHostIsHTTPSUnlessItSaysOtherwise(t *testing.T) {
	for host, want := range map[string]string{"api.example.com": "https://api.example.com", "http://api.example.com": "http://api.example.com"} {
		typed := " " + host + " "
		if s, err := policy.ParseAllowed(typed); err != nil || s.String() != want {
			t.Errorf("%q: got %v, %v", typed, s, err)
		}
	}
}

func TestRefusalsSayWhatToWrite(t *testing.T) {
	for raw, want := range map[string]string{
		"example.com":           "start it with https://",
		"https://u@example.com": "use a secret",
		"https://example.com:0": "from 1 to 65535",
	} {
		if _, err := policy.ParseService(raw); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", raw, err, want)
		}
	}
}

func TestAServiceServesOnlyItsOrigin(t *testing.T) {
	s := mustService(t, "https://a.test")
	for _, raw := range []string{"http://a.test:443", "https://a.test:8443", "https://x.a.test"} {
		if s.Serves(mustService(t, raw)) {
			t.Errorf("%s serves %s", s, raw)
		}
	}
}

func TestZeroServiceAdmitsNothing(t *testing.T) {
	var zero policy.Service
	if zero.String() != "" || zero.Admits(zero, "/") || zero.Admits(mustService(t, "https://example.com"), "/") {
		t.Error("the zero Service has a URL, or admitted a request")
	}
}

func TestServiceOverlaps(t *testing.T) {
	for _, c := range []struct {
		a, b string
		want bool
	}{
		{"https://a.test", "https://a.test/v1", true},
		{"https://a.test/v1", "https://a.test/v10", false},
		{"https://a.test", "https://a.test:8443", false},
		{"https://a.test", "http://a.test", false},
		{"https://a.test/v1", "tcp://a.test:443", true},
		{"https://*.a.test", "https://a.test", false},
		{"https://*.a.test", "https://x.y.a.test/v1", true},
		{"https://*.a.test", "https://*.x.a.test", true},
		{"https://*.a.test", "https://xa.test", false},
	} {
		a, b := mustService(t, c.a), mustService(t, c.b)
		if a.Overlaps(b) != c.want || b.Overlaps(a) != c.want {
			t.Errorf("%s and %s: want overlap %v", a, b, c.want)
		}
	}
}

func TestServiceWarnings(t *testing.T) {
	for raw, want := range map[string]int{"https://a.test": 0, "http://a.test": 1, "tcp://a.test:1": 1, "http://*.a.test": 2} {
		if got := mustService(t, raw).Warnings(); len(got) != want {
			t.Errorf("%s: got %q, want %d", raw, got, want)
		}
	}
}

var escapingPaths = []string{
	"/", "/v10", "/V1", "//v1", "/v1;x", "/v1%2fx", "/v1/..", "/v1/./x", "/v1/../x", "/v1/%2e%2E/x", "/v1/.%2e/x", "/v1/..;/x",
	"/v1/..%3bx/x", "/v1/..%20/x", "/v1/.../x", "/v1/..%3f", `/v1/..\x`, "/v1/a%5c..%5c..", "/v1/a%2F..%2F..", "/v1/%252e%252e/x",
	"/v1/%25%32%65%25%32%65", "/v1/%252e%252e%252f%25zz", "/v1/%25252525252e", "/v1/%c0%ae%c0%ae", "/v1/%25u002e",
	"/v1/%EF%BC%8E%EF%BC%8E/x", "/v1/..%EF%BC%8Fb", "/v1/..%00", "/v1/.%09./x",
	"/v1/..%2fx", "/v1/..%252fx", "/v1/%2f..", "/v1/a%255c%252e%252e", "/v1/a%2f..;x", "/v1/..#", "/v1/%%32%65%%32%65", "/v1/%U002e", "/v1/a%0d%0ab",
	"/v1/..%ff", "/v1/.%ff.", "/v1/%25%ff2e%25%ff2e", "/v1/a%c1%9cb", "/v1/%e0%80%ae", "/v1/%f0%80%80%ae", "/v", "/%761",
	"/v1/%uff0e%uff0e/x", "/v1/..%25u2215x", "/v1/..%E2%88%95x", "/v1/..∖x", "/v1/..⁄x", "/v1/..¥x", "/v1/..₩x",
}

func TestServiceAdmits(t *testing.T) {
	s, origin := mustService(t, "https://a.test/v1"), mustService(t, "https://a.test")
	for _, p := range []string{
		"/v1", "/v1/", "/v1/a..b", "/v1/.env", "/v1/SW1A%201AA", "/v1/100%25", "/v1/5%25off", "/v1/caf%C3%A9", "/v1/a;b=c",
		"/v1/@team%2fwidget", "/v1/a%252Fb", "/v1/dir%2F.env", "/v1/a%5cb", `/v1/a\b`, "/v1/a%EF%BC%8Fb", "/v1//a", "/v1/https%3A%2F%2Fa.test%2F",
		"/v1/caf%E9.txt", "/v1/50%25ab", "/v1/100%", "/v1/é|", "/v1/100%25useful", "/v1/¥100", "/v1/+", "/v1/;a",
	} {
		if !s.Admits(origin, p) {
			t.Errorf("%s was refused", p)
		}
	}
	for _, p := range escapingPaths {
		if s.Admits(origin, p) {
			t.Errorf("%s was admitted", p)
		}
	}
	if !origin.Admits(origin, "/a/../b") {
		t.Error("a service with no prefix has nothing to leave, yet refused a path")
	}
}

func TestAPrefixMatchesEverySpellingOfWhatMustBeEscaped(t *testing.T) {
	for _, c := range []struct {
		prefix, path string
		want         bool
	}{
		{"/%C3%BC", "/%c3%bc/x", true},
		{"/%C3%BC", "/ü/x", true},
		{"/a%7Cb", "/a|b/x", true},
		{"/a%2Fb", "/a%2fb/x", true},
		{"/a%2Fb", "/a/b/x", false},
		{"/a/b", "/a%2Fb/x", false},
		{"/a%5Cb", `/a\b/x`, false},
		{"/a%23b", "/a#b/x", false},
		{"/a%25", "/a%/x", false},
	} {
		if rest, ok := policy.CutPrefix(c.prefix, c.path); ok != c.want || ok && rest != "/x" {
			t.Errorf("%s under %s: got %q, %v", c.path, c.prefix, rest, ok)
		}
	}
}

func FuzzParseService(f *testing.F) {
	for raw := range serviceSpellings {
		f.Add(raw)
	}
	for _, raw := range badServices {
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		s, err := policy.ParseService(raw)
		if err != nil {
			return
		}
		if again := mustService(t, s.String()); again != s {
			t.Fatalf("%q became %q, then %q", raw, s, again)
		}
		u, err := url.Parse(s.String())
		if err != nil || strings.TrimPrefix(u.Hostname(), "*.") != s.Host() || strings.HasPrefix(u.Host, "*.") != s.Wildcard() ||
			u.EscapedPath() != s.Prefix() {
			t.Fatalf("net/url reads %q as %#v, %v", s, u, err)
		}
	})
}

func FuzzConfined(f *testing.F) {
	for _, p := range escapingPaths {
		f.Add(strings.TrimPrefix(p, "/v1/"))
	}
	f.Fuzz(func(t *testing.T, rest string) {
		p := "/v1/" + rest
		if !policy.Confined(p) {
			return
		}
		for range 3 {
			if got := path.Clean(strings.ReplaceAll(p, `\`, "/")); !policy.Under("/v1", got) {
				t.Fatalf("%q resolves to %q", rest, got)
			}
			if next, err := url.PathUnescape(p); err == nil {
				p = next
			}
		}
	})
}
