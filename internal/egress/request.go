package egress

import (
	"cmp"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"example.com/cordon/internal/policy"
)

// maxHead bounds a request's URL and headers, and a response's headers.
const maxHead = 256 << 10

// A verdict is a plan's decision on one request or tunnel. The zero verdict denies.
type verdict struct {
	admitted bool
	reason   Reason // why not
	allow    string // for the Denial

	call
	rule Rule
	to   destination
}

// A call is all that a plan judges of a well-formed request or tunnel.
type call struct {
	origin    policy.Service
	path      string
	methods   []string
	strayBody bool // on a GET or HEAD
}

// decide judges a request. It does no I/O, so a denied name is never looked up.
func (p *Plan) decide(req *http.Request) verdict {
	if !wellFormed(req) {
		return verdict{reason: Malformed}
	}
	origin, err := policy.ParseOrigin(req.URL.Scheme, req.URL.Host)
	if err != nil || origin.Scheme() == policy.TCP {
		return verdict{reason: Malformed}
	}
	if !namesAgree(req, origin) {
		return verdict{reason: HostMismatch}
	}
	methods := methodsOf(req)
	if slices.ContainsFunc(methods, neverAllowed) {
		return verdict{reason: Method}
	}
	v := p.admit(call{origin, strings.TrimPrefix(pathOf(req.URL), wholeServer), methods, bodiless(req) && req.ContentLength > 0})
	// A body of unknown length is watched only under a rule that forbids it now.
	v.strayBody = bodiless(req) && hasBody(req) && !v.forbidsBody(req)
	return v
}

func (p *Plan) admit(c call) verdict {
	v := p.match(c.origin, c.path)
	if !v.admitted {
		return v
	}
	for _, m := range c.methods {
		if len(v.rule.Methods) > 0 && !slices.Contains(v.rule.Methods, m) {
			return verdict{reason: Method, allow: v.rule.Service.String()}
		}
	}
	if len(v.rule.Methods) > 0 && c.strayBody {
		return verdict{reason: Body}
	}
	v.call = c
	return v
}

// forbidsBody is true of a GET or HEAD to a service that lists its methods. A
// server may read such a body as a second request, whose method no one checked.
func (v verdict) forbidsBody(req *http.Request) bool {
	return len(v.rule.Methods) > 0 && bodiless(req)
}

// private reports whether the request may carry a secret or a token.
func (v verdict) private() bool { return v.to.routed || v.origin.Scheme() == policy.HTTPS }

// match finds the rule for a path at origin, and where the request then goes.
func (p *Plan) match(origin policy.Service, path string) verdict {
	miss := verdict{reason: NotListed, allow: origin.String()}
	for _, rule := range p.rules {
		s := rule.Service
		if !s.Serves(origin) {
			continue
		}
		if !policy.Under(s.Prefix(), path) {
			miss.reason = OutsidePrefix
			continue
		}
		to, confined := p.network.destination(origin, path)
		switch {
		case !s.Admits(origin, path):
			return verdict{reason: UnsafePath, allow: origin.String()}
		case !confined:
			return verdict{reason: UnsafePath}
		case !to.routed && (local(origin.Host()) || p.services[origin.Host()].denied()):
			return verdict{reason: NotGlobal}
		}
		return verdict{admitted: true, rule: rule, to: to}
	}
	return miss
}

func wellFormed(req *http.Request) bool {
	return validTarget(req) && headSize(req) <= maxHead && validFields(req.Header) && validFields(req.Trailer) &&
		httpguts.ValidHeaderFieldName(methodOf(req)) // a method is a token too
}

// namesAgree reports whether every name that req gives its server is origin.
func namesAgree(req *http.Request, origin policy.Service) bool {
	authorities := []string{req.Host}
	for name, values := range req.Header {
		if strings.EqualFold(name, "Host") {
			authorities = append(authorities, values...)
		}
	}
	if req.TLS != nil && req.TLS.ServerName != "" {
		authorities = append(authorities, hostPort(req.TLS.ServerName, origin.Port()))
	}
	for _, a := range authorities {
		if a == "" || a == req.URL.Host {
			continue
		}
		if other, err := policy.ParseOrigin(origin.Scheme(), a); err != nil || other != origin {
			return false
		}
	}
	return true
}

func methodOf(req *http.Request) string { return cmp.Or(req.Method, http.MethodGet) }

// methodsOf returns every method that a server might take req to have.
func methodsOf(req *http.Request) []string {
	methods := []string{methodOf(req)}
	for name, values := range req.Header {
		if slices.Contains(overrides, folded(name)) {
			for _, v := range values {
				methods = append(methods, strings.ToUpper(strings.TrimSpace(v)))
			}
		}
	}
	for pair := range strings.FieldsFuncSeq(req.URL.RawQuery, func(r rune) bool { return r == '&' || r == ';' }) {
		key, v, _ := strings.Cut(pair, "=")
		// PHP reads a dot in a key as an underscore, and drops leading spaces.
		if key, _ = url.QueryUnescape(key); folded(strings.TrimSpace(key)) == "-method" {
			v, _ = url.QueryUnescape(v)
			methods = append(methods, strings.ToUpper(v))
		}
	}
	return methods
}

// neverAllowed is true of methods that open a tunnel, or echo the request with
// its secrets.
func neverAllowed(method string) bool {
	return slices.Contains([]string{http.MethodConnect, http.MethodTrace, "TRACK"}, strings.ToUpper(method))
}

// bodiless is true of requests whose body a server may leave unread, and then
// take for a second request that no one checked.
func bodiless(req *http.Request) bool {
	m := methodOf(req)
	return strings.EqualFold(m, http.MethodGet) || strings.EqualFold(m, http.MethodHead)
}

// headSize counts what the task put in req apart from its body.
func headSize(req *http.Request) int64 {
	return int64(len(methodOf(req))+len(req.URL.Host)+len(pathOf(req.URL))+len(req.URL.RawQuery)) + headerSize(req.Header) + namesSize(req.Trailer)
}

// outgoing builds the request to send from the checked parts of req, so that
// nothing unchecked can come along.
func (x *exchange) outgoing(req *http.Request, v verdict) *http.Request {
	h := head{path: v.to.path, query: req.URL.RawQuery, header: x.requestHeader(req)}
	if v.private() {
		x.plan.swapSecrets(&h, v.origin)
	}
	x.authorize(&h, v)
	x.noteUnswapped(h)
	if pathOf(req.URL) == wholeServer {
		h.path = cmp.Or(h.path, wholeServer)
	}
	out := &http.Request{
		ProtoMajor: 1, ProtoMinor: 1, // or the transport would not wait for 100 Continue
		Method: methodOf(req),
		URL:    exactURL(v.to.at, h.path),
		Header: respelled(h.header, req.Header),
		// A server may answer these without reading the body, and must not take that for a second request.
		Close: bodiless(req) && req.ContentLength > 0 || h.header.Get("Expect") != "",
	}
	out.URL.RawQuery, out.URL.ForceQuery = h.query, req.URL.ForceQuery
	return out.WithContext(httptrace.WithClientTrace(x.ctx, &httptrace.ClientTrace{GotConn: x.gotConn}))
}

// A head holds the parts of a request in which secrets are swapped.
type head struct {
	path, query string
	header      http.Header
}
