//go:build linux

package disk

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/vm/disk/frame"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A listing gives, by path, "/" for a folder, ">target" for a link, or a file's content, after "!" if it is executable.
type listing map[string]string

var survivors = listing{"a": "/", "a/run": "!#", "a.b": "dot", "empty": "", "none": "/", "日本 語": "/", "日本 語/é\n": "x", "\xff\xfe": "raw",
	"to": ">a/run", "a/up": ">../" + strings.Repeat("n", 255), strings.Repeat("n", 255): strings.Repeat("big", 100_000)}

func (l listing) make(t testing.TB) string {
	dir := t.TempDir()
	for name, what := range l {
		name = filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(name), 0o700))
		switch {
		case what == "/":
			must(t, os.MkdirAll(name, 0o700))
		case strings.HasPrefix(what, ">"):
			must(t, os.Symlink(what[1:], name))
		case strings.HasPrefix(what, "!"):
			must(t, os.WriteFile(name, []byte(what[1:]), 0o700))
		default:
			must(t, os.WriteFile(name, []byte(what), 0o600))
		}
	}
	return dir
}

func list(t testing.TB, dir string) listing {
	l := listing{}
	must(t, filepath.Walk(dir, func(full string, info fs.FileInfo, err error) error {
		name, inside := strings.CutPrefix(full, dir+"/")
		switch {
		case err != nil || !inside:
		case info.IsDir():
			l[name] = "/"
		case info.Mode().Type() == fs.ModeSymlink:
			l[name], err = os.Readlink(full)
			l[name] = ">" + l[name]
		case info.Mode()&^fs.ModePerm != 0:
			l[name] = info.Mode().String()
		default:
			var data []byte
			data, err = os.ReadFile(full)
			if l[name] = string(data); info.Mode()&0o100 != 0 {
				l[name] = "!" + l[name]
			}
		}
		return err
	}))
	return l
}

// written makes a disk of entries such as "f name content", however wrong they are.
func written(t testing.TB, entries ...string) []byte {
	var disk bytes.Buffer
	w := frame.NewWriter(&disk, 1<<40)
	for _, entry := range entries {
		name, content, _ := strings.Cut(entry[2:], " ")
		must(t, w.Add(frame.Record{Kind: frame.Kind(entry[0]), Section: frame.Out, Name: name, Size: int64(len(content))}, strings.NewReader(content)))
	}
	must(t, w.Close(frame.End{}))
	return disk.Bytes()
}

func extract(ctx context.Context, disk []byte, into map[string]Target) (end frame.End, notices string, err error) {
	end, err = Extract(ctx, bytes.NewReader(disk), int64(len(disk)), 1<<20, into, func(format string, args ...any) {
		notices += fmt.Sprintf(format+"\n", args...)
	})
	return end, notices, err
}

func TestWhatSurvivesTheWayOut(t *testing.T) {
	from := survivors.make(t)
	must(t, os.Symlink("/etc", from+"/abs"))
	must(t, os.Symlink("../..", from+"/a/far"))
	must(t, syscall.Mkfifo(from+"/pipe", 0o600))
	must(t, os.Chmod(from+"/a/run", 0o755|fs.ModeSetuid))
	var disk, stdout bytes.Buffer
	w := frame.NewWriter(&disk, 1<<20)
	fmt.Fprint(w.Stream(frame.Stdout), "one ")
	must(t, w.Tree(frame.Out, from))
	fmt.Fprint(w.Stream(frame.Stdout), "two")
	must(t, w.Close(frame.End{Status: 7}))

	to := t.TempDir() + "/new"
	end, notices, err := extract(t.Context(), disk.Bytes(), map[string]Target{frame.Out: {Dir: to}, frame.Stdout: {Writer: &stdout}})
	if got := list(t, to); err != nil || end.Status != 7 || stdout.String() != "one two" || !maps.Equal(got, survivors) {
		t.Errorf("got %v, %v, %q, %.40q", end, err, &stdout, got)
	}
	if want := leavingLinks + ": a/far and abs\n" + specials + ": pipe\n" + setIDs + ": a/run\n"; notices != want {
		t.Errorf("notices: %s", notices)
	}
}

