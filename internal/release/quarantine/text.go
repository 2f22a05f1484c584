package quarantine

import (
	"bytes"
	"encoding/json"
	"io"
	"strconv"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"example.com/cordon/internal/release/quarantine/plain"
)

// writeText cleans the text, and only then decides what it is, so that nothing
// removed can have hidden a formula or an escape.
func writeText(w io.Writer, r io.Reader) (extension string, err error) {
	data, err := io.ReadAll(io.LimitReader(r, plain.MaxText+1))
	if err != nil || len(data) > plain.MaxText || !utf8.Valid(data) {
		return "", errMalformed
	}
	data = bytes.Map(clean, bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")))
	switch {
	case isJSON(data):
		extension, data = ".json", cleanEscapes(data)
	case isJSONLines(data):
		extension, data = ".txt", cleanEscapes(data)
	default:
		extension = ".txt"
		if separator, ok := tableSeparator(data); ok {
			extension, data = ".csv", defuse(data, separator)
		}
	}
	_, err = w.Write(data)
	return extension, err
}

// The two format characters that stay: Persian, Indic scripts and emoji are spelled with them.
const nonJoiner, joiner = '\u200c', '\u200d'

// clean returns what stands for r, or -1 to remove it.
func clean(r rune) rune {
	switch {
	case ' ' <= r && r <= '~', r == '\n', r == '\t', r == nonJoiner, r == joiner:
		return r
	case r == '\r':
		return '\n'
	case r == '\u2028', r == '\u2029': // as a newline, it would break a JSON string
		return ' '
	case unicode.In(r, unicode.Cc, unicode.Cf, unicode.Cs):
		return -1
	}
	return r
}

func isJSON(data []byte) bool {
	data = bytes.TrimLeft(data, " \t\n")
	return len(data) > 0 && (data[0] == '{' || data[0] == '[') && json.Valid(data)
}

func isJSONLines(data []byte) bool {
	for line := range bytes.Lines(data) {
		if len(bytes.TrimSpace(line)) > 0 && !isJSON(line) {
			return false
		}
	}
	return true
}

// cleanEscapes applies clean to the escapes of valid JSON, and leaves the rest as it is spelled.
func cleanEscapes(data []byte) []byte {
	out := make([]byte, 0, len(data))
	for {
		at := bytes.IndexByte(data, '\\')
		if at < 0 {
			return append(out, data...)
		}
		out, data = append(out, data[:at]...), data[at:]
		r, size := unescape(data)
		if r == '\r' && bytes.HasPrefix(data[size:], []byte(`\n`)) {
			r = 0
		}
		switch clean(r) {
		case r:
			out = append(out, data[:size]...)
		case '\n':
			out = append(out, `\n`...)
		case ' ':
			out = append(out, ' ')
		}
		data = data[size:]
	}
}

// unescape reads the valid escape that starts data. One that clean would keep
// anyway, such as \n, may come back as its letter.
func unescape(data []byte) (r rune, size int) {
	hex := func(at int) rune {
		n, _ := strconv.ParseUint(string(data[at:at+4]), 16, 16) // json.Valid has seen the digits
		return rune(n)
	}
	switch data[1] {
	case 'b':
		return '\b', 2
	case 'f':
		return '\f', 2
	case 'r':
		return '\r', 2
	case 'u':
		if bytes.HasPrefix(data[6:], []byte(`\u`)) {
			if pair := utf16.DecodeRune(hex(2), hex(8)); pair != unicode.ReplacementChar {
				return pair, 12
			}
		}
		return hex(2), 6
	}
	return rune(data[1]), 2
}
