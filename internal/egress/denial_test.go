package egress_test

import (
	"fmt"
	"strings"
	"testing"

	"example.com/cordon/internal/egress"
)

func TestADenialSaysWhatWouldAllowIt(t *testing.T) {
	for d, want := range map[egress.Denial]string{
		{Reason: egress.NotGlobal}:                           " (only a --route leads there)",
		{Reason: egress.Method, Allow: "https://a.test"}:     " (it would have to be among the methods of https://a.test)",
		{Reason: egress.Method}:                              " (only a tcp:// service can carry it)",
		{Reason: egress.Body}:                                " (send it as a POST, or list no methods for the service)",
		{Reason: egress.UnsafePath}:                          " (remove its dot segments, or use a --route with no path on either side)",
		{Reason: egress.UnsafePath, Allow: "https://a.test"}: " (the service https://a.test would allow it)",
		{Reason: egress.RequestCap}:                          "",
	} {
		d.Request = "PUT x"
		equal(t, "denial", d.String(), "denied PUT x: "+string(d.Reason)+want)
	}
}

func TestAConnectionWithNoRequestIsJudged(t *testing.T) {
	for _, c := range []struct {
		authority, serverName string
		want                  egress.Reason
	}{
		{"a.test", "", ""},
		{"a.test", "A.test", ""},
		{"a.test:0", "", egress.Malformed},
		{"a.test", "b.test", egress.HostMismatch},
		{"b.test", "b.test", egress.NotListed},
	} {
		w := newWorld(t)
		equal(t, c.authority+" denied", w.open("https://a.test/v1").Judge("https", c.authority, c.serverName), c.want != "")
		var told egress.Reason
		for _, d := range w.denials {
			told += d.Reason
		}
		equal(t, c.authority, told, c.want)
	}
}

func TestFailuresAreFewAndDistinct(t *testing.T) {
	w := newWorld(t)
	g := w.open()
	for i := range 40 {
		g.NoteUnserved(w.rules(fmt.Sprintf("https://a%d.test", i/2))[0].Service, "if it must")
	}
	if got := g.Failures(); len(got) != 8 || !strings.HasSuffix(got[7], "allow tcp://a7.test:443 instead") {
		t.Errorf("got %q", got)
	}
}

func TestUsageAdds(t *testing.T) {
	var total egress.Usage
	for range 2 {
		total.Add(egress.Usage{Denials: 1, Services: map[string]egress.Traffic{"a": {Requests: 1, Sent: 2, Received: 3}}})
	}
	equal(t, "total", fmt.Sprint(total), "{map[a:{2 4 6}] 2}")
}

func TestDenialsAreCountedWithNoOneListening(t *testing.T) {
	w := newWorld(t)
	p, err := w.prepare(nil)
	must(t, err)
	g := p.Open(roomy, nil)
	_, err = fetch(g, w.get("https://a.test"))
	equal(t, "error", err, error(egress.NotListed))
	equal(t, "denials", g.Close().Denials, 1)
}
