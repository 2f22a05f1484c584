package image_test

import (
	"archive/zip"
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/vm/image"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/store"
)

// goldenKit has a few words in place of each part.
const goldenKit = "testdata/kit-1.zip"

// withoutApt returns a store on a host that can fetch nothing, and its home.
func withoutApt(t *testing.T) (*image.Store, string) {
	t.Setenv("PATH", "")
	home := t.TempDir()
	return image.Open(image.Config{Home: home, Cache: store.OpenCache(t.TempDir())}), home
}

func importKit(t *testing.T, s *image.Store, path string) error {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return s.ImportKit(path, digest.Of(content))
}

// changedKit returns the path of the golden kit with one text replaced in its files.
func changedKit(t *testing.T, old, with string) string {
	t.Helper()
	golden, err := zip.OpenReader(goldenKit)
	if err != nil {
		t.Fatal(err)
	}
	defer golden.Close()
	var out strings.Builder
	w := zip.NewWriter(&out)
	for _, f := range golden.File {
		from, _ := f.Open()
		content, _ := io.ReadAll(from)
		to, _ := w.Create(f.Name)
		_, _ = io.WriteString(to, strings.Replace(string(content), old, with, 1))
	}
	w.Close()
	return write(t, out.String())
}

func wantContent(t *testing.T, f machine.File, words ...string) {
	t.Helper()
	defer f.Close()
	content, err := io.ReadAll(f)
	for _, w := range words {
		if err != nil || digest.Of(content) != f.Digest || !bytes.Contains(content, []byte(w)) {
			t.Errorf("%s holds %.100q (%v), want %q", f.Name(), content, err, w)
		}
	}
}

func wantGolden(t *testing.T, s *image.Store) {
	t.Helper()
	agent, err1 := s.KitProgram("cordon-guest")
	boot, err2 := s.FirmwareBoot(t.Context(), agent, "")
	base, err3 := s.Root(t.Context(), "")
	pdf, err4 := s.PDF(t.Context())
	if err := errors.Join(err1, err2, err3, err4); err != nil {
		t.Fatal(err)
	}
	wantContent(t, boot.Kernel, "the kernel")
	wantContent(t, boot.Initramfs, "the agent", "modules/00-hv_vmbus.ko", "the driver")
	wantContent(t, boot.Loader, "the loader")
	wantContent(t, base.File, "the base image")
	wantContent(t, pdf.File, "the PDF image")
}

func TestKitStandsInForApt(t *testing.T) {
	s, _ := withoutApt(t)
	if _, err := s.FirmwareBoot(t.Context(), write(t, "agent"), ""); err == nil || !strings.Contains(err.Error(), image.KitAdvice) {
		t.Errorf("with no kit: %v", err)
	}
	if err := importKit(t, s, goldenKit); err != nil {
		t.Fatal(err)
	}
	wantGolden(t, s)

	var exported strings.Builder
	d, err := s.ExportKit(t.Context(), &exported, s.KitProgram)
	other, _ := withoutApt(t)
	if err := errors.Join(err, other.ImportKit(write(t, exported.String()), d)); err != nil {
		t.Fatal(err)
	}
	wantGolden(t, other)
}

func TestBadKitIsRefusedAndTheOldOneStays(t *testing.T) {
	s, home := withoutApt(t)
	if err := importKit(t, s, goldenKit); err != nil {
		t.Fatal(err)
	}
	changed := changedKit(t, "the loader", "another")
	if err := s.ImportKit(changed, digest.Of(nil)); !errors.Is(err, fault.ErrRefused) {
		t.Errorf("with another digest: %v", err)
	}
	for words, path := range map[string]string{
		"not a kit":                 write(t, "notes"),
		"loader.efi does not match": changed,
		"version 2, from a later":   changedKit(t, `"version":1`, `"version":2`),
		`is for "s390x"`:            changedKit(t, "amd64", "s390x"),
		"lacks base.ext4":           changedKit(t, "base.ext4", "other"),
		"kit.json is damaged":       changedKit(t, `"parts":`, ""),
	} {
		if err := importKit(t, s, path); !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
	wantGolden(t, s)

	if err := os.Rename(changed, filepath.Join(home, "images", "kit.zip")); err != nil {
		t.Fatal(err)
	}
	s = image.Open(image.Config{Home: home, Cache: store.OpenCache(t.TempDir())})
	if _, err := s.FirmwareBoot(t.Context(), write(t, "agent"), ""); err == nil || !strings.Contains(err.Error(), "import it again") {
		t.Errorf("with a damaged kit: %v", err)
	}
}

func TestFirmwareNeedsAnEFIKernel(t *testing.T) {
	s, _ := withoutApt(t)
	for _, kernel := range []string{"\x7fELF mine", strings.Repeat(" ", 0x202) + "HdrS" + strings.Repeat(" ", 0x100)} {
		if _, err := s.FirmwareBoot(t.Context(), write(t, "agent"), write(t, kernel)); !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), "EFI_STUB") {
			t.Errorf("got %v", err)
		}
	}
}
