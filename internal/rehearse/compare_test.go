package rehearse

import (
	"net/url"
	"strings"
	"testing"

	"example.com/cordon/internal/author"
)

func TestBodiesAreCompared(t *testing.T) {
	long := strings.Repeat("x", 1000)
	for _, c := range []struct {
		got, want string
		isJSON    bool
		says      string
	}{
		{`{"b": 1.50, "a": "\u003c"}`, `{"a":"<","b":1.5}`, true, ""},
		{`{"a":[1,2],"b":null}`, `{"a":[1],"c":1}`, true, "body.a[1]: got 2, want nothing|body.b: got null, want nothing|body.c: got nothing, want 1"},
		{`18446744073709551615`, `18446744073709551614`, true, "body: got 18446744073709551615, want 18446744073709551614"},
		{`"1"`, `1`, true, `body: got "1", want 1`},
		{`[]`, `{}`, true, `body: got [], want {}`},
		{`a=1`, `{}`, true, `body: got "a=1", which is not JSON`},
		{"a", "a", false, ""},
		{"a", "", false, `body: got "a", want ""`},
		{long + "a", long + "b", false, "body: got ..." + long[:40] + `a", want ...` + long[:40] + `b"`},
	} {
		says := compareMessage(author.Message{Body: []byte(c.want), IsJSON: c.isJSON}, sent{body: []byte(c.got)})
		if got := strings.Join(says, "|"); got != c.says {
			t.Errorf("%.40s: got %s, want %s", c.got, got, c.says)
		}
	}
}

func TestURLsAreCompared(t *testing.T) {
	want, _ := url.Parse("https://A.example:443?q=a b&r=1&r=2")
	for got, same := range map[string]bool{
		"https://a.example/?r=1&q=a%20b&r=2": true, "https://a.example/?q=a+b&r=2&r=1": false, "https://a.example/": false,
		"http://a.example/?q=a+b&r=1&r=2": false, "https://a.example/x?q=a+b&r=1&r=2": false, "https://a.example:8443/?q=a+b&r=1&r=2": false,
	} {
		if sameURL(want, got) != same {
			t.Errorf("%s: want %v", got, same)
		}
	}
}
