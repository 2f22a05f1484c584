package vhdx

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

func qemuImg(t *testing.T, args ...string) {
	t.Helper()
	if out, err := exec.Command("qemu-img", args...).CombinedOutput(); err != nil {
		t.Fatalf("qemu-img %v (of the package qemu-utils): %v\n%s", args, err, out)
	}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// blank returns a sparse file of zeros.
func blank(tb testing.TB, size int64) *os.File {
	tb.Helper()
	f, err := os.Create(filepath.Join(tb.TempDir(), "disk"))
	must(tb, err)
	tb.Cleanup(func() { f.Close() })
	must(tb, f.Truncate(size))
	return f
}

// A sample is a disk with 300 random bytes at each of some offsets.
type sample struct {
	size int64
	data []int64
}

func (s sample) raw(tb testing.TB) *os.File {
	tb.Helper()
	f, random, b := blank(tb, s.size), rand.NewChaCha8([32]byte{}), make([]byte, 300)
	for _, at := range s.data {
		_, _ = random.Read(b) // it cannot fail
		_, err := f.WriteAt(b, at)
		must(tb, err)
	}
	return f
}

func (s sample) vhdx(tb testing.TB) (raw, file *os.File) {
	tb.Helper()
	raw, file = s.raw(tb), blank(tb, 0)
	must(tb, Write(tb.Context(), file, raw))
	return raw, file
}

// check requires that the VHDX at path has the content of raw.
func (s sample) check(t *testing.T, path string, raw *os.File) {
	t.Helper()
	f, err := os.Open(path)
	must(t, err)
	defer f.Close()
	d, err := Open(f, sizeOf(t, f))
	must(t, err)
	if d.Size() != s.size {
		t.Fatalf("the size is %d, not %d", d.Size(), s.size)
	}
	for _, at := range append(s.data, s.size/2, s.size) {
		got, want := bytes.Repeat([]byte{1}, 3*mib), make([]byte, 3*mib)
		at = max(0, at-mib-7)
		n, err := d.ReadAt(got, at)
		wantN, wantErr := raw.ReadAt(want, at)
		if !bytes.Equal(got[:n], want[:wantN]) || !errors.Is(err, wantErr) {
			t.Errorf("at %d: other bytes (%d, %v) than the source's (%d, %v)", at, n, err, wantN, wantErr)
		}
	}
	back := blank(t, s.size)
	must(t, d.CopyTo(t.Context(), back))
	qemuImg(t, "compare", "-f", "raw", "-F", "raw", raw.Name(), back.Name())
	if sizeOf(t, back) != s.size {
		t.Error("CopyTo wrote past the end")
	}
}

func sizeOf(tb testing.TB, f *os.File) int64 {
	tb.Helper()
	info, err := f.Stat()
	must(tb, err)
	return info.Size()
}

const chunkSize = 4 << 30

var (
	small  = sample{5*mib + 512, []int64{0, 2*mib - 100, 5*mib + 212}}
	chunks = sample{2*chunkSize + 3*mib + 512, []int64{5, chunkSize - 100, 2*chunkSize + 3*mib + 212}}
)

func TestQEMUReadsWhatWeWrite(t *testing.T) {
	for name, s := range map[string]sample{
		"one sector": {512, []int64{1}}, "zeros": {size: 64 * mib}, "small": small,
		"one chunk": {chunkSize, []int64{chunkSize - 300}}, "three chunks": chunks,
	} {
		t.Run(name, func(t *testing.T) {
			raw, file := s.vhdx(t)
			s.size = max(s.size, 3*mib) // the least that Windows allows
			must(t, raw.Truncate(s.size))
			qemuImg(t, "check", "-f", "vhdx", file.Name())
			// qemu-img reads every zero of a VHDX, so of a large one it gets the parts near data.
			const window = 64 * mib
			for _, at := range append(s.data, s.size) {
				at = max(0, at-window) &^ (sectorSize - 1)
				part := fmt.Sprintf("driver=raw,offset=%d,size=%d,", at, min(2*window, s.size-at))
				qemuImg(t, "compare", "--image-opts", part+"file.filename="+raw.Name(), part+"file.driver=vhdx,file.file.filename="+file.Name())
			}
			s.check(t, file.Name(), raw)
		})
	}
}

func TestWeReadWhatQEMUWrites(t *testing.T) {
	for _, c := range []struct {
		sample
		options string
	}{
		{small, "subformat=fixed,block_size=1M"},
		{small, "subformat=fixed,block_size=8M,block_state_zero=off"},
		{small, "subformat=dynamic,block_size=2M,block_state_zero=off"},
		{small, "subformat=dynamic,block_size=256M"},
		{chunks, "subformat=dynamic,block_size=1M"},
		{chunks, "subformat=dynamic,block_size=32M"},
		{chunks, "subformat=fixed,block_size=16M"},
	} {
		t.Run(fmt.Sprint(c.size, ",", c.options), func(t *testing.T) {
			raw, file := c.raw(t), blank(t, 0)
			qemuImg(t, "convert", "-f", "raw", "-O", "vhdx", "-o", c.options, raw.Name(), file.Name())
			c.check(t, file.Name(), raw)
		})
	}
}
