package egress_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"example.com/cordon/internal/egress"
)

func TestCannedAnswersOnlyWhatIsAdmitted(t *testing.T) {
	t.Setenv("KEY", "the real one")
	w := newWorld(t)
	own, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer own.Close()
	tunnel := "tcp://" + own.Addr().String()
	rules := w.rules("https://api.example/v1", "http://crm.internal", "https://*.wide.internal", "tcp://db.example:5432", tunnel, "http://plain.example")
	rules[0].Secrets = []string{"KEY"}
	n, err := egress.Canned(rules, func(step string, req *http.Request) (*http.Response, error) {
		echo := fmt.Sprint(step, " ", req.URL.Host, req.URL.RequestURI(), " ", req.Header.Get("X-Key"))
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(strings.NewReader(echo))}, nil
	})
	must(t, err)
	p, err := n.Prepare(t.Context(), rules)
	must(t, err)
	g := p.Open(w.limits, nil)
	defer g.Close()
	g.Step = "a"
	for url, want := range map[string]string{"https://api.example/v1/x?q": "a api.example/v1/x?q test-KEY", "http://crm.internal/": "a crm.internal/ " + placeholder(g)} {
		got, err := fetch(g, w.get(url, "X-Key", placeholder(g)))
		must(t, err)
		equal(t, url, got, want)
	}
	for url, want := range map[string]error{"https://api.example/v2": egress.OutsidePrefix, "https://other.example/": egress.NotListed, "https://a.wide.internal/": egress.NotGlobal} {
		if _, err := fetch(g, w.get(url)); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", url, err, want)
		}
	}
	equal(t, "the route of a public service", n.Survey(rules[5].Service).SentTo[0].Route, "")

	// Neither a name nor an address leads anywhere.
	for host, port := range map[string]uint16{"db.example": 5432, "127.0.0.1": own.Addr().(*net.TCPAddr).AddrPort().Port()} {
		if _, err := g.DialTCP(t.Context(), host, port); err == nil {
			t.Errorf("%s was dialled", host)
		}
	}
	contains(t, g.Failures(), "tcp://db.example:5432: a test has no network")
	contains(t, g.Failures(), tunnel+": a test has no network")

	other, err := egress.New(w.cfg)
	must(t, err)
	equal(t, "which is canned", [2]bool{n.IsCanned(), other.IsCanned()}, [2]bool{true, false})

	rules[0].Secrets = []string{"not a name"}
	if _, err := egress.Canned(rules, nil); err == nil {
		t.Error("a malformed secret was granted")
	}
}
