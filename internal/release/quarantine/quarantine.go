// Package quarantine is the host's half of quarantine. It writes new files from
// the text and raw pixels that the quarantine VM hands back, and treats that VM
// as hostile: a decoder in it may have been taken over.
package quarantine

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"

	"example.com/cordon/internal/release/quarantine/plain"
)

var (
	errNoAnswer  = errors.New("the quarantine VM gave no answer for it")
	errMalformed = errors.New("the quarantine VM's answer for it is malformed")
)

// Rebuild writes to w a new file made from what the quarantine VM left in
// outDir for name, and returns its extension: .txt, .json, .csv, .png or .pdf.
// After an error, which is in the host's own words, the caller must discard
// what w received.
func Rebuild(ctx context.Context, outDir, name string, w io.Writer) (extension string, err error) {
	path := filepath.Join(outDir, name)
	info, err := os.Lstat(path)
	if err != nil || filepath.Base(name) != name {
		return "", errNoAnswer
	}
	if !info.Mode().IsRegular() || info.Size() > plain.MaxSize {
		return "", errMalformed
	}
	f, err := os.Open(path)
	if err != nil {
		return "", errNoAnswer
	}
	defer f.Close()
	return rebuild(ctx, f, w)
}

func rebuild(ctx context.Context, r io.Reader, w io.Writer) (extension string, err error) {
	a, out := answer{bufio.NewReaderSize(r, 64<<10)}, bufio.NewWriterSize(w, 64<<10)
	var (
		magic [len(plain.Magic)]byte
		kind  plain.Kind
	)
	if a.read(&magic, &kind) != nil || string(magic[:]) != plain.Magic {
		return "", errMalformed
	}
	switch kind {
	case plain.Held:
		var cause plain.Cause
		if err = a.read(&cause); err == nil {
			err = cause
		}
	case plain.Text:
		extension, err = writeText(out, a)
	case plain.Picture:
		extension, err = ".png", writePNG(ctx, out, a)
	case plain.Document:
		extension, err = ".pdf", writePDF(ctx, out, a)
	default:
		err = errMalformed
	}
	if err != nil {
		return "", err
	}
	if _, err := a.ReadByte(); !errors.Is(err, io.EOF) {
		return "", errMalformed
	}
	if err := errors.Join(ctx.Err(), out.Flush()); err != nil {
		return "", err
	}
	return extension, nil
}

// An answer is what the guest wrote for one file.
type answer struct{ *bufio.Reader }

func (a answer) read(fields ...any) error {
	for _, field := range fields {
		if binary.Read(a, binary.BigEndian, field) != nil {
			return errMalformed
		}
	}
	return nil
}

func (a answer) raster() (plain.Raster, error) {
	var r plain.Raster
	if a.read(&r) != nil || !plain.Fits(int64(r.Width), int64(r.Height)) ||
		r.Channels != plain.Gray && r.Channels != plain.RGB && r.Channels != plain.RGBA {
		return r, errMalformed
	}
	return r, nil
}

// rows writes the pixels of r as PNG and PDF both take them: each row as its
// difference from the one above. It holds two rows at a time.
func (a answer) rows(ctx context.Context, w io.Writer, r plain.Raster) error {
	const filterUp = 2
	size := int(r.Width) * int(r.Channels)
	above, row := make([]byte, size), make([]byte, 1+size)
	row[0] = filterUp
	for range r.Height {
		if err := ctx.Err(); err != nil {
			return err
		}
		pixels := row[1:]
		if _, err := io.ReadFull(a, pixels); err != nil {
			return errMalformed
		}
		for i, value := range pixels {
			pixels[i], above[i] = value-above[i], value
		}
		if _, err := w.Write(row); err != nil {
			return err
		}
	}
	return nil
}

// NeedsPDF reports whether the file at path needs the image with Poppler. It
// compares a few bytes, and decides nothing but the image.
func NeedsPDF(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	head, _ := io.ReadAll(io.LimitReader(f, plain.Glance))
	return plain.IsPDF(head)
}
