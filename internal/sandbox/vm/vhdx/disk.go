package vhdx

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
)

// A Disk is the content of a VHDX that Open accepted. It is safe for concurrent use.
type Disk struct {
	geometry
	file    io.ReaderAt
	present []block // by number
}

type block struct{ number, offset int64 }

// Size returns the size of the disk, which may be far more than that of its file.
func (d *Disk) Size() int64 { return d.size }

// ReadAt implements [io.ReaderAt].
func (d *Disk) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 {
		return 0, errors.New("reading a VHDX at a negative offset")
	}
	for n := 0; n < len(p); {
		at := offset + int64(n)
		if at >= d.size {
			return n, io.EOF
		}
		number, within := at/d.blockSize, at%d.blockSize
		piece := p[n:][:min(int64(len(p)-n), d.length(number)-within)]
		i, ok := slices.BinarySearchFunc(d.present, number, func(b block, n int64) int { return cmp.Compare(b.number, n) })
		if !ok {
			clear(piece)
		} else if err := readFull(d.file, piece, d.present[i].offset+within); err != nil {
			return n, err
		}
		n += len(piece)
	}
	return len(p), nil
}

// CopyTo writes the disk's data to dst, and skips its zeros: dst must read as
// zeros already, and have the disk's size. It moves no more bytes than the file has.
func (d *Disk) CopyTo(ctx context.Context, dst io.WriterAt) error {
	const step = 64 * kib // the smallest hole on NTFS
	buf := make([]byte, step)
	for _, b := range d.present {
		for at, length := int64(0), d.length(b.number); at < length; at += step {
			if err := ctx.Err(); err != nil {
				return err
			}
			piece := buf[:min(step, length-at)]
			if err := readFull(d.file, piece, b.offset+at); err != nil {
				return err
			}
			if isZero(piece) {
				continue
			}
			if _, err := dst.WriteAt(piece, b.number*d.blockSize+at); err != nil {
				return err
			}
		}
	}
	return nil
}

// readFull never returns io.EOF, which a caller would take for the end of the disk.
func readFull(r io.ReaderAt, p []byte, offset int64) error {
	n, err := r.ReadAt(p, offset)
	switch {
	case n == len(p):
		return nil
	case errors.Is(err, io.EOF):
		return io.ErrUnexpectedEOF
	}
	return err
}
