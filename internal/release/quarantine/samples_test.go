//go:build linux && amd64

package quarantine_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"image"
	"image/color"
	"image/draw"
	"io"
	"slices"
	"strings"
	"testing"
)

// marker stands for whatever a file carries besides its looks.
const marker = "STOWAWAY"

// pdfOf makes a PDF with a script, an attachment and a title, and a page for each
// set of attributes. A page has words, and a square of this colour at the bottom left.
func pdfOf(trailer, rgb string, pages ...string) []byte {
	stream := func(s string) string { return fmt.Sprintf("<< /Length %d >>\nstream\n%s\nendstream", len(s), s) }
	var kids string
	for i := range pages {
		kids += fmt.Sprint(6+i, " 0 R ")
	}
	objects := []string{
		"<< /Type /Catalog /Pages 2 0 R /OpenAction << /S /JavaScript /JS (app.alert('" + marker + "')) >> " +
			"/Names << /EmbeddedFiles << /Names [(a.exe) << /Type /Filespec /F (a.exe) /EF << /F 3 0 R >> >>] >> >> >>",
		fmt.Sprintf("<< /Type /Pages /Count %d /Kids [%s] >>", len(pages), kids),
		stream(marker),
		stream("BT /F 18 Tf 10 70 Td (Quarterly report) Tj ET " + rgb + " rg 0 0 50 50 re f"),
		"<< /Title (" + marker + "\\nPages: 9999\\nPage 1 size: 1 x 1 pts) >>",
	}
	for _, page := range pages {
		objects = append(objects, "<< /Type /Page /Parent 2 0 R /Contents 4 0 R "+page+
			" /Resources << /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >> >> >> >>")
	}
	file, table := []byte("%PDF-1.4\n"), fmt.Sprintf("xref\n0 %d\n0000000000 65535 f \n", len(objects)+1)
	for i, object := range objects {
		table += fmt.Sprintf("%010d 00000 n \n", len(file))
		file = fmt.Appendf(file, "%d 0 obj\n%s\nendobj\n", i+1, object)
	}
	return fmt.Appendf(file, "%strailer\n<< /Size %d /Root 1 0 R /Info 5 0 R %s >>\nstartxref\n%d\n%%%%EOF\n", table, len(objects)+1, trailer, len(file))
}

// locked is a trailer whose password is not the empty one.
var locked = fmt.Sprintf("/ID [<00> <00>] /Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <%[1]s> /U <%[1]s> >>", strings.Repeat("ab", 32))

var red, blue = color.NRGBA{255, 0, 0, 255}, color.NRGBA{0, 0, 255, 255}

// flag is 64 by 32 and blue, with its top left quarter red.
func flag() *image.NRGBA {
	m := image.NewNRGBA(image.Rect(0, 0, 64, 32))
	draw.Draw(m, m.Rect, image.NewUniform(blue), image.Point{}, draw.Src)
	draw.Draw(m, image.Rect(0, 0, 32, 16), image.NewUniform(red), image.Point{}, draw.Src)
	return m
}

func encoded(t *testing.T, encode func(io.Writer) error) []byte {
	var b bytes.Buffer
	if err := encode(&b); err != nil {
		t.Fatal(err)
	}
	return b.Bytes()
}

func chunk(body string) []byte {
	data := append(binary.BigEndian.AppendUint32(nil, uint32(len(body)-4)), body...)
	return binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE([]byte(body)))
}

func withEXIF(jpeg []byte, orientation byte) []byte {
	exif := "Exif\x00\x00MM\x00*\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00" + string(orientation) + "\x00\x00\x00\x00\x00\x00" + marker
	return slices.Concat(jpeg[:2], []byte{0xff, 0xe1, 0, byte(len(exif) + 2)}, []byte(exif), jpeg[2:], []byte(marker))
}
