package egress

import (
	"cmp"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"example.com/cordon/internal/policy"
)

// wholeServer is the target of OPTIONS *. It is under no prefix.
const wholeServer = "*"

// pathOf returns the path as the task wrote it. EscapedPath alone would not do:
// given one byte such as |, it encodes the whole path afresh, and %2F becomes /.
func pathOf(u *url.URL) string {
	return strings.ReplaceAll(cmp.Or(u.RawPath, u.EscapedPath(), "/"), " ", "%20")
}

// validTarget reports whether a server will find the same path and query in
// req's request line as the session does.
func validTarget(req *http.Request) bool {
	u, path := req.URL, pathOf(req.URL)
	return u.Opaque == "" && u.User == nil &&
		(path[0] == '/' || path == wholeServer && req.Method == http.MethodOptions) &&
		!strings.Contains(path, "?") && !strings.Contains(u.RawQuery, "#") &&
		!strings.ContainsFunc(path+u.RawQuery, func(r rune) bool { return r <= ' ' || r == 0x7f })
}

// escapeOrStray matches an escape, or a character that net/url wants escaped.
var escapeOrStray = regexp.MustCompile(`%[[:xdigit:]]{2}|[^\w.~!$&'()*+,;=:@/\[\]-]`)

// exactURL returns a URL whose path net/http sends byte for byte.
func exactURL(at policy.Service, path string) *url.URL {
	u := &url.URL{Scheme: at.Scheme(), Host: at.Authority()}
	if !strings.HasPrefix(path, "//") {
		u.Opaque = path
		return u
	}
	// As Opaque, it would be sent as a host. So the stray characters of such a
	// path are escaped, which keeps its meaning.
	u.RawPath = escapeOrStray.ReplaceAllStringFunc(path, func(s string) string {
		if s[0] == '%' && s != "%" {
			return s
		}
		return url.PathEscape(s)
	})
	u.Path, _ = url.PathUnescape(u.RawPath)
	return u
}
