// Package policy decides what a contract may ask for, and which requests a
// service admits. It does no I/O.
package policy

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// The schemes of a service.
const (
	HTTPS = "https"
	HTTP  = "http"
	TCP   = "tcp"
)

const maxServiceURL = 2048

// A Service is a normalised service URL. Two spellings of one URL compare
// equal. The zero Service admits nothing.
type Service struct {
	scheme   string
	host     string // without "*." or brackets
	prefix   string // "" or "/a/b", percent-encoded
	port     uint16
	wildcard bool
}

// ParseService reads https://host[:port][/prefix], the same with http, or
// tcp://host:port. A host of the form *.name stands for every name below name.
func ParseService(raw string) (Service, error) {
	if len(raw) > maxServiceURL {
		return Service{}, fmt.Errorf("service URL %.40q... is longer than %d bytes", raw, maxServiceURL)
	}
	s, err := parseService(raw)
	if err != nil {
		return Service{}, fmt.Errorf("service URL %q: %w", raw, err)
	}
	return s, nil
}

// ParseAllowed reads an --allow-host: a service URL, or a host or *.host, which is then for HTTPS.
func ParseAllowed(typed string) (Service, error) {
	if typed = strings.TrimSpace(typed); !strings.Contains(typed, "://") {
		typed = "https://" + typed
	}
	return ParseService(typed)
}

func parseService(raw string) (Service, error) {
	scheme, rest, ok := strings.Cut(raw, "://")
	if !ok {
		return Service{}, errors.New("start it with https://, http:// or tcp://")
	}
	if strings.ContainsAny(rest, "?#") {
		return Service{}, errors.New("a service has no query or fragment; remove everything from the ? or #")
	}
	authority, path, _ := strings.Cut(rest, "/")
	authority, wildcard := strings.CutPrefix(authority, "*.")
	s, err := ParseOrigin(scheme, authority)
	if err != nil {
		return Service{}, err
	}
	if _, isAddr := s.Addr(); wildcard && (isAddr || !strings.Contains(s.host, ".")) {
		return Service{}, errors.New("*. must be followed by a name with a dot, as in *.example.com")
	}
	if s.scheme == TCP && path != "" {
		return Service{}, errors.New("a tcp service has no path")
	}
	s.wildcard = wildcard
	if s.prefix, err = parsePrefix(path); err != nil {
		return Service{}, err
	}
	if len(s.String()) > maxServiceURL {
		return Service{}, fmt.Errorf("it is longer than %d bytes once encoded", maxServiceURL)
	}
	return s, nil
}

// ParseOrigin reads where a request is addressed: a scheme and host[:port].
// The result has no wildcard and no prefix.
func ParseOrigin(scheme, authority string) (Service, error) {
	s := Service{scheme: strings.ToLower(scheme)}
	if s.scheme != HTTPS && s.scheme != HTTP && s.scheme != TCP {
		return Service{}, errors.New("the scheme must be https, http or tcp")
	}
	if strings.Contains(authority, "@") {
		return Service{}, errors.New("a user name or password is not allowed; use a secret")
	}
	s.port = defaultPort(s.scheme)
	if i := strings.LastIndexByte(authority, ':'); i > strings.LastIndexByte(authority, ']') {
		port, err := strconv.ParseUint(authority[i+1:], 10, 16)
		if err != nil || port == 0 {
			return Service{}, errors.New("the port must be a number from 1 to 65535")
		}
		authority, s.port = authority[:i], uint16(port)
	}
	if s.port == 0 {
		return Service{}, errors.New("a tcp service needs a port, as in tcp://db.example.com:5432")
	}
	var err error
	if s.host, err = parseHost(authority); err != nil {
		return Service{}, err
	}
	return s, nil
}

func defaultPort(scheme string) uint16 {
	switch scheme {
	case HTTPS:
		return 443
	case HTTP:
		return 80
	}
	return 0
}

// String returns the one spelling of s, which ParseService reads back.
func (s Service) String() string {
	if s.scheme == "" {
		return ""
	}
	return s.scheme + "://" + s.Authority() + s.prefix
}

// Authority returns host[:port] as String writes it.
func (s Service) Authority() string {
	a := s.host
	if s.wildcard {
		a = "*." + a
	} else if strings.Contains(a, ":") {
		a = "[" + a + "]"
	}
	if s.port != defaultPort(s.scheme) {
		a += ":" + strconv.Itoa(int(s.port))
	}
	return a
}

// Scheme returns HTTPS, HTTP or TCP.
func (s Service) Scheme() string { return s.scheme }

// Host returns the ASCII name or the address, without "*." or brackets.
func (s Service) Host() string { return s.host }

// Addr returns the host as an address, if it is one.
func (s Service) Addr() (netip.Addr, bool) {
	addr, err := netip.ParseAddr(s.host)
	return addr, err == nil
}

// Port returns the port, which is the scheme's default if none was written.
func (s Service) Port() uint16 { return s.port }

// Prefix returns "" or a percent-encoded path with no trailing slash.
func (s Service) Prefix() string { return s.prefix }

// Wildcard reports whether s stands for the names below Host, not Host itself.
func (s Service) Wildcard() bool { return s.wildcard }

// CoversHost reports whether every host that o stands for is one of s's.
func (s Service) CoversHost(o Service) bool {
	if s.host == o.host {
		return s.host != "" && s.wildcard == o.wildcard
	}
	return s.wildcard && strings.HasSuffix(o.host, "."+s.host)
}

// SharesHost reports whether some host is one of both s's and o's.
func (s Service) SharesHost(o Service) bool { return s.CoversHost(o) || o.CoversHost(s) }

// Serves reports whether s is at origin, whatever the path.
func (s Service) Serves(origin Service) bool {
	return s.scheme == origin.scheme && s.port == origin.port && s.CoversHost(origin)
}

// Admits reports whether a request to origin stays within s. The path is
// percent-encoded, exactly as it will be sent.
func (s Service) Admits(origin Service, path string) bool {
	return s.Serves(origin) && Under(s.prefix, path) && (s.prefix == "" || Confined(path))
}

// Overlaps reports whether one listener could be reached under both services.
// Schemes do not keep them apart: a tunnel can speak HTTP.
func (s Service) Overlaps(o Service) bool {
	return s.port == o.port && s.SharesHost(o) &&
		(Under(s.prefix, o.prefix) || Under(o.prefix, s.prefix))
}

// Warnings says what a caller should know before endorsing s.
func (s Service) Warnings() []string {
	var w []string
	switch s.scheme {
	case HTTP:
		w = append(w, "not encrypted: anyone on the network path can read and change it")
	case TCP:
		w = append(w, "an opaque tunnel: Cordon cannot check what passes through it")
	}
	if s.wildcard {
		w = append(w, "any name below "+s.host+": the name itself can carry data, to DNS resolvers too")
	}
	return w
}
