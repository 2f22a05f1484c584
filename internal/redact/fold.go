package redact

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

// A folded text has one spelling for what a reader takes to be the same.
type folded struct {
	text   string
	source []extent // for each byte, the character of the original that it came from
}

type extent struct{ start, end int }

// fold removes case, accents, width and invisible characters, and makes digits, dashes and spaces ASCII.
func fold(s string) folded {
	var text strings.Builder
	source := make([]extent, 0, len(s))
	for i := 0; i < len(s); {
		end := i + max(1, norm.NFKC.NextBoundaryInString(s[i:], true))
		for _, r := range decompose(s[i:end]) {
			writePlain(&text, r)
		}
		for len(source) < text.Len() {
			source = append(source, extent{i, end})
		}
		i = end
	}
	return folded{text.String(), source}
}

// decompose parts one character from its accents.
func decompose(char string) string {
	switch r, _ := utf8.DecodeRuneInString(char); {
	case len(char) == 1, unicode.In(r, unicode.So, unicode.No): // ™ and ² must not join the word before them
		return char
	case unicode.Is(unicode.Hangul, r): // a syllable stays whole
		return norm.NFKC.String(char)
	}
	return norm.NFKD.String(char)
}

func writePlain(text *strings.Builder, r rune) {
	const zeroWidthSpace, tatweel, minus = '\u200b', '\u0640', '\u2212'
	switch {
	case r < utf8.RuneSelf:
		text.WriteRune(unicode.ToLower(r))
	case r == zeroWidthSpace:
		text.WriteByte(' ')
	case r == tatweel, unicode.In(r, unicode.Inherited, unicode.Cf), unicode.IsMark(r) && unicode.Is(unicode.Hebrew, r):
	case r == minus, unicode.Is(unicode.Pd, r):
		text.WriteByte('-')
	case r == 'ß', r == 'ẞ':
		text.WriteString("ss")
	case unicode.IsDigit(r):
		// Unicode lays out each set of digits from 0 to 9, and some sets adjoin.
		zero := r
		for unicode.IsDigit(zero - 1) {
			zero--
		}
		text.WriteRune('0' + (r-zero)%10)
	default:
		text.WriteRune(unicode.ToLower(unicode.ToUpper(r)))
	}
}
