// Package egress is the one package that dials. A task picks a name; the host
// picks the address.
//
// A [Network] holds the caller's settings. A [Plan] adds what one step may
// call, and is made before any step runs. A [Session] carries that step's traffic.
//
// Errors from a Session are for the task, and say nothing of the caller's routes,
// proxy, addresses or secrets. All other text is for the caller.
package egress

import (
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/text"
)

const maxCAFile = 16 << 20

// A Resolver looks names up, as a *net.Resolver does.
type Resolver interface {
	LookupNetIP(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// A Dialer connects, as a *net.Dialer does. It is never given a name.
type Dialer interface {
	DialContext(ctx context.Context, network, address string) (net.Conn, error)
}

// Config is what the caller chose. No bundle has a say in it.
type Config struct {
	Routes  []string // SERVICE_URL=TARGET_URL
	CAFiles []string // PEM files of roots to trust beside the system's
	Proxy   string   // http[s]://[user:password@]host[:port]
	Secrets []string // NAME@HOST
	OAuth   []string // HOST=TOKEN_URL
	Retries int      // of each request, after a 429 or 503

	// Lasting is a random value that is kept with a lasting sandbox. With it, every
	// secret has a placeholder from the outset, which is the same at each start.
	Lasting string

	Notice    func(format string, args ...any) // hears of trouble with tokens; nil drops it
	LookupEnv func(string) (string, bool)      // where secrets come from; nil means os.LookupEnv
	Resolver  Resolver                         // nil means the system's
	Dialer    Dialer                           // nil means the system's
}

// A Network is a checked Config. It holds no connection and no DNS answer, and
// is safe for concurrent use. Once it has fetched a token, it renews it until Close.
type Network struct {
	routes []route
	grants []grant
	logins []*login
	proxy  *proxy
	roots  func() (*x509.CertPool, error)

	lasting string
	retries int
	notice  func(format string, args ...any)
	ctx     context.Context // done at Close
	cancel  context.CancelFunc

	dialer       Dialer
	callerNames  Resolver // for routes and the proxy
	serviceNames Resolver
	answer       Answer // in place of every connection, if it is canned
}

// New checks cfg. Its errors are of class fault.ErrInvalid.
func New(cfg Config) (*Network, error) {
	n := &Network{dialer: cfg.Dialer, callerNames: cfg.Resolver, serviceNames: cfg.Resolver, lasting: cfg.Lasting, retries: cfg.Retries, notice: cfg.Notice}
	if cfg.Retries < 0 || cfg.Retries > maxRetries {
		return nil, fault.Invalid("--retry must be from 0 to %d", maxRetries)
	}
	if cfg.Notice == nil {
		n.notice = func(string, ...any) {}
	}
	if cfg.Dialer == nil {
		n.dialer = new(net.Dialer)
	}
	if cfg.Resolver == nil {
		n.callerNames, n.serviceNames = net.DefaultResolver, rooted{net.DefaultResolver}
	}
	if cfg.LookupEnv == nil {
		cfg.LookupEnv = os.LookupEnv
	}
	var err error
	if n.routes, err = parseRoutes(cfg.Routes); err != nil {
		return nil, err
	}
	if n.grants, err = parseGrants(cfg.Secrets, cfg.LookupEnv); err != nil {
		return nil, err
	}
	if n.proxy, err = parseProxy(cfg.Proxy); err != nil {
		return nil, err
	}
	if err := n.parseLogins(cfg); err != nil {
		return nil, err
	}
	var extra []*x509.Certificate
	for _, path := range cfg.CAFiles {
		certs, err := readCertificates(path)
		if err != nil {
			return nil, fault.Invalid("--ca: %v (it takes certificates in PEM form)", err)
		}
		extra = append(extra, certs...)
	}
	n.roots = sync.OnceValues(func() (*x509.CertPool, error) {
		pool, err := x509.SystemCertPool()
		if err != nil {
			return nil, fmt.Errorf("reading the system's root certificates: %w", err)
		}
		for _, c := range extra {
			pool.AddCert(c)
		}
		return pool, nil
	})
	n.ctx, n.cancel = context.WithCancel(context.Background())
	return n, nil
}

func readCertificates(path string) ([]*x509.Certificate, error) {
	rest, err := text.ReadFile(path, maxCAFile)
	if err != nil {
		return nil, err
	}
	var certs []*x509.Certificate
	for {
		var block *pem.Block
		if block, rest = pem.Decode(rest); block == nil {
			break
		}
		if block.Type != "CERTIFICATE" {
			continue
		}
		c, err := x509.ParseCertificate(block.Bytes)
		if err != nil {
			return nil, fmt.Errorf("%s: certificate %d: %w", path, len(certs)+1, err)
		}
		certs = append(certs, c)
	}
	if certs == nil {
		return nil, fmt.Errorf("%s: no certificate found", path)
	}
	return certs, nil
}

// Proxied reports whether a proxy, not Cordon, picks the address of a service
// that has no route.
func (n *Network) Proxied() bool { return n.proxy != nil }

// Unused describes each route, secret and login that applies to none of services.
// A mistyped route leaves the real service in use, so ask before any step runs.
func (n *Network) Unused(services []policy.Service) []string {
	var urls, hosts, unused []string
	for _, s := range services {
		urls, hosts = append(urls, s.String()), append(hosts, hostPattern(s))
	}
	for _, r := range n.routes {
		takesLogin := func(l *login) bool { return r.from.Serves(l.origin) && policy.Under(r.from.Prefix(), pathOf(l.url)) }
		if !slices.ContainsFunc(services, r.touches) && !slices.ContainsFunc(n.logins, takesLogin) {
			unused = append(unused, fmt.Sprintf("--route %s matches no service%s", r.from, text.Suggest(r.from.String(), urls)))
		}
	}
	for _, g := range n.grants {
		if !slices.ContainsFunc(services, g.touches) {
			host := hostPattern(g.host)
			unused = append(unused, fmt.Sprintf("--secret %s@%s matches no service's host%s", g.name, host, text.Suggest(host, hosts)))
		}
	}
	for _, l := range n.logins {
		if host := hostPattern(l.host); !slices.ContainsFunc(services, l.touches) {
			unused = append(unused, fmt.Sprintf("--oauth %s matches no service's host%s", host, text.Suggest(host, hosts)))
		}
	}
	return unused
}
