//go:build linux && amd64

package quarantine_test

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/gif"
	"image/jpeg"
	"image/png"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"example.com/cordon/internal/files"
	"example.com/cordon/internal/release/quarantine"
	"example.com/cordon/internal/release/quarantine/plain"
	"example.com/cordon/internal/sandbox/vm"
	"example.com/cordon/internal/sandbox/vm/disk"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/sandbox/vm/qemu"
	"example.com/cordon/internal/sandbox/vm/vmtest"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/testbin"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// convert runs the guest's half on the folder in, and returns its output folder.
func convert(t *testing.T, in string) string {
	root, err := vmtest.Store(t).PDF(t.Context())
	check(t, err)
	defer root.Close()
	backend := qemu.New(qemu.Config{Cache: store.OpenCache(testbin.Cache(t))})
	plan, err := backend.Plan(t.Context(), machine.Hardware{Memory: 256 << 20, CPUs: 1, Boot: vmtest.Boot(t)})
	check(t, err)
	defer plan.Close()
	var stderr strings.Builder
	out := t.TempDir()
	result, err := vm.Run(t.Context(), plan, false, vm.Job{
		Root: root.File, Command: []string{"/in/gate", "quarantine"},
		Inputs: []disk.Source{{At: "in/files", Handle: files.Made(in)}, {At: "in/gate", Handle: files.Made(testbin.Guest(t, "cordon-gate"))}},
		Disk:   128 << 20, MaxOutput: 64 << 20, Scratch: t.TempDir(), OutDir: out, Stderr: &stderr,
	})
	if err != nil || result.Exit != 0 {
		t.Fatalf("exit %d, %v: %s", result.Exit, err, &stderr)
	}
	return out
}

type sample struct {
	data      []byte
	cause     plain.Cause // why it is held, or else
	extension string
	check     func(t *testing.T, rebuilt []byte)
}

func samples(t *testing.T) map[string]sample {
	const small, table = "/MediaBox [0 0 200 100]", "né,b\r\n-1,=A1\r\n"
	glass := flag()
	glass.Set(48, 24, color.NRGBA{0, 255, 0, 128})
	pngFile := encoded(t, func(w io.Writer) error { return png.Encode(w, glass) })
	jpegFile := encoded(t, func(w io.Writer) error { return jpeg.Encode(w, flag(), nil) })
	gifFile := encoded(t, func(w io.Writer) error { return gif.Encode(w, flag(), nil) })
	grayFile := encoded(t, func(w io.Writer) error { return png.Encode(w, image.NewGray(image.Rect(0, 0, 3, 2))) })
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes([]byte(table))
	check(t, err)
	all := map[string]sample{
		"report.txt": {data: pdfOf("", "1 0 0", small, small+" /Rotate 90", "/MediaBox [0 0 595.276 841.89] /CropBox [0 0 300.5 200]"), extension: ".pdf",
			check: wantPages(red, "200 x 100", "100 x 200", "300.5 x 200")},
		"gray":       {data: append([]byte("preamble\n"), pdfOf("", "0 0 0", small)...), extension: ".pdf", check: wantPages(color.Black, "200 x 100")},
		"damaged":    {data: pdfOf("", "0 0 0", small)[:60], cause: plain.Damaged},
		"locked":     {data: pdfOf(locked, "0 0 0", small), cause: plain.Password},
		"vast-page":  {data: pdfOf("", "0 0 0", "/MediaBox [0 0 900000 900000]"), cause: plain.TooLarge},
		"many-pages": {data: pdfOf("", "0 0 0", slices.Repeat([]string{small}, plain.MaxPages+1)...), cause: plain.TooLarge},

		"png.pdf": {data: slices.Concat(pngFile[:33], chunk("tEXtComment\x00"+marker), pngFile[33:], []byte(marker)), extension: ".png",
			check: wantPixel(64, 32, 48, 24, glass.At(48, 24))},
		"gray-png":  {data: grayFile, extension: ".png", check: wantPixel(3, 2, 2, 1, color.Black)},
		"gif":       {data: append(gifFile, marker...), extension: ".png", check: wantPixel(64, 32, 8, 8, red)},
		"cut-png":   {data: pngFile[:60], cause: plain.Damaged},
		"absurd":    {data: slices.Concat(pngFile[:8], chunk("IHDR\x00\x01\x00\x00\x00\x01\x00\x00\x08\x06\x00\x00\x00"), pngFile[33:]), cause: plain.TooLarge},
		"no-memory": {data: slices.Concat(pngFile[:8], chunk("IHDR\x00\x00\x1f\x40\x00\x00\x1f\x40\x10\x06\x00\x00\x00"), pngFile[33:]), cause: plain.Crashed},

		"program.txt": {data: []byte("\x7fELF\x02\x01\x01\x00" + marker), cause: plain.Unsupported},
		"latin-1":     {data: []byte("caf\xe9"), cause: plain.Encoding},
		"note.exe":    {data: []byte("It starts with %PDF-1.4\u202e\n"), extension: ".txt", check: wantText("It starts with %PDF-1.4\n")},
		"empty":       {extension: ".txt", check: wantText("")},
		"json":        {data: []byte(`["\u202e"]`), extension: ".json", check: wantText(`[""]`)},
		"csv":         {data: []byte(table), extension: ".csv", check: wantText("né,b\n-1,'=A1\n")},
		"csv-bom":     {data: []byte("\ufeff" + table), extension: ".csv", check: wantText("né,b\n-1,'=A1\n")},
		"csv-utf16":   {data: utf16, extension: ".csv", check: wantText("né,b\n-1,'=A1\n")},
	}
	// The size, and the middle of the red quarter, under each orientation.
	for i, c := range [][4]int{{64, 32, 16, 8}, {64, 32, 48, 8}, {64, 32, 48, 24}, {64, 32, 16, 24}, {32, 64, 8, 16}, {32, 64, 24, 16}, {32, 64, 24, 48}, {32, 64, 8, 48}} {
		all[fmt.Sprint("jpeg-", i+1)] = sample{data: withEXIF(jpegFile, byte(i+1)), extension: ".png", check: wantPixel(c[0], c[1], c[2], c[3], red)}
	}
	return all
}

