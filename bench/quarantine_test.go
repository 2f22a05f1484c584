//go:build linux

package bench

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

var pages = flag.Int("pages", 100, "the length of the PDF that BenchmarkOpenPDF rebuilds")

// report makes an A4 document of full pages of text under a coloured band.
func report(pages int) []byte {
	content := "0.2 0.4 0.8 rg 50 780 495 30 re f 0 g BT /F 11 Tf 14 TL 50 760 Td " +
		strings.Repeat("(Revenue rose in every region, though freight and energy cost more than was planned.) ' ", 50) + "ET"
	var kids string
	for i := range pages {
		kids += fmt.Sprint(4+i, " 0 R ")
	}
	objects := []string{
		"<< /Type /Catalog /Pages 2 0 R >>",
		fmt.Sprintf("<< /Type /Pages /Count %d /Kids [%s] >>", pages, kids),
		fmt.Sprintf("<< /Length %d >>\nstream\n%s\nendstream", len(content), content),
	}
	for range pages {
		objects = append(objects, "<< /Type /Page /Parent 2 0 R /MediaBox [0 0 595 842] /Contents 3 0 R "+
			"/Resources << /Font << /F << /Type /Font /Subtype /Type1 /BaseFont /Times-Roman >> >> >> >>")
	}
	file, table := []byte("%PDF-1.4\n"), fmt.Sprintf("xref\n0 %d\n0000000000 65535 f \n", len(objects)+1)
	for i, object := range objects {
		table += fmt.Sprintf("%010d 00000 n \n", len(file))
		file = fmt.Appendf(file, "%d 0 obj\n%s\nendobj\n", i+1, object)
	}
	return fmt.Appendf(file, "%strailer\n<< /Size %d /Root 1 0 R >>\nstartxref\n%d\n%%%%EOF\n", table, len(objects)+1, len(file))
}

func BenchmarkOpenPDF(b *testing.B) {
	p := empty(b)
	open := func(name string, pages int) *exec.Cmd {
		check(b, os.WriteFile(filepath.Join(p.dir, name+".pdf"), report(pages), 0o600))
		return p.command("open", "--allow-emulation", "--out", name, name+".pdf")
	}
	output(b, open("first", 1)) // makes the PDF image
	start := time.Now()
	peak := peakMemory(b, open("long", *pages))
	b.ReportMetric(time.Since(start).Seconds()*1000/float64(*pages), "ms/page")
	rebuilt, err := filepath.Glob(filepath.Join(p.dir, "long/released/*.pdf"))
	check(b, err)
	if len(rebuilt) != 1 {
		b.Fatalf("released %v, want one PDF", rebuilt)
	}
	info, err := exec.Command("pdfinfo", rebuilt[0]).Output()
	check(b, err)
	same(b, strings.Join(strings.Fields(string(regexp.MustCompile(`Pages: +\d+`).Find(info))), " "), fmt.Sprint("Pages: ", *pages))
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(peak, "peak-MiB")
	b.ReportMetric(200, "target-MiB")
}
