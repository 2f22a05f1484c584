// Package plain is the format in which the quarantine VM hands a file back:
// text, raw pixels or a cause, and nothing that needs decoding.
//
// A file is Magic, a Kind, and then, with numbers in big-endian order:
//
//	Held      a Cause
//	Text      UTF-8, to the end of the file
//	Picture   a Raster and its pixels
//	Document  a uint32 count, and for each page a Paper, a Raster and its pixels
package plain

import (
	"bytes"
	"encoding/binary"
	"io"
)

// Magic starts every file, and ends in the format's version.
const Magic = "cordon-plain-1\n"

// Limits on one file, which the guest observes and the host enforces.
const (
	MaxText   = 32 << 20   // bytes
	MaxSide   = 32_000     // pixels
	MaxPixels = 64_000_000 // of a picture or a page
	MaxPages  = 500
	MaxPaper  = 14_400  // points, which is PDF's own limit
	MaxSize   = 4 << 30 // bytes in this format
)

// A Kind says what follows Magic.
type Kind byte

// The kinds.
const (
	Held     Kind = 'H'
	Text     Kind = 'T'
	Picture  Kind = 'P'
	Document Kind = 'D'
)

// A Cause is why a file was not converted.
type Cause byte

// The causes.
const (
	Unsupported Cause = iota + 1
	Encoding
	Damaged
	Password
	TooLarge
	TimedOut
	Crashed
	NoRoom
	NoDecoder
)

func (c Cause) Error() string {
	switch c {
	case Unsupported:
		return "unsupported: it is not text, JSON, CSV, PNG, JPEG, GIF or PDF"
	case Encoding:
		return "unsupported: it is not text in UTF-8, or in UTF-16 with a byte-order mark"
	case Damaged:
		return "it is damaged"
	case Password:
		return "it is password-protected"
	case TooLarge:
		return "it is too large: the limits are 32 MiB of text, 64 megapixels, 32,000 pixels a side, and 500 pages of up to 200 inches a side"
	case TimedOut:
		return "it took too long to convert"
	case Crashed:
		return "its decoder crashed or ran out of memory"
	case NoRoom:
		return "it is too large for the room left in the quarantine VM"
	case NoDecoder:
		return "the quarantine VM could not start its decoder: a PDF needs the image with Poppler"
	}
	return "the quarantine VM gave an unknown cause"
}

// A Raster precedes rows of pixels, top first, of one byte a channel.
type Raster struct {
	Width, Height uint32
	Channels      uint8 // Gray, RGB or RGBA
}

// The values of Raster.Channels. Alpha is not premultiplied.
const (
	Gray = 1
	RGB  = 3
	RGBA = 4
)

// Fits reports whether a raster of this size is within the limits.
func Fits(width, height int64) bool {
	return min(width, height) > 0 && max(width, height) <= MaxSide && width*height <= MaxPixels
}

// A Paper is the size of a page, in thousandths of a point.
type Paper struct{ Width, Height uint32 }

// Fits reports whether p is within the limits.
func (p Paper) Fits() bool {
	return min(p.Width, p.Height) >= 1000 && max(p.Width, p.Height) <= MaxPaper*1000
}

// Begin writes the start of a file, and the fields that follow it.
func Begin(w io.Writer, kind Kind, fields ...any) error {
	if _, err := w.Write(append([]byte(Magic), byte(kind))); err != nil {
		return err
	}
	return Write(w, fields...)
}

// Write writes fields of fixed size.
func Write(w io.Writer, fields ...any) error {
	for _, field := range fields {
		if err := binary.Write(w, binary.BigEndian, field); err != nil {
			return err
		}
	}
	return nil
}

// Glance is how many of a file's first bytes IsPDF needs.
const Glance = 1024

// IsPDF reports whether a line of head starts as a PDF does. Readers allow a
// preamble, but a sentence that mentions the header is not one.
func IsPDF(head []byte) bool {
	for line := range bytes.Lines(head) {
		if bytes.HasPrefix(bytes.TrimLeft(line, "\ufeff\x00\r\t "), []byte("%PDF-")) {
			return true
		}
	}
	return false
}
