package egress

import (
	"context"
	"crypto/x509"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"example.com/cordon/internal/policy"
)

const parallelLookups = 16

// A Rule is one service that a step may call.
type Rule struct {
	Service policy.Service
	Methods []string // none means any but CONNECT and TRACE, as in a contract
	Secrets []string // names that the caller must have granted for its host
}

// A Plan is what one step may call, with its fixed names resolved. It does not
// change, so any number of sessions can be opened from it.
type Plan struct {
	network  *Network
	rules    []Rule
	grants   []grant
	logins   []*login
	roots    *x509.CertPool    // nil if no connection will use TLS
	services map[string]answer // by host, and checked
	callers  map[string]answer // by host, for routes and the proxy
}

// Prepare does all that a step's egress needs before the first step runs. A
// name that does not resolve, or is not global, fails only the requests to it.
// A secret that is asked for and not granted is an error of class fault.ErrRefused,
// and so is a login that its server refuses.
func (n *Network) Prepare(ctx context.Context, rules []Rule) (*Plan, error) {
	p := &Plan{network: n, rules: slices.Clone(rules)}
	for _, g := range n.grants {
		if n.lasting != "" || slices.ContainsFunc(rules, func(r Rule) bool { return g.touches(r.Service) }) {
			p.grants = append(p.grants, g)
		}
	}
	if len(rules) == 0 {
		return p, nil
	}
	var services, callers []string
	var needTLS bool
	for _, rule := range rules {
		s, routed := rule.Service, false
		for _, r := range n.routes {
			if r.touches(s) {
				callers = append(callers, r.to.Host())
				needTLS = needTLS || r.to.Scheme() == policy.HTTPS
				routed = routed || r.covers(s)
			}
		}
		if err := n.checkSecrets(rule, routed); err != nil {
			return nil, err
		}
		if routed {
			continue
		}
		needTLS = needTLS || s.Scheme() == policy.HTTPS
		if n.proxy != nil {
			callers = append(callers, n.proxy.at.Host())
			needTLS = needTLS || n.proxy.at.Scheme() == policy.HTTPS
		} else if !s.Wildcard() {
			services = append(services, s.Host())
		}
	}
	for _, l := range n.logins {
		if slices.ContainsFunc(rules, func(r Rule) bool { return l.touches(r.Service) }) {
			if err := n.logIn(ctx, l); err != nil {
				return nil, err
			}
			p.logins = append(p.logins, l)
		}
	}

	var group errgroup.Group
	group.SetLimit(parallelLookups)
	if needTLS {
		group.Go(func() (err error) {
			p.roots, err = n.roots()
			return err
		})
	}
	p.services = resolveAll(&group, services, func(host string) answer { return n.lookupService(ctx, host) })
	p.callers = resolveAll(&group, callers, func(host string) answer { return lookup(ctx, n.callerNames, host) })
	if err := group.Wait(); err != nil {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return p, nil
}

// resolveAll returns a map that is complete once group is done.
func resolveAll(group *errgroup.Group, hosts []string, resolve func(string) answer) map[string]answer {
	var mu sync.Mutex
	answers := map[string]answer{}
	slices.Sort(hosts)
	for _, host := range slices.Compact(hosts) {
		group.Go(func() error {
			a := resolve(host)
			mu.Lock()
			defer mu.Unlock()
			answers[host] = a
			return nil
		})
	}
	return answers
}
