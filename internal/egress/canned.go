package egress

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/netip"
)

// An Answer replies to a request that has passed every check, and has its secrets in
// place. It may be called from any goroutine. To the task, an error is a broken connection.
type Answer func(step string, req *http.Request) (*http.Response, error)

// Canned returns a network for these rules that can neither look a name up nor dial.
// Each secret that they ask for has the value test-NAME.
func Canned(rules []Rule, answer Answer) (*Network, error) {
	cfg := Config{Resolver: offline{}, Dialer: offline{}, LookupEnv: func(name string) (string, bool) { return "test-" + name, true }}
	for _, r := range rules {
		for _, name := range r.Secrets {
			cfg.Secrets = append(cfg.Secrets, name+"@"+hostPattern(r.Service))
		}
		if local(r.Service.Host()) && !r.Service.Wildcard() { // which a caller reaches by a route
			cfg.Routes = append(cfg.Routes, r.Service.String()+"="+r.Service.String())
		}
	}
	n, err := New(cfg)
	if err != nil {
		return nil, err
	}
	n.answer = answer
	return n, nil
}

// IsCanned reports whether Canned made n.
func (n *Network) IsCanned() bool { return n.answer != nil }

var errOffline = errors.New("a test has no network")

type offline struct{}

func (offline) LookupNetIP(context.Context, string, string) ([]netip.Addr, error) {
	return nil, errOffline
}

func (offline) DialContext(context.Context, string, string) (net.Conn, error) { return nil, errOffline }
