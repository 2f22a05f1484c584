package quarantine

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/klauspost/compress/zlib"

	"example.com/cordon/internal/release/quarantine/plain"
)

// Objects 1 and 2 are the catalog and the list of pages. Each page then has
// four: itself, its content, its picture and that picture's length.
const firstPage, objectsPerPage = 3, 4

// writePDF writes a document in which each page is one picture. Of the guest's
// answer, only numbers and compressed pixels reach it.
func writePDF(ctx context.Context, w io.Writer, a answer) error {
	var count uint32
	if a.read(&count) != nil || count == 0 || count > plain.MaxPages {
		return errMalformed
	}
	var kids strings.Builder
	for i := range count {
		fmt.Fprintf(&kids, "%d 0 R ", firstPage+i*objectsPerPage)
	}
	p := &pdf{w: w}
	p.printf("%%PDF-1.4\n%%\xe2\xe3\xcf\xd3\n")
	p.object("<< /Type /Catalog /Pages 2 0 R >>")
	p.object("<< /Type /Pages /Count %d /Kids [ %s] >>", count, kids.String())
	z := zlib.NewWriter(p)
	for range count {
		if err := p.page(ctx, a, z); err != nil {
			return err
		}
	}
	table := p.size
	p.printf("xref\n0 %d\n0000000000 65535 f \n", len(p.offsets)+1)
	for _, offset := range p.offsets {
		p.printf("%010d 00000 n \n", offset)
	}
	p.printf("trailer\n<< /Size %d /Root 1 0 R >>\nstartxref\n%d\n%%%%EOF\n", len(p.offsets)+1, table)
	return p.err
}

// A pdf numbers its objects in the order written, and keeps its first error.
type pdf struct {
	w       io.Writer
	size    int64
	offsets []int64
	err     error
}

func (p *pdf) page(ctx context.Context, a answer, z *zlib.Writer) error {
	var paper plain.Paper
	if a.read(&paper) != nil || !paper.Fits() {
		return errMalformed
	}
	r, err := a.raster()
	if err != nil || r.Channels == plain.RGBA {
		return errMalformed
	}
	space := "DeviceRGB"
	if r.Channels == plain.Gray {
		space = "DeviceGray"
	}
	id, width, height := len(p.offsets)+1, float64(paper.Width)/1000, float64(paper.Height)/1000
	p.object("<< /Type /Page /Parent 2 0 R /MediaBox [0 0 %g %g] /Contents %d 0 R /Resources << /XObject << /P %d 0 R >> >> >>", width, height, id+1, id+2)
	content := fmt.Sprintf("%g 0 0 %g 0 0 cm /P Do", width, height)
	p.object("<< /Length %d >>\nstream\n%s\nendstream", len(content), content)
	p.begin()
	p.printf("<< /Type /XObject /Subtype /Image /Width %d /Height %d /ColorSpace /%s /BitsPerComponent 8 /Length %d 0 R\n", r.Width, r.Height, space, id+3)
	p.printf("/Filter /FlateDecode /DecodeParms << /Predictor 12 /Colors %d /Columns %d >> >>\nstream\n", r.Channels, r.Width)
	start := p.size
	z.Reset(p)
	if err := a.rows(ctx, z, r); err != nil {
		return err
	}
	if err := z.Close(); err != nil {
		return err
	}
	length := p.size - start
	p.printf("\nendstream\nendobj\n")
	p.object("%d", length)
	return p.err
}

func (p *pdf) begin() {
	p.offsets = append(p.offsets, p.size)
	p.printf("%d 0 obj\n", len(p.offsets))
}

func (p *pdf) object(format string, args ...any) {
	p.begin()
	p.printf(format+"\nendobj\n", args...)
}

func (p *pdf) printf(format string, args ...any) { _, p.err = fmt.Fprintf(p, format, args...) }

func (p *pdf) Write(data []byte) (n int, _ error) {
	if p.err == nil {
		n, p.err = p.w.Write(data)
		p.size += int64(n)
	}
	return n, p.err
}
