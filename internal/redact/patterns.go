package redact

import (
	"strings"
	"unicode/utf8"

	"example.com/cordon/internal/numeral"
)

// fewestDigits is the length of the shortest phone numbers in common use.
const fewestDigits = 7

// findNumbers finds groups of digits that together could be a phone or card number. Unlike
// the screen it asks for no checksum or telling word nearby: a mistyped card is still
// private, the text may be in any language, and a false match costs only that number.
func findNumbers(s string, found func(start, end int)) {
	start, end, digits := 0, 0, 0
	finish := func() {
		if digits >= fewestDigits {
			found(start, end+extensionLen(s[end:]))
		}
		digits = 0
	}
	for i := 0; i < len(s); {
		part := s[i : i+numeral.PartLen(s[i:])]
		if part == "" {
			i++
			continue
		}
		if digits > 0 && !joins(s[end:i]) {
			finish()
		}
		afterCountryCode := digits > 0 && s[start] == '+'
		if numeral.IsQuantity(part) && numeral.Digits(part) < fewestDigits && !afterCountryCode {
			finish()
		} else {
			if digits == 0 {
				start = i
			}
			end = i + len(part)
			for _, c := range part {
				if '0' <= c && c <= '9' {
					digits++
				}
			}
		}
		i += len(part)
	}
	finish()
}

// extensionLen is the length of the x123 that starts s, if one does.
func extensionLen(s string) int {
	if rest, ok := strings.CutPrefix(s, "x"); ok && numeral.Digits(rest) > 0 {
		return 1 + numeral.Digits(rest)
	}
	return 0
}

// joins reports whether gap can stand between two groups of one number.
func joins(gap string) bool {
	return gap == "ー" || len(gap) <= 3 && strings.Trim(gap, " \t-/") == ""
}

func findEmails(s string, found func(start, end int)) {
	for at, c := range s {
		if c != '@' {
			continue
		}
		last, _ := utf8.DecodeLastRuneInString(s[:at])
		first, _ := utf8.DecodeRuneInString(s[at+1:])
		start := len(strings.TrimRightFunc(s[:at], inAddress(last, "._%+-'=&#")))
		start = at - len(strings.TrimLeft(s[start:at], ".'"))
		rest := strings.TrimLeftFunc(s[at+1:], inAddress(first, ".-_"))
		domain := strings.TrimRight(s[at+1:len(s)-len(rest)], ".-_")
		if start < at && strings.Contains(domain, ".") {
			found(start, at+1+len(domain))
		}
	}
}

// inAddress accepts the characters of one side of an address. In a text without
// spaces, the address ends where the script of the character beside the @ does.
func inAddress(beside rune, punctuation string) func(rune) bool {
	own := scriptOf(beside)
	return func(r rune) bool {
		s := scriptOf(r)
		return s == spaced || s == own && s != noScript || strings.ContainsRune(punctuation, r)
	}
}
