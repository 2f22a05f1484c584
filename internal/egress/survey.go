package egress

import (
	"cmp"

	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/receipt"
)

// Survey returns where requests to s can go, in the order in which that is decided, and where its tokens come from.
func (n *Network) Survey(s policy.Service) receipt.Exposure {
	e := receipt.Exposure{Service: s.String(), SentTo: n.destinations(s, s.Prefix(), func(r route) bool { return r.touches(s) })}
	for _, l := range n.logins {
		if path := pathOf(l.url); l.touches(s) {
			e.TokensFrom = append(e.TokensFrom, n.destinations(l.origin, path, func(route) bool { return false })...)
		}
	}
	return e
}

// destinations lists those of the requests under path at s. partly picks the routes that take only some of them.
func (n *Network) destinations(s policy.Service, path string, partly func(route) bool) (all []receipt.Destination) {
	for _, r := range n.routes {
		if rest, under := policy.CutPrefix(r.from.Prefix(), path); under && r.from.Serves(s) {
			return append(all, receipt.Destination{URL: r.to.String() + rest, Route: r.from.String()})
		}
		if partly(r) {
			all = append(all, receipt.Destination{URL: r.to.String(), Route: r.from.String()})
		}
	}
	direct := receipt.Destination{URL: s.String() + path[len(s.Prefix()):]}
	if n.proxy != nil {
		direct.Proxy = n.proxy.at.String()
	}
	return append(all, direct)
}

// Survey is that of the Network that cfg would make. It reads no secret or file.
func (cfg Config) Survey(s policy.Service) (receipt.Exposure, error) {
	routes, errRoutes := parseRoutes(cfg.Routes)
	proxy, errProxy := parseProxy(cfg.Proxy)
	if err := cmp.Or(errRoutes, errProxy); err != nil {
		return receipt.Exposure{}, err
	}
	n := &Network{routes: routes, proxy: proxy}
	for _, spec := range cfg.OAuth {
		l, err := n.parseLogin(spec)
		if err != nil {
			return receipt.Exposure{}, err
		}
		n.logins = append(n.logins, l)
	}
	return n.Survey(s), nil
}

// Granted returns the names of the secrets that a step which may call s could send there. It
// reads no secret, and returns none if a grant is malformed, since New then fails.
func (cfg Config) Granted(s policy.Service) (names []string) {
	grants, _ := parseGrants(cfg.Secrets, func(name string) (string, bool) { return name, true })
	for _, g := range grants {
		if g.touches(s) {
			names = append(names, g.name)
		}
	}
	return names
}
