package text

import (
	"bufio"
	"fmt"
	"io"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// WriteJSON writes valid JSON and a newline. Characters that a terminal might
// act on or hide become \u escapes, which leaves the value the same.
func WriteJSON(w io.Writer, data []byte) error {
	out := bufio.NewWriter(w)
	BufferJSON(out, data)
	return out.Flush()
}

// BufferJSON is WriteJSON for many lines. out keeps the first error for Flush.
func BufferJSON(out *bufio.Writer, data []byte) {
	done := 0
	for i := 0; i < len(data); {
		if data[i] < unicode.MaxASCII { // JSON escapes the controls below this itself
			i++
			continue
		}
		r, size := utf8.DecodeRune(data[i:])
		if !visible(r) || r == utf8.RuneError && size == 1 {
			_, _ = out.Write(data[done:i])
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(out, `\u%04x`, unit)
			}
			done = i + size
		}
		i += size
	}
	_, _ = out.Write(data[done:])
	_ = out.WriteByte('\n')
}
