//go:build linux

package disk

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
)

func newFile(t testing.TB) *os.File {
	f, err := os.Create(filepath.Join(t.TempDir(), "disk"))
	must(t, err)
	t.Cleanup(func() { f.Close() })
	return f
}

// e2fs runs a program of e2fsprogs, which is not on every user's PATH.
func e2fs(t *testing.T, program string, args ...string) string {
	t.Helper()
	found, _ := exec.LookPath(program)
	out, err := exec.Command(cmp.Or(found, "/sbin/"+program), args...).CombinedOutput()
	// tar2ext4 leaves this padding clear. Only allocating an inode reads it, and its disks are read-only.
	known := 0
	if strings.Contains(string(out), "Padding at end of inode bitmap is not set") && readOnly(t, args[len(args)-1]) {
		known, err = 1, nil
	}
	if err != nil || strings.Count(string(out), "? no") > known {
		t.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
	return string(out)
}

func readOnly(t *testing.T, disk string) bool {
	return strings.Contains(e2fs(t, "debugfs", "-R", "features", disk), "read-only")
}

// unpacked checks an ext4, and lists its folder at.
func unpacked(t *testing.T, f *os.File, at string) listing {
	e2fs(t, "e2fsck", "-fn", f.Name())
	dir := t.TempDir()
	e2fs(t, "debugfs", "-R", "rdump / "+dir, f.Name())
	return list(t, filepath.Join(dir, at))
}

func tarOf(t testing.TB, headers ...tar.Header) []byte {
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	for _, header := range headers {
		must(t, w.WriteHeader(&header))
		_, err := w.Write(bytes.Repeat([]byte("x"), int(header.Size)))
		must(t, err)
	}
	must(t, w.Close())
	return data.Bytes()
}

func TestWhatSurvivesTheWayIn(t *testing.T) {
	packed := func() (*os.File, string) {
		f, dir := newFile(t), survivors.make(t)
		must(t, os.WriteFile(dir+"/.env", nil, 0o600))
		sum, err := PackInput(t.Context(), f, files.Filter{}, []Source{
			{At: "in/d", Handle: files.Given(dir)}, {At: "in/list/0", Handle: files.Given(dir + "/a.b")},
			{At: "in/args.json", Data: []byte("{}")}, {At: "in/deps", Mountpoint: true},
			{At: "task", Tar: tarOf(t, tar.Header{Name: "./bin/go", Mode: 0o4700, Uid: 9, Size: 1})},
		})
		must(t, err)
		return f, string(sum)
	}
	f, sum := packed()
	want := listing{"lost+found": "/", "in": "/", "in/d": "/", "in/list": "/", "in/list/0": "dot", "in/args.json": "{}", "in/deps": "/",
		"task": "/", "task/bin": "/", "task/bin/go": "!x"}
	for name, what := range survivors {
		want["in/d/"+name] = what
	}
	if got := unpacked(t, f, "."); !maps.Equal(got, want) {
		t.Errorf("got %.40q", got)
	}
	for dir, want := range map[string]string{"/in/d": "/100644/0/0/a.b/", "/in": "/040755/0/0/d/", "/task/bin": "/100755/0/0/go/", "/": "/040755/0/0/lost+found/"} {
		if got := e2fs(t, "debugfs", "-R", "ls -p "+dir, f.Name()); !strings.Contains(got, want) {
			t.Errorf("want %s in %s", want, got)
		}
	}
	if _, other := packed(); other != sum {
		t.Error("the same files, made later and elsewhere, have another digest")
	}
}

func TestPackInputRefuses(t *testing.T) {
	file, link := tar.Header{Name: "a", Size: 1}, tar.Header{Name: "a", Typeflag: tar.TypeSymlink, Linkname: "."}
	authored := func(headers ...tar.Header) []Source { return []Source{{At: "task", Tar: tarOf(t, headers...)}} }
	huge := newFile(t)
	must(t, huge.Truncate(maxFile+1))
	for _, c := range []struct {
		want    string
		sources []Source
	}{
		{"not a place", []Source{{At: "in/../etc"}}},
		{"not a place", []Source{{At: "etc"}}},
		{"two inputs", []Source{{At: "in/a"}, {At: "in/a"}}},
		{"inside the one", []Source{{At: "in/a/0"}, {At: "in/a"}}},
		{"at most 40 GiB", []Source{{At: "in/a", Handle: files.Given(huge.Name())}}},
		{"not a valid tar", []Source{{At: "task", Tar: []byte("garbage")}}},
		{"cut short", []Source{{At: "task", Tar: tarOf(t, file)[:512]}}},
		{"not a plain", authored(tar.Header{Name: "../in/args.json"})},
		{"not a plain", authored(tar.Header{Name: "/a"})},
		{"twice", authored(file, file)},
		{"beneath", authored(link, tar.Header{Name: "a/b/c"})},
		{"not a file", authored(tar.Header{Name: "a", Typeflag: tar.TypeSymlink, Linkname: "../in"})},
		{"not a file", authored(tar.Header{Name: "a", Typeflag: tar.TypeLink, Linkname: "in/args.json"})},
		{"not a file", authored(tar.Header{Name: "a", Typeflag: tar.TypeBlock})},
	} {
		if _, err := PackInput(t.Context(), newFile(t), files.Filter{}, c.sources); !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("want %s, got %v", c.want, err)
		}
	}
}

