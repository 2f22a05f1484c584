//go:build linux

package e2e

import (
	"bytes"
	"fmt"
	"image"
	"image/png"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"example.com/cordon/internal/digest"
)

func TestGateScripts(t *testing.T) { runScripts(t, "testdata/gate") }

func init() {
	// released requires that OUT/released has so many files, each named by its
	// digest and in the report, and joins them and the report in OUT.public.
	define("released OUT COUNT", func(ts *testscript.TestScript, args []string) {
		entries, err := os.ReadDir(ts.MkAbs(args[0] + "/released"))
		ts.Check(err)
		report := ts.ReadFile(args[0] + "/report.json")
		if strconv.Itoa(len(entries)) != args[1] || strings.Count(report, `"name"`) != len(entries) {
			ts.Fatalf("released %v, want %s files\n%s\n%s", entries, args[1], report, ts.ReadFile(args[0]+"/held/audit.json"))
		}
		public := report
		for _, entry := range entries {
			content := ts.ReadFile(args[0] + "/released/" + entry.Name())
			if !strings.HasPrefix(entry.Name(), digest.Of([]byte(content)).Hex()) || !strings.Contains(report, entry.Name()) {
				ts.Fatalf("%s is misnamed, or not in the report", entry.Name())
			}
			public += content
		}
		ts.Check(os.WriteFile(ts.MkAbs(args[0]+".public"), []byte(public), 0o600))
	})

	// stowaway writes a picture or a PDF that also carries the word STOWAWAY.
	define("stowaway png|pdf FILE", func(ts *testscript.TestScript, args []string) {
		var file bytes.Buffer
		if args[0] == "png" {
			ts.Check(png.Encode(&file, image.NewGray(image.Rect(0, 0, 8, 8))))
			file.WriteString("STOWAWAY")
		} else {
			writeScriptedPDF(&file)
		}
		ts.Check(os.WriteFile(ts.MkAbs(args[1]), file.Bytes(), 0o600))
	})
}

func writeScriptedPDF(file *bytes.Buffer) {
	file.WriteString("%PDF-1.7\n")
	objects := []string{
		"<</Type/Catalog/Pages 2 0 R/OpenAction<</S/JavaScript/JS(app.alert('STOWAWAY'))>>/Names<</EmbeddedFiles<</Names[(a)<</Type/Filespec/F(a)/EF<</F 5 0 R>>>>]>>>>>>",
		"<</Type/Pages/Kids[3 0 R]/Count 1>>",
		"<</Type/Page/Parent 2 0 R/MediaBox[0 0 72 72]/Contents 4 0 R>>",
		"<</Length 16>>\nstream\n10 10 30 30 re f\nendstream",
		"<</Type/EmbeddedFile/Length 8>>\nstream\nSTOWAWAY\nendstream",
	}
	table := "0000000000 65535 f \n"
	for i, object := range objects {
		table += fmt.Sprintf("%010d 00000 n \n", file.Len())
		fmt.Fprintf(file, "%d 0 obj\n%s\nendobj\n", i+1, object)
	}
	fmt.Fprintf(file, "xref\n0 %d\n%strailer\n<</Size %[1]d/Root 1 0 R>>\nstartxref\n%[3]d\n%%%%EOF\n", len(objects)+1, table, file.Len())
}
