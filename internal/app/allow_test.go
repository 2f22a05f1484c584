package app

import (
	"slices"
	"strings"
	"testing"

	"example.com/cordon/internal/egress"
)

func TestAllowedServices(t *testing.T) {
	for hosts, want := range map[string]string{
		"API.example.com api.example.com:443":           "https://api.example.com",
		"a.example.com *.example.com example.com":       "https://*.example.com https://example.com",
		"example.com/v1 example.com/v1/x example.com/v": "https://example.com/v https://example.com/v1",
		"tcp://git.example.com:22 http://example.com":   "http://example.com tcp://git.example.com:22",
		"tcp://example.com:443 example.com":             "overlaps",
		"user@example.com":                              "--allow-host: ",
	} {
		services, err := allowedServices(strings.Fields(hosts))
		var urls []string
		for _, s := range services {
			urls = append(urls, s.URL)
		}
		slices.Sort(urls)
		if got := strings.Join(urls, " "); got != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%s: got %s, %v", hosts, got, err)
		}
	}
}

func TestDenialsAreShownOnceAndCanBePasted(t *testing.T) {
	var out strings.Builder
	var ds denials
	log := &logger{w: &out}
	for _, d := range []egress.Denial{
		{Reason: egress.NotListed, Request: "GET https://a.example/1", Allow: "https://a.example"},
		{Reason: egress.NotListed, Request: "GET https://a.example/2", Allow: "https://a.example"},
		{Reason: egress.OutsidePrefix, Request: "GET https://b.example/x", Allow: "https://b.example/$(id)'"},
	} {
		ds.ofCommand(d, log)
	}
	ds.sumUp(3, log)
	if got := out.String(); strings.Count(got, "\n") != 3 || !strings.HasSuffix(got, `add: --allow-host a.example --allow-host 'b.example/$(id)'\'''`+"\n") {
		t.Errorf("got %s", got)
	}
}
