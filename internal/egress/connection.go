package egress

import (
	"crypto/tls"
	"net/http"
	"net/url"

	"example.com/cordon/internal/policy"
)

// Judge is for a guest's connection that ended before any request, of which the
// caller would not otherwise hear. If the step may not call that host, Judge
// reports a denial and returns true. It does no I/O, and admits nothing.
func (s *Session) Judge(scheme, authority, serverName string) (denied bool) {
	req := &http.Request{URL: &url.URL{Host: authority}, TLS: &tls.ConnectionState{ServerName: serverName}}
	d := Denial{Request: describe("connection to", scheme, authority, "")}
	switch origin, err := policy.ParseOrigin(scheme, authority); {
	case err != nil:
		d.Reason = Malformed
	case !namesAgree(req, origin):
		d.Reason = HostMismatch
	case s.plan.Load().match(origin, "").reason == NotListed:
		d.Reason, d.Allow = NotListed, origin.String()
	default:
		return false
	}
	_ = s.deny(d)
	return true
}

// NoteUnserved adds to Failures that Cordon, answering in the name of origin, could
// not serve a guest's connection. The cause must hold no text that the guest chose.
func (s *Session) NoteUnserved(origin policy.Service, cause string) {
	s.noteFailure(origin.String() + ": " + cause + ", allow tcp://" + hostPort(origin.Host(), origin.Port()) + " instead")
}
