package policy

import (
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// maxDecodings is how many layers of percent-encoding Confined looks through.
// A segment with more is refused.
const maxDecodings = 4

// The characters that a path may hold without an escape.
const (
	unreserved = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~"
	reserved   = "/!$&'()+,;=:@"
)

// Only a careless decoder reads these, and it may read a dot or a separator.
var (
	wideEscape = regexp.MustCompile(`%[uU][[:xdigit:]]{4}`)                                                                   // as in %u002e and %uff0e
	overlong   = []string{"\xc0", "\xc1", "\xe0\x80", "\xe0\x81", "\xf0\x80", "\xf0\x82", "\xf0\x8f", "\xf8\x80", "\xfc\x80"} // UTF-8
)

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
	if !visible(path) || !Confined(path) || strings.Contains(path+"/", "//") || strings.Contains(path, `\`) {
		return "", errors.New("the path may not have empty or dot segments, spaces, control characters or backslashes")
	}
	var b strings.Builder
	for i := 0; i < len(path); i++ {
		c, literal := path[i], unreserved+reserved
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

// Under reports whether path starts with the whole segments of prefix. Such a
// path may still climb out with dot segments: see Confined.
func Under(prefix, path string) bool {
	_, ok := CutPrefix(prefix, path)
	return ok
}

// CutPrefix returns what follows prefix in path, and whether path is Under it.
func CutPrefix(prefix, path string) (rest string, ok bool) {
	for prefix != "" {
		if path == "" {
			return "", false
		}
		var want, got string
		want, prefix = cutByte(prefix)
		got, path = cutByte(path)
		if got != want {
			return "", false
		}
	}
	return path, path == "" || path[0] == '/'
}

// cutByte takes one byte, escaped or not, from the start of a path, and spells
// it as a prefix does. So ü, %c3%bc and %C3%BC are one, but / and %2F are two.
func cutByte(path string) (spelling, rest string) {
	if _, ok := escapeAt(path, 0); ok {
		return strings.ToUpper(path[:3]), path[3:]
	}
	if strings.ContainsRune(unreserved+reserved+`%\?#`, rune(path[0])) {
		return path[:1], path[1:]
	}
	return fmt.Sprintf("%%%02X", path[0]), path[1:]
}

// Confined reports whether a percent-encoded path has no dot segment however
// a server reads it: decoded again and again, with Unicode folded, with "\" as
// a separator, or with path parameters and trailing spaces dropped. An encoded
// separator alone only leads further down, so it passes.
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
		if ambiguous(s) || slices.ContainsFunc(strings.FieldsFunc(s, separates), dotSegment) {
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

// ambiguous reports whether there is no telling what a server makes of s. A
// control character may end the request line, and dropping a byte that is not
// UTF-8 may complete an escape.
func ambiguous(s string) bool {
	return strings.ContainsFunc(s, unicode.IsControl) || !utf8.ValidString(s) && strings.Contains(s, "%") ||
		wideEscape.MatchString(s) || slices.ContainsFunc(overlong, func(d string) bool { return strings.Contains(s, d) })
}

// separates is true of a slash, of what Windows code pages turn into a slash or
// backslash, and of bytes that are not UTF-8, since a server may drop them.
func separates(r rune) bool {
	return strings.ContainsRune(`/\∕∖⁄¥₩`, r) || r == utf8.RuneError
}

func dotSegment(s string) bool {
	if i := strings.IndexAny(s, ";?#"); i >= 0 {
		s = s[:i]
	}
	return strings.Contains(s, ".") && strings.Trim(s, ". +") == ""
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
