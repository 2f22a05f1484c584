package egress

import (
	"crypto/tls"
	"net/http"
	"net/url"

	"example.com/cordon/internal/policy"
)

// Judge reports a guest's connection that carried no request, if it was to
// somewhere that the step may not call, and returns whether it did. The caller
// would not otherwise hear of it. Judge does no I/O, and admits nothing.
func (g *Session) Judge(scheme, authority, serverName string) (denied bool) {
	req := &http.Request{URL: &url.URL{Host: authority}, TLS: &tls.ConnectionState{ServerName: serverName}}
	d := Denial{Request: describe("connection to", scheme, authority, "")}
	switch origin, err := policy.ParseOrigin(scheme, authority); {
	case err != nil:
		d.Reason = Malformed
	case !namesAgree(req, origin):
		d.Reason = HostMismatch
	case g.plan.match(origin, "").reason == NotListed:
		d.Reason, d.Allow = NotListed, origin.String()
	default:
		return false
	}
	_ = g.deny(d)
	return true
}

// NoteUnserved adds to Failures that the host, standing in for origin, could not
// serve a guest's connection. The cause must be in the host's own words.
func (g *Session) NoteUnserved(origin policy.Service, cause string) {
	g.noteFailure(origin.String() + ": " + cause + ", allow tcp://" + hostPort(origin.Host(), origin.Port()) + " instead")
}
