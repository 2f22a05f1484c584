package egress_test

import (
	"fmt"
	"testing"

	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/policy"
)

func TestSurveyNamesRealDestinationsAndNoSecret(t *testing.T) {
	cfg := egress.Config{Proxy: "http://me:SECRET@proxy.example:3128",
		Routes: []string{"https://a.example=http://127.0.0.1:1/x", "https://a.example/v1/deep=http://127.0.0.1:2", "https://a.example/v=http://127.0.0.1:3",
			"https://b.test/part=http://127.0.0.1:4", "https://auth.test/a=http://127.0.0.1:5"},
		OAuth: []string{"a.example=https://auth.test/a/token?key=SECRET", "b.test=https://auth.test/b?key=SECRET"}}
	for url, want := range map[string]string{
		"https://a.example/v1": "[{http://127.0.0.1:2 https://a.example/v1/deep } {http://127.0.0.1:1/x/v1 https://a.example }] [{http://127.0.0.1:5/token https://auth.test/a }]",
		"https://b.test":       "[{http://127.0.0.1:4 https://b.test/part } {https://b.test  http://proxy.example:3128}] [{https://auth.test/b  http://proxy.example:3128}]",
		"https://*.c.test/v2":  "[{https://*.c.test/v2  http://proxy.example:3128}] []",
	} {
		s, _ := policy.ParseService(url)
		if e, err := cfg.Survey(s); fmt.Sprint(e.SentTo, e.TokensFrom) != want || e.Service != url || err != nil {
			t.Errorf("%s: got %v, %v", url, e, err)
		}
	}
	plain, _ := policy.ParseService("https://a.example")
	if e, err := (egress.Config{}).Survey(plain); fmt.Sprint(e.SentTo) != "[{https://a.example  }]" || err != nil {
		t.Errorf("with no route or proxy: got %v, %v", e, err)
	}
	for _, bad := range []egress.Config{{Routes: []string{"x"}}, {Proxy: "x"}, {OAuth: []string{"x"}}} {
		if _, err := bad.Survey(policy.Service{}); err == nil {
			t.Errorf("%+v was accepted", bad)
		}
	}
}

func TestGrantedReadsNoSecret(t *testing.T) {
	s, _ := policy.ParseService("https://a.b.test/v1")
	cfg := egress.Config{Secrets: []string{"UNSET_ONE@a.b.test", "UNSET_TWO@c.b.test", "UNSET_ALL@*.b.test"}}
	if got := fmt.Sprint(cfg.Granted(s)); got != "[UNSET_ONE UNSET_ALL]" {
		t.Errorf("got %s", got)
	}
}
