package receipt

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"example.com/cordon/internal/fault"
)

const maxRef = 256 // bytes

// CheckRef refuses a caller's reference that is too long or is not plain text.
func CheckRef(ref string) error {
	if len(ref) > maxRef {
		return fault.Invalid("the ref has %d bytes; give one of at most %d", len(ref), maxRef)
	}
	if !utf8.ValidString(ref) || strings.ContainsFunc(ref, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return fault.Invalid("the ref %+q is not plain text; use only letters, digits, punctuation and spaces", ref)
	}
	return nil
}
