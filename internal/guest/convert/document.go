package convert

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"example.com/cordon/internal/release/quarantine/plain"
)

const (
	bestDPI    = 150
	pagePixels = 16_000_000 // a larger page gets a lower resolution
)

// A page is its size in points, as it is shown.
type page struct{ width, height float64 }

func (p page) paper() plain.Paper {
	return plain.Paper{Width: uint32(math.Round(p.width * 1000)), Height: uint32(math.Round(p.height * 1000))}
}

func (p page) dpi() int { return int(min(bestDPI, 72*math.Sqrt(pagePixels/(p.width*p.height)))) }

// document has Poppler draw a PDF. Starting Poppler costs more than most pages
// do, so one process draws, one after another, all that share a resolution.
func (c converter) document(ctx context.Context, w io.Writer, path string) error {
	var pages []page
	err := c.run(ctx, []string{"pdfinfo", "-l", strconv.Itoa(plain.MaxPages), path}, nil, func(r *bufio.Reader, _ func()) (err error) {
		pages, err = readPages(r)
		return err
	})
	if err != nil {
		return err
	}
	if err := plain.Begin(w, plain.Document, uint32(len(pages))); err != nil {
		return err
	}
	d := drawing{w: w}
	for first, end := 0, 0; first < len(pages); first = end {
		dpi := pages[first].dpi()
		for end < len(pages) && pages[end].dpi() == dpi {
			end++
		}
		command := []string{"pdftoppm", "-q", "-cropbox", "-r", strconv.Itoa(dpi), "-f", strconv.Itoa(first + 1), "-l", strconv.Itoa(end), path}
		err := c.run(ctx, command, nil, func(r *bufio.Reader, progress func()) error {
			for _, p := range pages[first:end] {
				if err := d.copyPage(r, p); err != nil {
					return err
				}
				progress()
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// readPages reads the output of pdfinfo. The document's own title comes before
// the count and may imitate one, so each count starts afresh.
func readPages(r io.Reader) ([]page, error) {
	var (
		pages []page
		count int
	)
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, 16<<20)
	for lines.Scan() {
		switch f := strings.Fields(lines.Text()); {
		case len(f) == 2 && f[0] == "Pages:":
			count, _ = strconv.Atoi(f[1]) // what is no number fails the checks below
			pages = nil
		case len(f) >= 6 && f[0] == "Page" && f[2] == "size:":
			width, _ := strconv.ParseFloat(f[3], 64)
			height, _ := strconv.ParseFloat(f[5], 64)
			pages = append(pages, page{width, height})
		case len(f) == 4 && f[0] == "Page" && f[2] == "rot:" && (f[3] == "90" || f[3] == "270") && len(pages) > 0:
			p := &pages[len(pages)-1]
			p.width, p.height = p.height, p.width
		}
	}
	switch {
	case lines.Err() != nil:
		return nil, lines.Err()
	case count > plain.MaxPages || slices.ContainsFunc(pages, func(p page) bool { return max(p.width, p.height) > plain.MaxPaper }):
		return nil, plain.TooLarge
	case count == 0 || count != len(pages):
		return nil, io.ErrUnexpectedEOF
	case slices.ContainsFunc(pages, func(p page) bool { return !(min(p.width, p.height) >= 1) }):
		return nil, plain.Damaged
	}
	return pages, nil
}

// A drawing is a document on its way out.
type drawing struct {
	w      io.Writer
	pixels []byte
	size   int64
}

// copyPage reads one PPM picture.
func (d *drawing) copyPage(r *bufio.Reader, p page) error {
	if _, err := r.Peek(1); err != nil {
		return err
	}
	var width, height int
	if _, err := fmt.Fscanf(r, "P6\n%d %d\n255\n", &width, &height); err != nil {
		return err
	}
	// Poppler draws a single pixel for a page that it has no memory for.
	scale := float64(p.dpi()) / 72
	if math.Abs(float64(width)-p.width*scale) > 2 || math.Abs(float64(height)-p.height*scale) > 2 || !plain.Fits(int64(width), int64(height)) {
		return plain.Damaged
	}
	d.pixels = slices.Grow(d.pixels[:0], 3*width*height)[:3*width*height]
	if _, err := io.ReadFull(r, d.pixels); err != nil {
		return err
	}
	pixels := shrinkGray(d.pixels)
	if d.size += int64(len(pixels)); d.size > plain.MaxSize {
		return plain.NoRoom
	}
	raster := plain.Raster{Width: uint32(width), Height: uint32(height), Channels: uint8(len(pixels) / (width * height))}
	if err := plain.Write(d.w, p.paper(), raster); err != nil {
		return err
	}
	_, err := d.w.Write(pixels)
	return err
}

// shrinkGray keeps, in place, one channel of a page that has no colour.
func shrinkGray(rgb []byte) []byte {
	for p := rgb; len(p) >= 3; p = p[3:] {
		if p[0] != p[1] || p[0] != p[2] {
			return rgb
		}
	}
	gray := rgb[:len(rgb)/3]
	for i := range gray {
		gray[i] = rgb[3*i]
	}
	return gray
}
