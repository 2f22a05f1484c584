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

// ReadRegular is ReadFile for a file that no one named just now, which must not be a pipe that could block.
func ReadRegular(path string, limit int64) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	return ReadFile(path, limit)
}

// Read returns the text of r as valid UTF-8, or an error that starts with
// name and says why not.
func Read(name string, r io.Reader, limit int64) ([]byte, error) {
	var buf bytes.Buffer
	tooLarge := func() error { return fmt.Errorf("%s: larger than the limit of %s", name, Size(limit)) }
	if f, ok := r.(*os.File); ok {
		if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
			if info.Size() > limit {
				return nil, tooLarge()
			}
			buf.Grow(int(info.Size()) + bytes.MinRead)
		}
	}
	if n, err := buf.ReadFrom(io.LimitReader(r, limit+1)); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	} else if n > limit {
		return nil, tooLarge()
	}
	data, whole := decode(buf.Bytes())
	if int64(len(data)) > limit {
		return nil, tooLarge()
	}
	if !whole {
		return nil, fmt.Errorf("%s: it starts as UTF-16 but is damaged or cut short: save it again, as UTF-8", name)
	}
	if line, err := Check(data); err != nil {
		return nil, fmt.Errorf("%s:%d: %w", name, line, err)
	}
	return data, nil
}

// decode follows a byte-order mark, and reports whether that lost nothing.
func decode(raw []byte) (data []byte, whole bool) {
	order := unicode.LittleEndian
	if bytes.HasPrefix(raw, []byte("\xfe\xff")) {
		order = unicode.BigEndian
	} else if !bytes.HasPrefix(raw, []byte("\xff\xfe")) {
		return bytes.TrimPrefix(raw, []byte("\ufeff")), true
	}
	// The decoder never fails: it replaces what it cannot read.
	utf16 := unicode.UTF16(order, unicode.IgnoreBOM)
	data, _ = utf16.NewDecoder().Bytes(raw[2:])
	again, _ := utf16.NewEncoder().Bytes(data)
	return data, bytes.Equal(again, raw[2:])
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
