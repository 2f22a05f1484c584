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

// visible reports whether r leaves a mark or a space. Unicode counts some
// characters that leave neither, such as the Hangul fillers, as graphic.
func visible(r rune) bool {
	return unicode.IsGraphic(r) && (r < utf8.RuneSelf || !unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector))
}

func escape(s, keep string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, s[0])
		case visible(r) || strings.ContainsRune(keep, r):
			b.WriteRune(r)
		default:
			b.WriteString(strings.Trim(fmt.Sprintf("%+q", r), "'"))
		}
		s = s[size:]
	}
	return b.String()
}
