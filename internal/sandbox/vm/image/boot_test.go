package image_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/vm/image"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/sandbox/vm/vmtest"
	"example.com/cordon/internal/store"
)

func write(tb testing.TB, content string) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), "file")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		tb.Fatal(err)
	}
	return path
}

func boot(t *testing.T, s *image.Store, agent, kernelPath string) (kernel, initramfs []byte) {
	t.Helper()
	b, err := s.Boot(t.Context(), write(t, agent), kernelPath)
	if err != nil {
		t.Fatal(err)
	}
	read := func(f machine.File) []byte {
		defer f.Close()
		data, err := io.ReadAll(f)
		if err != nil || digest.Of(data) != f.Digest {
			t.Fatalf("%s does not match its digest: %v", f.Name(), err)
		}
		return data
	}
	return read(b.Kernel), read(b.Initramfs)
}

func wantDistribution(t *testing.T, s *image.Store) {
	kernel, initramfs := boot(t, s, "the agent", "")
	var modules []string
	for _, m := range regexp.MustCompile(`modules/\d\d-(\w+)\.ko\x00+\x7fELF`).FindAllSubmatch(initramfs, -1) {
		modules = append(modules, string(m[1]))
	}
	if !bytes.HasPrefix(kernel, []byte("\x7fELF")) || !bytes.Contains(initramfs, []byte("the agent")) ||
		slices.Index(modules, "virtio_blk") <= slices.Index(modules, "virtio") || !slices.Contains(modules, "overlay") || !slices.Contains(modules, "fuse") ||
		slices.Contains(modules, "hv_vmbus") || slices.Contains(modules, "scsi_mod") {
		t.Errorf("the kernel starts %q, and the modules are %v", kernel[:4], modules)
	}
}

func TestDistributionKernel(t *testing.T) { wantDistribution(t, vmtest.Store(t)) }

func TestGivenKernel(t *testing.T) {
	s := image.Open(image.Config{Cache: store.OpenCache(t.TempDir())})
	for _, agent := range []string{"first agent", "second agent"} {
		kernel, initramfs := boot(t, s, agent, write(t, "\x7fELF mine"))
		if string(kernel) != "\x7fELF mine" || !bytes.Contains(initramfs, []byte(agent)) {
			t.Errorf("kernel %q, initramfs %q", kernel, initramfs)
		}
	}
	cutShort := fmt.Sprintf("!<arch>\n%-48s%-10d`\n\xfd7zXZ\x00", "data.tar.xz", 900)
	for _, path := range []string{write(t, ""), write(t, "notes"), write(t, cutShort), t.TempDir(), "absent"} {
		if _, err := s.Boot(t.Context(), write(t, "agent"), path); !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestChangedKernelIsMadeAgain(t *testing.T) {
	cache := t.TempDir()
	s, given := image.Open(image.Config{Cache: store.OpenCache(cache)}), write(t, "\x7fELF mine")
	for range 3 { // it is made, then its digest is noted, then the note is used
		boot(t, s, "agent", given)
	}
	cached, _ := filepath.Glob(filepath.Join(cache, "kernel", "*.json"))
	if len(cached) != 1 {
		t.Fatalf("the cache has %q", cached)
	}
	path := strings.TrimSuffix(cached[0], ".json")
	if err := errors.Join(os.WriteFile(path, []byte("\x7fELF else"), 0o600), os.Chtimes(path, time.Time{}, time.Now().Add(time.Minute))); err != nil {
		t.Fatal(err)
	}
	if kernel, _ := boot(t, s, "agent", given); string(kernel) != "\x7fELF mine" {
		t.Errorf("the kernel is %q", kernel)
	}
}

// BenchmarkWarm is what every run pays before its VM is made.
func BenchmarkWarm(b *testing.B) {
	s, agent := vmtest.Store(b), vmtest.Agent(b)
	python, err := s.Import(b.Context(), vmtest.Debian(b, "python3"), "")
	if err != nil {
		b.Fatal(err)
	}
	vmtest.Boot(b)
	vmtest.Base(b)
	b.Run("boot", func(b *testing.B) {
		for b.Loop() {
			files, err := s.Boot(b.Context(), agent, "")
			if err := errors.Join(err, files.Kernel.Close(), files.Initramfs.Close()); err != nil {
				b.Fatal(err)
			}
		}
	})
	for name, d := range map[string]digest.Digest{"base": "", "python": python} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				root, err := s.Root(b.Context(), d)
				if err != nil {
					b.Fatal(err)
				}
				root.Close()
			}
		})
	}
}
