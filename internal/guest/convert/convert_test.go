//go:build unix

package convert

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"example.com/cordon/internal/release/quarantine/plain"
)

// The real decoders are tested in a VM, in package quarantine. No file is known
// to hang them, so here a shell stands in.
func TestABadDecoderCostsOneFile(t *testing.T) {
	for script, c := range map[string]struct {
		patience time.Duration
		want     plain.Cause
	}{
		"echo half; exec sleep 600": {50 * time.Millisecond, plain.TimedOut},
		"echo half; kill -KILL $$":  {time.Minute, plain.Crashed},
		"echo half; exit 1":         {time.Minute, plain.Damaged},
	} {
		in, out := t.TempDir(), t.TempDir()
		for name, data := range map[string]string{"a": "GIF89a", "b": "text"} {
			if err := os.WriteFile(filepath.Join(in, name), []byte(data), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if err := (converter{[]string{"sh", "-c", script}, c.patience, time.Minute}).folder(in, out); err != nil {
			t.Fatal(err)
		}
		for name, want := range map[string]string{"a": "H" + string(rune(c.want)), "b": "Ttext"} {
			if got, err := os.ReadFile(filepath.Join(out, name)); err != nil || string(got) != plain.Magic+want {
				t.Errorf("%s: %s holds %q (%v), want %q", script, name, got, err, want)
			}
		}
	}
}

func TestALargePageGetsFewerDots(t *testing.T) {
	for p, want := range map[page]int{{612, 792}: 150, {2384, 3370}: 101, {plain.MaxPaper, plain.MaxPaper}: 20} {
		if got := p.dpi(); got != want {
			t.Errorf("%v: got %d dpi, want %d", p, got, want)
		}
	}
}

func FuzzOrientation(f *testing.F) {
	f.Add([]byte("\xff\xd8\xff\xe1\x00\x1eExif\x00\x00II*\x00\x08\x00\x00\x00\x01\x00\x12\x01\x03\x00\x01\x00\x00\x00\x06\x00\x00\x00"))
	f.Add([]byte("\xff\xd8\xff\xe1\x00\x10Exif\x00\x00MM\x00*\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if orientation(bytes.NewReader(data)) != (turn{}) && !bytes.Contains(data, []byte("Exif")) {
			t.Error("turned without EXIF")
		}
	})
}

func FuzzReadPages(f *testing.F) {
	f.Add("Pages: 1\nPage 1 size: 612 x 792 pts (letter)\nPage 1 rot: 90\n")
	f.Add("Page 1 rot: 90\nPages: 1\nPage 1 size: nan x 5 pts\n")
	f.Fuzz(func(t *testing.T, info string) {
		pages, _ := readPages(strings.NewReader(info))
		for _, p := range pages {
			if !p.paper().Fits() || p.dpi() < 1 {
				t.Errorf("accepted %v", p)
			}
		}
	})
}
