package screen

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"example.com/cordon/internal/text"
)

// decode returns the normalised text of a file, or false if the detectors
// could not see all that it holds.
func decode(data []byte) (string, bool) {
	if len(data) > maxFile {
		return "", false
	}
	if !utf8.Valid(data) {
		var err error
		// The decoder writes U+FFFD for what is not UTF-16.
		if data, err = text.Read("file", bytes.NewReader(data), 2*maxFile); err != nil || bytes.ContainsRune(data, utf8.RuneError) {
			return "", false
		}
	}
	for i, c := range data {
		colour := c == 0x1b && i+1 < len(data) && data[i+1] == '['
		if c < ' ' && (c < '\t' || c > '\r') && !colour {
			return "", false
		}
	}
	if isDocument(data) {
		return "", false
	}
	return normalise(string(data)), true
}

// isDocument knows the formats that can be all ASCII, and keep their text in encodings of their own.
func isDocument(data []byte) bool {
	start := bytes.TrimLeft(data, "\ufeff \t\r\n")
	return slices.ContainsFunc([]string{"%PDF-", "%!PS", `{\rtf`, "!<arch>"}, func(magic string) bool { return bytes.HasPrefix(start, []byte(magic)) })
}

// normalise undoes the escapes of JSON, URLs and HTML, and gives each kind of
// digit, space, dash and line ending one spelling.
func normalise(s string) string {
	var b strings.Builder
	b.Grow(len(s))
	for len(s) > 0 {
		plain := span(s, isPlain)
		b.WriteString(s[:plain])
		if s = s[plain:]; s == "" {
			break
		}
		r, size := unescape(s)
		if r = fold(r); r >= 0 {
			b.WriteRune(r)
		}
		s = s[size:]
	}
	return b.String()
}

// isPlain reports whether normalise leaves a byte alone, whatever follows it.
func isPlain(c byte) bool {
	return c < utf8.RuneSelf && c != '\\' && c != '%' && c != '&' && c != '\r' && c != 0x1b
}

var entities = map[string]rune{"nbsp": ' ', "amp": '&', "quot": '"', "apos": '\'', "lt": '<', "gt": '>', "ndash": '-', "commat": '@'}

// unescape returns the first character that s stands for, or -1 for none.
func unescape(s string) (r rune, size int) {
	switch s[0] {
	case '\r':
		if at(s, 1) == '\n' {
			return '\n', 2
		}
	case 0x1b:
		if n := 2 + span(s[min(2, len(s)):], func(c byte) bool { return isDigit(c) || c == ';' }); at(s, n) == 'm' {
			return -1, n + 1
		}
	case '\\':
		if i := strings.IndexByte(`nrt"/\`, at(s, 1)); i >= 0 {
			return rune("\n\n\t\"/\\"[i]), 2
		}
		if c := at(s, 1); c == 'u' || c == 'x' {
			if r, _, rest, err := strconv.UnquoteChar(s, 0); err == nil {
				return r, len(s) - len(rest)
			}
		}
	case '%':
		// Only punctuation: a number may follow a percent sign.
		if len(s) > 3 && isHex(s[1]) && isHex(s[2]) {
			n, _ := strconv.ParseUint(s[1:3], 16, 8)
			if strings.IndexByte(` "&()+,-./:=@`, byte(n)) >= 0 && (n != '@' || span(s[3:], isDigit) < 10) {
				return rune(n), 3
			}
		}
	case '&':
		if name, _, ok := strings.Cut(s[1:min(len(s), 10)], ";"); ok {
			if r, ok := entities[name]; ok {
				return r, len(name) + 2
			}
			if code, ok := strings.CutPrefix(name, "#"); ok {
				base := 10
				if code, ok = strings.CutPrefix(code, "x"); ok {
					base = 16
				}
				if n, err := strconv.ParseUint(code, base, 21); err == nil {
					return rune(n), len(name) + 2
				}
			}
		}
	}
	return utf8.DecodeRuneInString(s)
}

// fold returns the ASCII character that r stands for, -1 if r is invisible, or else r.
func fold(r rune) rune {
	switch {
	case r == '\r' || r == '\u2028' || r == '\u2029':
		return '\n'
	case r < utf8.RuneSelf:
		return r
	case r >= '！' && r <= '～':
		return r - '！' + '!'
	case r == '‘' || r == '’':
		return '\''
	case r == '“' || r == '”':
		return '"'
	case r == '−' || unicode.Is(unicode.Pd, r):
		return '-'
	case unicode.IsSpace(r):
		return ' '
	case unicode.Is(unicode.Cf, r):
		return -1
	case unicode.IsDigit(r):
		// Unicode's digits come in runs of ten, from zero.
		zero := r
		for unicode.IsDigit(zero - 1) {
			zero--
		}
		return '0' + (r-zero)%10
	}
	return r
}