func TestPackStopsAtTheHostsTrouble(t *testing.T) {
	for _, content := range []string{"1", "123"} {
		p := packer{t.Context(), tar.NewWriter(io.Discard), nil}
		if err := p.add("a", files.Entry{Size: 2}, strings.NewReader(content)); !errors.Is(err, errResized) {
			t.Errorf("%s: %v", content, err)
		}
	}
	sources := []Source{{At: "in/a", Data: make([]byte, 4<<20)}}
	full, err := os.OpenFile("/dev/full", os.O_RDWR, 0)
	must(t, err)
	defer full.Close()
	if _, err := PackInput(t.Context(), full, files.Filter{}, sources); !strings.Contains(fmt.Sprint(err), "disk is full") {
		t.Errorf("on a full disk: %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := PackInput(ctx, newFile(t), files.Filter{}, sources); fault.CauseOf(err) != fault.Cancelled {
		t.Errorf("when cancelled: %v", err)
	}
}

func FuzzAuthoredTar(f *testing.F) {
	f.Add(tarOf(f, tar.Header{Name: "a/b", Size: 1}, tar.Header{Name: "c", Typeflag: tar.TypeSymlink, Linkname: "a"}))
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := PackInput(t.Context(), newFile(t), files.Filter{}, []Source{{At: "task", Tar: data}}); err != nil && !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("got past the checks: %v", err)
		}
	})
}

func formatted(t *testing.T, size int64) string {
	f := newFile(t)
	must(t, FormatScratch(f, size))
	var info syscall.Stat_t
	must(t, syscall.Stat(f.Name(), &info))
	if info.Size != size || info.Blocks*512 > 1<<20 {
		t.Errorf("a disk of %d has %d bytes in %d sectors", size, info.Size, info.Blocks)
	}
	e2fs(t, "e2fsck", "-fn", f.Name())
	return f.Name()
}

func TestFormatScratch(t *testing.T) {
	for _, size := range []int64{minScratch, 17<<20 + 1234, 128 << 20, 129 << 20, 136 << 20, 17 << 30} {
		disk := formatted(t, size)
		e2fs(t, "debugfs", "-w", "-R", "mkdir new", disk)
		if out := e2fs(t, "e2fsck", "-fn", disk); !strings.Contains(out, " 12/") {
			t.Errorf("no new folder: %s", out)
		}
	}
	for _, size := range []int64{-1, minScratch - 1, maxDisk + 1} {
		if err := FormatScratch(newFile(t), size); !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("%d: %v", size, err)
		}
	}
}