func TestSalvageLeavesOutOnlyWhatItMust(t *testing.T) {
	from := listing{"a": "1", "huge": strings.Repeat("x", 101), "refused": "2", "z": "3"}.make(t)
	when := time.Unix(1e9, 5000)
	must(t, os.Chtimes(from+"/z", when, when))
	var disk bytes.Buffer
	w := frame.NewWriter(&disk, 1<<20)
	w.Salvage(frame.Salvage{Limit: 100, Times: true, Admit: func(info fs.FileInfo) bool { return info.Name() != "refused" }})
	must(t, w.Failed(frame.Out, "0", w.Add(frame.Record{Kind: frame.File, Section: frame.Out, Name: "0", Size: 9}, strings.NewReader("short"))))
	must(t, w.Tree(frame.Out, from))
	must(t, w.Close(frame.End{}))

	to := t.TempDir()
	if _, _, err := extract(t.Context(), disk.Bytes(), map[string]Target{frame.Out: {Dir: to}}); !strings.Contains(fmt.Sprint(err), "not in that form") {
		t.Fatalf("times that were not asked for: %v", err)
	}
	_, notices, err := extract(t.Context(), disk.Bytes(), map[string]Target{frame.Out: {Dir: to, Times: true}})
	if got := list(t, to); err != nil || !maps.Equal(got, listing{"a": "1", "z": "3"}) || notices != noRoom+": huge and refused\n"+unreadable+": 0\n" {
		t.Errorf("got %q, %s, %v", got, notices, err)
	}
	if info, err := os.Stat(to + "/z"); err != nil || !info.ModTime().Equal(when) {
		t.Errorf("got %v, %v", info, err)
	}
}

func TestSalvageStopsAtTooManyEntries(t *testing.T) {
	var disk bytes.Buffer
	w := frame.NewWriter(&disk, 1<<30)
	w.Salvage(frame.Salvage{})
	must(t, w.Add(frame.Record{Kind: frame.File, Section: frame.Out, Name: "kept"}, nil))
	for range frame.MaxEntries + 1 {
		must(t, w.Add(frame.Record{Kind: frame.Special, Section: frame.Out, Name: "p"}, nil))
	}
	must(t, w.Close(frame.End{}))
	to := t.TempDir()
	_, notices, err := extract(t.Context(), disk.Bytes(), map[string]Target{frame.Out: {Dir: to}})
	if err != nil || len(list(t, to)) != 1 || !strings.Contains(notices, tooMany+": p") {
		t.Errorf("got %s, %v", notices, err)
	}
}

func TestExtractReplacesNothing(t *testing.T) {
	outside := t.TempDir()
	to := listing{"a": ">" + outside, "b.txt": "mine"}.make(t)
	_, notices, err := extract(t.Context(), written(t, "d a", "f a/x 1", "f b.txt 2"), map[string]Target{frame.Out: {Dir: to}})
	want := listing{"a": ">" + outside, "a.1": "/", "a.1/x": "1", "b.txt": "mine", "b.1.txt": "2"}
	if got := list(t, to); err != nil || !maps.Equal(got, want) || len(list(t, outside)) > 0 || !strings.Contains(notices, "b.txt to b.1.txt") {
		t.Errorf("got %q, %s, %v", got, notices, err)
	}
}

