package egress

import (
	"errors"
	"fmt"

	"example.com/cordon/internal/text"
)

// ErrDenied matches the error of every request that a session refused.
var ErrDenied = errors.New("egress denied")

// A Reason says why a request was refused, in the host's words. It is also the
// whole of the error that the task gets.
type Reason string

// The reasons.
const (
	Malformed     Reason = "the request is malformed"
	HostMismatch  Reason = "the URL, the Host header and the TLS name disagree"
	NotListed     Reason = "the host is not a service of this step"
	OutsidePrefix Reason = "the path is outside the service's prefix"
	UnsafePath    Reason = "the path could resolve outside the service's prefix"
	Method        Reason = "the method is not allowed"
	Body          Reason = "a GET or HEAD request may not have a body where methods are listed"
	NotGlobal     Reason = "the host has a private or reserved address"
	RequestCap    Reason = "the step has made all the requests it may"
	ConnectionCap Reason = "the step has all the connections open that it may"
	SendCap       Reason = "the step would send more bytes than it may"
	ReceiveCap    Reason = "the step would receive more bytes than it may"
)

// remedies are for the denials that no wider service would lift.
var remedies = map[Reason]string{
	Malformed:    "it needs a valid host, method and headers, at most 256 KiB of them, and a URL with no user name, space or #",
	HostMismatch: "use one name and port for all three; a --route can send it elsewhere",
	UnsafePath:   "remove its dot segments, or use a --route with no path on either side",
	Method:       "only a tcp:// service can carry it",
	Body:         "send it as a POST, or list no methods for the service",
	NotGlobal:    "only a --route leads there",
}

func (r Reason) Error() string { return ErrDenied.Error() + ": " + string(r) }

// Unwrap returns ErrDenied.
func (r Reason) Unwrap() error { return ErrDenied }

// A Denial tells the caller of one refusal. Request and Allow hold the task's
// words, so they are escaped before display and stay out of receipts.
type Denial struct {
	Reason  Reason
	Request string // the method and URL, without user-info or query, cut short if long
	Allow   string // the service URL that would admit it, or "" if none could
}

// String returns one line that is safe to display.
func (d Denial) String() string {
	s := fmt.Sprintf("denied %s: %s", d.Request, string(d.Reason))
	switch {
	case d.Reason == Method && d.Allow != "":
		s += " (it would have to be among the methods of " + d.Allow + ")"
	case d.Allow != "":
		s += " (the service " + d.Allow + " would allow it)"
	case remedies[d.Reason] != "":
		s += " (" + remedies[d.Reason] + ")"
	}
	return text.Escape(s)
}

// describe makes a Denial's Request.
func describe(method, scheme, authority, path string) string {
	return fmt.Sprintf("%.16s %.8s://%.260s%.200s", method, scheme, authority, path)
}
