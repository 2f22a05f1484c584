package convert

import (
	"bufio"
	"bytes"
	"errors"
	"image"
	"image/draw"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"math"

	"example.com/cordon/internal/release/quarantine/plain"
)

type format struct {
	magic  string
	config func(io.Reader) (image.Config, error)
	decode func(io.Reader) (image.Image, error)
}

func formatOf(head []byte) *format {
	for _, f := range []format{
		{"\x89PNG\r\n\x1a\n", png.DecodeConfig, png.Decode},
		{"\xff\xd8\xff", jpeg.DecodeConfig, jpeg.Decode},
		{"GIF87a", gif.DecodeConfig, gif.Decode},
		{"GIF89a", gif.DecodeConfig, gif.Decode},
	} {
		if bytes.HasPrefix(head, []byte(f.magic)) {
			return &f
		}
	}
	return nil
}

// decodePicture writes a whole answer: the pixels, or the cause.
func decodePicture(w io.Writer, file io.ReaderAt) error {
	from := func() *bufio.Reader { return bufio.NewReader(io.NewSectionReader(file, 0, math.MaxInt64)) }
	head, _ := from().Peek(8) // too few bytes match no format
	f := formatOf(head)
	if f == nil {
		return plain.Begin(w, plain.Held, plain.Unsupported)
	}
	size, err := f.config(from())
	if err != nil || size.Width == 0 || size.Height == 0 {
		return plain.Begin(w, plain.Held, causeOf(err))
	}
	if !plain.Fits(int64(size.Width), int64(size.Height)) {
		return plain.Begin(w, plain.Held, plain.TooLarge)
	}
	picture, err := f.decode(from())
	if err != nil {
		return plain.Begin(w, plain.Held, causeOf(err))
	}
	out := bufio.NewWriterSize(w, 64<<10)
	return errors.Join(writePixels(out, picture, image.Rect(0, 0, size.Width, size.Height), orientation(from())), out.Flush())
}

func causeOf(err error) plain.Cause {
	switch {
	case errors.Is(err, png.UnsupportedError("dimension overflow")):
		return plain.TooLarge
	case errors.As(err, new(png.UnsupportedError)), errors.As(err, new(jpeg.UnsupportedError)):
		return plain.Unsupported
	}
	return plain.Damaged
}

// writePixels turns the picture upright a row at a time, so it needs no second
// copy. The first frame of a GIF may cover only part of its canvas.
func writePixels(w io.Writer, picture image.Image, canvas image.Rectangle, t turn) error {
	width, height, strip := canvas.Dx(), canvas.Dy(), image.Rect(0, 0, canvas.Dx(), 1)
	if t.columns {
		width, height, strip = height, width, image.Rect(0, 0, 1, height)
	}
	pixels, channels := make([]byte, 4*width), plain.RGBA
	var line draw.Image = &image.NRGBA{Pix: pixels, Stride: 4 * strip.Dx(), Rect: strip}
	if p, ok := picture.(interface{ Opaque() bool }); ok && p.Opaque() && picture.Bounds() == canvas {
		line, channels = &image.RGBA{Pix: pixels, Stride: 4 * strip.Dx(), Rect: strip}, plain.RGB
	}
	if _, ok := picture.(*image.Gray); ok {
		channels = plain.Gray
	}
	if err := plain.Begin(w, plain.Picture, plain.Raster{Width: uint32(width), Height: uint32(height), Channels: uint8(channels)}); err != nil {
		return err
	}
	row := make([]byte, channels*width)
	for y := range height {
		at := image.Pt(0, mirror(y, height, t.lastFirst))
		if t.columns {
			at.X, at.Y = at.Y, 0
		}
		clear(pixels)
		draw.Draw(line, strip, picture, at, draw.Src)
		for x := range width {
			from := 4 * mirror(x, width, t.backwards)
			for c := range channels {
				row[x*channels+c] = pixels[from+c]
			}
		}
		if _, err := w.Write(row); err != nil {
			return err
		}
	}
	return nil
}

func mirror(i, n int, mirrored bool) int {
	if mirrored {
		return n - 1 - i
	}
	return i
}
