package egress

import (
	"bytes"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/policy"
)

// A grant lets one secret go to one host, or to the names below one.
type grant struct {
	name  string
	host  policy.Service
	value string
}

var grantSyntax = regexp.MustCompile(`^([A-Za-z_][A-Za-z0-9_]*)@([^/:]+|\[[^/]+\])$`)

// parseGrants does not quote a malformed grant: it may be a pasted value.
func parseGrants(specs []string, lookupEnv func(string) (string, bool)) ([]grant, error) {
	var grants []grant
	for _, spec := range specs {
		m := grantSyntax.FindStringSubmatch(spec)
		if m == nil {
			return nil, fault.Invalid("--secret takes NAME@HOST, as in API_KEY@api.example.com: the name of an environment variable, and a host with no scheme, port or path")
		}
		name := m[1]
		host, err := policy.ParseService("https://" + m[2])
		if err != nil {
			return nil, fault.Invalid("--secret %s: after the @ must come a host, such as api.example.com or *.example.com", name)
		}
		value, _ := lookupEnv(name)
		if value == "" {
			return nil, fault.Invalid("--secret %s: the environment variable %s is empty or not set; export it first", spec, name)
		}
		if strings.ContainsFunc(value, unicode.IsControl) {
			return nil, fault.Invalid("--secret %s: $%s holds a line break or other control character, which a header cannot carry; remove it", spec, name)
		}
		grants = append(grants, grant{name, host, value})
	}
	return grants, nil
}

// touches reports whether g is for a host of s.
func (g grant) touches(s policy.Service) bool {
	return g.host.CoversHost(s) || s.CoversHost(g.host)
}

// hostPattern writes the HOST of a grant for all of s.
func hostPattern(s policy.Service) string {
	if s.Wildcard() {
		return "*." + s.Host()
	}
	if strings.Contains(s.Host(), ":") {
		return "[" + s.Host() + "]"
	}
	return s.Host()
}

// checkSecrets refuses a rule whose secrets could not be delivered.
func (n *Network) checkSecrets(r Rule, routed bool) error {
	for _, name := range r.Secrets {
		switch s := r.Service; {
		case s.Scheme() == policy.TCP:
			return fault.Refused("%s asks for the secret %q, but a tunnel cannot carry one; the author must use https", s, name)
		case s.Scheme() == policy.HTTP && !routed:
			return fault.Refused("%s asks for the secret %q, which is never sent unencrypted; the author must use https, or you can add a --route for it", s, name)
		case !slices.ContainsFunc(n.grants, func(g grant) bool { return g.name == name && g.touches(s) }):
			return fault.Refused("%s asks for the secret %q; to grant it, set that environment variable and add --secret %s@%s", s, name, name, hostPattern(s))
		}
	}
	return nil
}

// maxPlaceholder is no less than the length of a placeholder.
const maxPlaceholder = 64

// placeholder makes one for a name. It owes nothing to the value, and needs no
// escaping in a header, URL or shell.
func (n *Network) placeholder(name string) string {
	const prefix = "cordon_secret_"
	if n.lasting == "" {
		return prefix + rand.Text()
	}
	mac := hmac.New(sha256.New, []byte(n.lasting))
	mac.Write([]byte(name))
	return prefix + base32.StdEncoding.EncodeToString(mac.Sum(nil))[:26] // as long as a random one
}

// Env returns NAME=placeholder, sorted, for each secret granted to a host that
// the step may call, or with Config.Lasting, for every secret.
func (s *Session) Env() []string {
	var env []string
	for name, placeholder := range s.plan.Load().placeholders {
		env = append(env, name+"="+placeholder)
	}
	slices.Sort(env)
	return env
}

// swapSecrets puts the secrets granted to origin in place of their placeholders.
func (c *course) swapSecrets(h *head, origin policy.Service) {
	var plain, inQuery, inPath []string
	for _, g := range c.grants {
		if g.host.CoversHost(origin) {
			p := c.placeholders[g.name]
			plain = append(plain, p, g.value)
			inQuery = append(inQuery, p, strings.ReplaceAll(url.QueryEscape(g.value), "+", "%20"))
			if segment := url.PathEscape(g.value); policy.Confined(segment) {
				inPath = append(inPath, p, segment)
			}
		}
	}
	if plain == nil {
		return
	}
	h.path = swapInPath(h.path, strings.NewReplacer(inPath...))
	h.query = strings.NewReplacer(inQuery...).Replace(h.query)
	swap := strings.NewReplacer(plain...)
	for name, values := range h.header {
		for i, v := range values {
			values[i] = swap.Replace(v)
			if scheme, encoded, _ := strings.Cut(v, " "); name == "Authorization" && strings.EqualFold(scheme, "Basic") {
				if pair, err := base64.StdEncoding.DecodeString(strings.TrimSpace(encoded)); err == nil {
					values[i] = scheme + " " + base64.StdEncoding.EncodeToString([]byte(swap.Replace(string(pair))))
				}
			}
		}
	}
}

var (
	unescapedSegment = regexp.MustCompile(`^[\w.~!$&'()*+,;=:@-]*$`)
	twoDots          = regexp.MustCompile(`\.\+*\.`) // a server may read + as a space, and drop it
)

// swapInPath leaves the placeholder in a segment whose other text could join with
// the secret to make a dot segment. Checking the path after the swap would not
// do: a denial would tell the task how the secret begins.
func swapInPath(path string, swap *strings.Replacer) string {
	segments := strings.Split(path, "/")
	for i, s := range segments {
		if unescapedSegment.MatchString(s) && !twoDots.MatchString(s) {
			segments[i] = swap.Replace(s)
		}
	}
	return strings.Join(segments, "/")
}

// noteUnswapped tells the caller of each placeholder that is still in h.
func (x *exchange) noteUnswapped(h head) {
	const remedy = "a value goes only to the host of its --secret, over https or a --route, and in a path only beside plain text"
	x.notePlaceholders([]byte(h.path+"?"+h.query), "URL", remedy)
	for _, values := range h.header {
		x.notePlaceholders([]byte(strings.Join(values, ",")), "headers", remedy)
	}
}

// notePlaceholders tells the caller of each placeholder in what is sent. The
// service will answer only that the key is wrong.
func (x *exchange) notePlaceholders(sent []byte, part, remedy string) {
	for name, placeholder := range x.plan.placeholders {
		if bytes.Contains(sent, []byte(placeholder)) {
			x.note("the placeholder of the secret " + name + " left in a request's " + part + ", not its value; " + remedy)
		}
	}
}
