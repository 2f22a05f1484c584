package cordon

import (
	"slices"
	"strings"
	"testing"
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
