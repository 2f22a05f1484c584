package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"
)

const lookupTimeout = 10 * time.Second

var (
	globalIPv6 = netip.MustParsePrefix("2000::/3")

	// special is IANA's special-purpose registries, multicast, and the address
	// at which an Azure VM reaches its own host.
	special = prefixes(`
		0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12
		192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15
		198.51.100.0/24 203.0.113.0/24 224.0.0.0/4 240.0.0.0/4 168.63.129.16/32
		2001::/23 2001:db8::/32 2002::/16 3fff::/20`)

	localSuffixes = []string{".localhost", ".localdomain", ".local", ".internal", ".home.arpa"}
)

func prefixes(list string) (all []netip.Prefix) {
	for _, p := range strings.Fields(list) {
		all = append(all, netip.MustParsePrefix(p))
	}
	return all
}

func notGlobal(a netip.Addr) bool {
	return !a.Is4() && !globalIPv6.Contains(a) ||
		slices.ContainsFunc(special, func(p netip.Prefix) bool { return p.Contains(a) })
}

// local reports whether host is known not to be global without looking it up.
// Behind a proxy, this is the only address check that Cordon can make.
func local(host string) bool {
	if a, err := netip.ParseAddr(host); err == nil {
		return notGlobal(a)
	}
	return !strings.Contains(host, ".") ||
		slices.ContainsFunc(localSuffixes, func(s string) bool { return strings.HasSuffix(host, s) })
}

// rooted keeps the caller's search domains from being added to a name.
type rooted struct{ Resolver }

func (r rooted) LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error) {
	return r.Resolver.LookupNetIP(ctx, network, host+".")
}

// An answer is the addresses to dial for a host, or why there are none.
type answer struct {
	addrs []netip.Addr
	err   error
}

// lookup resolves host and checks nothing.
func lookup(ctx context.Context, r Resolver, host string) answer {
	if a, err := netip.ParseAddr(host); err == nil {
		return answer{addrs: []netip.Addr{a}}
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	found, err := r.LookupNetIP(ctx, "ip", host)
	if err == nil && len(found) == 0 {
		err = &net.DNSError{Err: "no addresses", Name: host}
	}
	if err != nil {
		return answer{err: err}
	}
	var a answer
	for _, addr := range found {
		a.addrs = append(a.addrs, addr.Unmap()) // Go's resolver may return IPv4 in mapped form
	}
	return a
}

// lookupService resolves a host that an author or task chose. One address that
// is not global spoils the whole answer.
func (n *Network) lookupService(ctx context.Context, host string) answer {
	if local(host) {
		return answer{err: NotGlobal}
	}
	a := lookup(ctx, n.serviceNames, host)
	if slices.ContainsFunc(a.addrs, notGlobal) {
		return answer{err: NotGlobal}
	}
	return a
}

func (a answer) denied() bool { return errors.Is(a.err, ErrDenied) }