func TestThroughAVM(t *testing.T) {
	if testing.Short() {
		t.Skip("it boots a VM")
	}
	all, in := samples(t), t.TempDir()
	for name, s := range all {
		check(t, os.WriteFile(filepath.Join(in, name), s.data, 0o600))
	}
	out := convert(t, in)
	for name, s := range all {
		t.Run(name, func(t *testing.T) {
			if got := quarantine.NeedsPDF(filepath.Join(in, name)); got != bytes.Contains(s.data, []byte("/Catalog")) {
				t.Errorf("NeedsPDF is %v", got)
			}
			var rebuilt bytes.Buffer
			extension, err := quarantine.Rebuild(t.Context(), out, name, &rebuilt)
			if s.cause != 0 {
				if !errors.Is(err, s.cause) || rebuilt.Len() > 0 {
					t.Fatalf("got %d bytes, %v; want %v", rebuilt.Len(), err, s.cause)
				}
				return
			}
			if err != nil || extension != s.extension {
				t.Fatalf("got %q, %v; want %s", extension, err, s.extension)
			}
			for _, word := range []string{marker, "JavaScript", "EmbeddedFile", "Exif", "tEXt"} {
				if bytes.Contains(rebuilt.Bytes(), []byte(word)) {
					t.Errorf("it still has %s", word)
				}
			}
			s.check(t, rebuilt.Bytes())
		})
	}
}

func wantText(want string) func(*testing.T, []byte) {
	return func(t *testing.T, got []byte) {
		if string(got) != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func near(a, b color.Color) bool {
	x, y := color.NRGBAModel.Convert(a).(color.NRGBA), color.NRGBAModel.Convert(b).(color.NRGBA)
	gap := func(a, b uint8) uint8 { return max(a, b) - min(a, b) }
	return max(gap(x.R, y.R), gap(x.G, y.G), gap(x.B, y.B), gap(x.A, y.A)) < 16
}

func wantPixel(width, height, x, y int, want color.Color) func(*testing.T, []byte) {
	return func(t *testing.T, data []byte) {
		m, err := png.Decode(bytes.NewReader(data))
		check(t, err)
		if m.Bounds() != image.Rect(0, 0, width, height) || !near(m.At(x, y), want) {
			t.Errorf("got %v with %v at %d,%d; want %dx%d with %v", m.Bounds(), m.At(x, y), x, y, width, height, want)
		}
	}
}

// wantPages has the host's Poppler read a rebuilt PDF, which it must do without complaint.
func wantPages(square color.Color, sizes ...string) func(*testing.T, []byte) {
	return func(t *testing.T, data []byte) {
		if _, err := exec.LookPath("pdftoppm"); err != nil {
			t.Skip("install poppler-utils to check the pages")
		}
		poppler := func(tool string, args ...string) []byte {
			var stderr strings.Builder
			cmd := exec.Command(tool, append(args, "-")...)
			cmd.Stdin, cmd.Stderr = bytes.NewReader(data), &stderr
			out, err := cmd.Output()
			if err != nil || stderr.Len() > 0 {
				t.Fatalf("%s: %v: %s", tool, err, &stderr)
			}
			return out
		}
		info := strings.Join(strings.Fields(string(poppler("pdfinfo", "-l", "9"))), " ")
		for i, size := range sizes {
			if !strings.Contains(info, fmt.Sprintf("Page %d size: %s pts", i+1, size)) {
				t.Errorf("page %d is not %s: %s", i+1, size, info)
			}
		}
		first := poppler("pdftoppm", "-png", "-r", "72", "-l", "1")
		wantPixel(200, 100, 25, 75, square)(t, first)
		m, err := png.Decode(bytes.NewReader(first))
		check(t, err)
		ink := 0
		for x := range 200 {
			if !near(m.At(x, 25), color.White) {
				ink++
			}
		}
		if ink < 20 || ink > 120 {
			t.Errorf("%d pixels across the words have ink: is the font missing?", ink)
		}
	}
}