func TestABadDiskWritesNothing(t *testing.T) {
	good := written(t, "f a 1")
	patched := func(at int, with string) []byte {
		disk := bytes.Clone(good)
		copy(disk[at:], with)
		return disk
	}
	for _, c := range []struct {
		disk  []byte
		cause fault.Cause
		want  string
	}{
		{make([]byte, 4096), fault.Crash, "stopped before"},
		{append(good[:29:29], make([]byte, 99)...), fault.Crash, "stopped before"},
		{bytes.Repeat([]byte("garbage"), 99), fault.Crash, "does not start"},
		{patched(11, "\x02"), fault.Crash, "version 2"},
		{patched(16, strings.Repeat("\xff", 8)), fault.Crash, "more than the disk holds"},
		{patched(24, "etc"), fault.Crash, `section "etc"`},
		{written(t, "c  x"), fault.Crash, "not in that form"},
		{written(t, "d a", "w  12345678"), fault.Crash, "not a file's"},
		{written(t, "? a"), fault.Crash, "unknown kind"},
		{written(t, "f a", "f ../b"), fault.Crash, "not a plain"},
		{written(t, "f /b"), fault.Crash, "not a plain"},
		{written(t, "f a\x00"), fault.Crash, "not a plain"},
		{written(t, "f "+strings.Repeat("n", 256)), fault.Crash, "not a plain"},
		{written(t, "f a", "f a"), fault.Crash, "repeated"},
		{written(t, "d a", "f a/b", "l a ."), fault.Crash, "repeated"},
		{written(t, "l a .", "f a/b"), fault.Crash, "not in a folder"},
		{written(t, "f a", "f a/b"), fault.Crash, "not in a folder"},
		{written(t, "d a", "f b/c"), fault.Crash, "not in a folder"},
		{written(t, "l a "+strings.Repeat("x", 5000)), fault.Crash, "cannot have"},
		{written(t, "d "+strings.Repeat("a/", frame.MaxDepth)+"a"), fault.Cap, "deeper"},
		{written(t, strings.Split(strings.Repeat("p a,", frame.MaxEntries)+"p a", ",")...), fault.Cap, "more than 500000"},
		{written(t, "f a 1", "f b "+strings.Repeat("x", 1<<20)), fault.Cap, "limit of 1 MiB"},
	} {
		dir := t.TempDir()
		_, _, err := extract(t.Context(), c.disk, map[string]Target{frame.Out: {Dir: dir + "/out"}})
		if fault.CauseOf(err) != c.cause || !strings.Contains(fmt.Sprint(err), c.want) || len(list(t, dir)) > 0 {
			t.Errorf("want %s: %s, got %v", c.cause, c.want, err)
		}
	}
}

type writerFunc func([]byte) (int, error)

func (w writerFunc) Write(p []byte) (int, error) { return w(p) }

func TestExtractStopsAtTheHostsTrouble(t *testing.T) {
	disk := written(t, "c  "+strings.Repeat("x", 1<<20))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	writes := 0
	for want, w := range map[string]io.Writer{
		"disk is full": writerFunc(func([]byte) (int, error) { return 0, syscall.ENOSPC }),
		"interrupted":  writerFunc(func(p []byte) (int, error) { cancel(); writes++; return len(p), nil }),
	} {
		ctx := map[bool]context.Context{true: ctx, false: t.Context()}[want == "interrupted"]
		if _, _, err := extract(ctx, disk, map[string]Target{frame.Out: {Writer: w}}); !strings.Contains(fmt.Sprint(err), want) || writes > 1 {
			t.Errorf("want %s, got %v after %d writes", want, err, writes)
		}
	}
}

func FuzzExtract(f *testing.F) {
	f.Add(written(f, "d a", "l a/b ..", "x a/c 1", "l d a/b/..", "l e ../x", "s f", "p g"))
	f.Fuzz(func(t *testing.T, disk []byte) {
		dir := t.TempDir()
		_, _, err := extract(t.Context(), disk, map[string]Target{frame.Out: {Dir: dir + "/out"}})
		if err != nil && fault.CauseOf(err) == fault.Host {
			t.Errorf("blamed the host: %v", err)
		}
		for name := range list(t, dir) {
			if target, dangling := filepath.EvalSymlinks(dir + "/" + name); err != nil || dangling == nil && !strings.HasPrefix(target+"/", dir+"/out/") {
				t.Errorf("wrote %q, which is %q, with error %v", name, target, err)
			}
		}
	})
}
