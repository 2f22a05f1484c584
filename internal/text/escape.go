// Package text handles what people type and read: decoding saved files,
// spelling hints, sizes, and making a stranger's words safe to display.
package text

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Escape makes s one inert line. Control, direction and other invisible
// characters, and bytes that are not UTF-8, become backslash escapes.
func Escape(s string) string { return escape(s, "") }

// EscapeLines is Escape, but keeps newlines and tabs.
func EscapeLines(s string) string { return escape(s, "\n\t") }

func escape(s, keep string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, s[0])
		case unicode.IsGraphic(r) || strings.ContainsRune(keep, r):
			b.WriteRune(r)
		default:
			b.WriteString(strings.Trim(fmt.Sprintf("%+q", r), "'"))
		}
		s = s[size:]
	}
	return b.String()
}
