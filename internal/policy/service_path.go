package policy

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// maxDecodings is how many layers of percent-encoding Confined looks through.
// A segment with more is refused.
const maxDecodings = 4

// parsePrefix normalises a path that has lost its first slash, as RFC 3986
// section 6.2.2 does.
func parsePrefix(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	path = "/" + strings.TrimSuffix(path, "/")
	if strings.Contains(path, "*") {
		return "", errors.New("a path is a prefix and takes no *; everything below it is included")
	}
	if !visible(path) || !Confined(path) || strings.Contains(path+"/", "//") {
		return "", errors.New("the path may not have empty or dot segments, spaces, control characters, backslashes or encoded separators")
	}
	const unreserved = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~"
	var b strings.Builder
	for i := 0; i < len(path); i++ {
		c, literal := path[i], unreserved+"/!$&'()+,;=:@"
		if c == '%' {
			var ok bool
			if c, ok = escapeAt(path, i); !ok {
				return "", errors.New("a % in the path must be followed by two hex digits")
			}
			i, literal = i+2, unreserved
		}
		if strings.IndexByte(literal, c) >= 0 {
			b.WriteByte(c)
		} else {
			fmt.Fprintf(&b, "%%%02X", c)
		}
	}
	return b.String(), nil
}

// Under reports whether path starts with the whole segments of prefix, byte
// for byte. It takes Confined as well to know that the path stays there.
func Under(prefix, path string) bool {
	rest, ok := strings.CutPrefix(path, prefix)
	return ok && (rest == "" || rest[0] == '/')
}

// Confined reports whether a percent-encoded path keeps its segments however
// a server reads it: decoded again and again, with Unicode folded, with "\" as
// a separator, or with path parameters and trailing spaces dropped.
func Confined(path string) bool {
	for segment := range strings.SplitSeq(path, "/") {
		if !plainSegment(segment) {
			return false
		}
	}
	return true
}

func plainSegment(s string) bool {
	for range maxDecodings + 1 {
		// Overlong UTF-8 and %u002e are other spellings of a dot.
		if !utf8.ValidString(s) || strings.ContainsAny(s, `/\`) || strings.ContainsFunc(s, unicode.IsControl) ||
			strings.Contains(strings.ToLower(s), "%u00") {
			return false
		}
		name := s
		if i := strings.IndexAny(s, ";?#"); i >= 0 {
			name = s[:i]
		}
		if strings.Contains(name, ".") && strings.Trim(name, ". +") == "" {
			return false
		}
		next := norm.NFKC.String(unescape(s))
		if next == s {
			return true
		}
		s = next
	}
	return false
}

// unescape decodes what it can and keeps the rest, as a lenient server would.
func unescape(s string) string {
	var b strings.Builder
	for i := 0; i < len(s); i++ {
		c := s[i]
		if decoded, ok := escapeAt(s, i); ok {
			c, i = decoded, i+2
		}
		b.WriteByte(c)
	}
	return b.String()
}

func escapeAt(s string, i int) (byte, bool) {
	if s[i] != '%' || i+3 > len(s) {
		return 0, false
	}
	var c [1]byte
	_, err := hex.Decode(c[:], []byte(s[i+1:i+3]))
	return c[0], err == nil
}
