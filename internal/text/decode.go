package text

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader yields r as UTF-8, following a byte-order mark if there is one.
// It does not validate: see Check.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// ReadFile reads a text file of at most limit bytes, as Read does.
func ReadFile(path string, limit int64) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return Read(path, f, limit)
}

// Read returns the text of r as valid UTF-8, or an error that starts with
// name and says why not.
func Read(name string, r io.Reader, limit int64) ([]byte, error) {
	var buf bytes.Buffer
	if f, ok := r.(*os.File); ok {
		if info, err := f.Stat(); err == nil {
			buf.Grow(int(min(info.Size(), limit)) + bytes.MinRead)
		}
	}
	if _, err := buf.ReadFrom(io.LimitReader(NewReader(r), limit+1)); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if int64(buf.Len()) > limit {
		return nil, fmt.Errorf("%s: larger than the limit of %s", name, Size(limit))
	}
	if line, err := Check(buf.Bytes()); err != nil {
		return nil, fmt.Errorf("%s:%d: %w", name, line, err)
	}
	return buf.Bytes(), nil
}

// Check reports the first line of data that is not UTF-8 text.
func Check(data []byte) (line int, err error) {
	if utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 {
		return 0, nil
	}
	at := 0
	for {
		r, size := utf8.DecodeRune(data[at:])
		if r == 0 || r == utf8.RuneError && size == 1 {
			line = 1 + bytes.Count(data[:at], []byte("\n"))
			return line, fmt.Errorf("byte 0x%02x is not UTF-8 text: save the file as UTF-8, or as UTF-16 with a byte-order mark", data[at])
		}
		at += size
	}
}
