package serve

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// NewToken returns 160 random bits, in the form that E2B's SDKs expect of a key.
func NewToken() string {
	random := make([]byte, 20)
	rand.Read(random)
	return "e2b_" + hex.EncodeToString(random)
}

// hasToken compares hashes, so that its time shows neither the token's bytes nor its length.
func hasToken(r *http.Request, token string) bool {
	want := sha256.Sum256([]byte(token))
	is := func(given string) bool {
		got := sha256.Sum256([]byte(given))
		return subtle.ConstantTimeCompare(got[:], want[:]) == 1
	}
	scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return strings.EqualFold(scheme, "Bearer") && is(strings.TrimSpace(bearer)) || is(r.Header.Get("X-API-Key"))
}

// checkSource refuses what a web page could have sent. A page that points its
// own name at this address has the same origin as the server, but not a Host of the server's.
func (l *Listener) checkSource(r *http.Request) *problem {
	if !l.answersTo((&url.URL{Host: r.Host}).Hostname()) {
		return forbidden.errorf("this server does not answer to the host %.100q: use localhost, a loopback address or a name in its certificate", r.Host)
	}
	own := "http://" + r.Host
	if r.TLS != nil {
		own = "https://" + r.Host
	}
	origins, site := r.Header.Values("Origin"), r.Header.Get("Sec-Fetch-Site")
	if len(origins) > 1 || len(origins) == 1 && !strings.EqualFold(origins[0], own) || site != "" && site != "none" && site != "same-origin" {
		return forbidden.errorf("this server takes no request from a page of another origin")
	}
	return nil
}

func (l *Listener) answersTo(name string) bool {
	address, _ := netip.ParseAddr(name)
	return l.Addr().Network() == "unix" || // which no page can reach
		address.IsLoopback() || strings.EqualFold(name, "localhost") || l.certificate != nil && l.certificate.VerifyHostname(name) == nil
}
