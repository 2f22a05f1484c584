package egress

import (
	"cmp"
	"regexp"
	"slices"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/policy"
)

// A route is the caller's own redirect. It changes where an admitted request
// goes, and admits nothing.
type route struct{ from, to policy.Service }

// routeSyntax splits at the "=" before a scheme, since a path may hold others.
var routeSyntax = regexp.MustCompile(`^(.*?)=([A-Za-z]+://.*)$`)

// parseRoutes returns the most specific route first.
func parseRoutes(specs []string) ([]route, error) {
	var routes []route
	for _, spec := range specs {
		m := routeSyntax.FindStringSubmatch(spec)
		if m == nil {
			return nil, fault.Invalid("--route %q: write SERVICE_URL=TARGET_URL, as in https://api.example.com=http://127.0.0.1:8080", spec)
		}
		from, errFrom := policy.ParseService(m[1])
		to, errTo := policy.ParseService(m[2])
		switch err := cmp.Or(errFrom, errTo); {
		case err != nil:
			return nil, fault.Invalid("--route: %v", err)
		case to.Wildcard():
			return nil, fault.Invalid("--route %q: the target must be one host, with no *", spec)
		case (from.Scheme() == policy.TCP) != (to.Scheme() == policy.TCP):
			return nil, fault.Invalid("--route %q: both sides must be tcp://, or neither", spec)
		case slices.ContainsFunc(routes, func(r route) bool { return r.from == from && r.to != to }):
			return nil, fault.Invalid("--route: %s has two targets; keep one", from)
		}
		routes = append(routes, route{from, to})
	}
	// Of two patterns that match one name, the longer is the narrower.
	slices.SortStableFunc(routes, func(a, b route) int {
		return cmp.Or(len(b.from.Host())-len(a.from.Host()), len(b.from.Prefix())-len(a.from.Prefix()))
	})
	return routes, nil
}

// touches reports whether r takes some request to s.
func (r route) touches(s policy.Service) bool {
	return r.from.Scheme() == s.Scheme() && r.from.Overlaps(s)
}

// covers reports whether r takes every request to s.
func (r route) covers(s policy.Service) bool {
	return r.from.Serves(s) && policy.Under(r.from.Prefix(), s.Prefix())
}

// A destination is where an admitted request really goes.
type destination struct {
	at     policy.Service // its scheme, host and port
	path   string
	routed bool
}

// destination applies the first route that matches. It reports false for a
// path that could leave either of that route's prefixes.
func (n *Network) destination(origin policy.Service, path string) (destination, bool) {
	for _, r := range n.routes {
		if rest, under := policy.CutPrefix(r.from.Prefix(), path); under && r.from.Serves(origin) {
			d := destination{at: r.to, path: r.to.Prefix() + rest, routed: true}
			return d, r.from.Admits(origin, path) && r.to.Admits(r.to, d.path)
		}
	}
	return destination{at: origin, path: path}, true
}
