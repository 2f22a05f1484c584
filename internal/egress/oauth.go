package egress

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/policy"
)

// A login is one --oauth: a host, and how to get the tokens that go to it.
type login struct {
	host    policy.Service
	origin  policy.Service // of the token URL
	url     *url.URL
	account account
	tokens  *tokens
	renewal
}

// An account is what the environment says of the caller.
type account struct{ id, secret, scope, refresh, refreshFile string }

const envPrefix = "CORDON_OAUTH_"

var (
	loginSyntax = regexp.MustCompile(`^([^/:=*]+|\[[^/=]+\])=(https?://[^@#]+)$`)
	notInEnv    = regexp.MustCompile(`[^A-Z0-9]`)
)

// ownPrefix starts the names of the variables for one host.
func (l *login) ownPrefix() string {
	return envPrefix + notInEnv.ReplaceAllString(strings.ToUpper(l.host.Host()), "_") + "_"
}

// parseLogins follows parseRoutes.
func (n *Network) parseLogins(cfg Config) error {
	for _, spec := range slices.Compact(slices.Sorted(slices.Values(cfg.OAuth))) {
		l, err := n.parseLogin(spec)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(n.logins, func(other *login) bool { return other.ownPrefix() == l.ownPrefix() }) {
			return fault.Invalid("--oauth: two of them would read %sCLIENT_ID; keep one", l.ownPrefix())
		}
		n.logins = append(n.logins, l)
	}
	for _, l := range n.logins {
		// One vendor's secret must not go to another's token URL.
		shared := !slices.ContainsFunc(n.logins, func(other *login) bool { return *other.url != *l.url })
		if err := l.readAccount(cfg.LookupEnv, shared); err != nil {
			return fault.Invalid("--oauth %s: %w", hostPattern(l.host), err)
		}
		l.tokens = tokensFor(fmt.Sprintf("%q %q %q %q", l.url, l.account, cfg.Routes, cfg.Proxy))
	}
	return nil
}

// parseLogin does not quote spec, which may hold a pasted secret.
func (n *Network) parseLogin(spec string) (l *login, err error) {
	malformed := fault.Invalid("--oauth takes HOST=TOKEN_URL, as in api.example.com=https://auth.example.com/token: one host with no scheme, port or path, and a URL with no user name or #")
	m := loginSyntax.FindStringSubmatch(spec)
	if m == nil {
		return nil, malformed
	}
	l = new(login)
	if l.url, err = url.Parse(m[2]); err != nil {
		return nil, malformed
	}
	l.origin, err = policy.ParseOrigin(l.url.Scheme, l.url.Host)
	host, errHost := policy.ParseOrigin(policy.HTTPS, m[1])
	if l.host = host; cmp.Or(err, errHost) != nil {
		return nil, malformed
	}
	addr, _ := l.origin.Addr()
	if l.origin.Scheme() == policy.HTTP && !addr.IsLoopback() && l.origin.Host() != "localhost" && !l.destination(n).routed {
		return nil, fault.Invalid("--oauth %s: your secret is never sent unencrypted; use an https token URL, or add a --route for it", hostPattern(l.host))
	}
	return l, nil
}

func (l *login) destination(n *Network) destination {
	to, _ := n.destination(l.origin, pathOf(l.url)) // the caller wrote the path, so it needs no confining
	return to
}

// readAccount takes all from the host's own variables, or if it may, all from the shared ones.
func (l *login) readAccount(lookupEnv func(string) (string, bool), shared bool) error {
	prefix := l.ownPrefix()
	get := func(name string) string {
		value, _ := lookupEnv(prefix + name)
		return strings.TrimSpace(value)
	}
	if shared && get("CLIENT_ID") == "" {
		prefix = envPrefix
	}
	a := account{get("CLIENT_ID"), get("CLIENT_SECRET"), get("SCOPE"), get("REFRESH_TOKEN"), get("REFRESH_TOKEN_FILE")}
	switch l.account = a; {
	case a.id == "" || a.secret+a.refresh+a.refreshFile == "":
		return fmt.Errorf("export %sCLIENT_ID, with %[1]sCLIENT_SECRET, %[1]sREFRESH_TOKEN or both", prefix)
	case a.refresh != "" && a.refreshFile != "":
		return fmt.Errorf("both %sREFRESH_TOKEN and %[1]sREFRESH_TOKEN_FILE are set; keep one", prefix)
	}
	return nil
}

func (l *login) touches(s policy.Service) bool {
	return s.Scheme() != policy.TCP && s.CoversHost(l.host)
}

// authorize puts the current token for a request's host in place of any Authorization. It never fetches one.
func (x *exchange) authorize(h *head, v verdict) {
	for _, l := range x.plan.logins {
		switch {
		case !l.host.CoversHost(v.origin):
		case v.private():
			h.header.Set("Authorization", *l.tokens.header.Load())
		default:
			x.note("the token of --oauth was left out, since it goes only over https or a --route")
		}
	}
}
