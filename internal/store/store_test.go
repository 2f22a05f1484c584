package store

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"example.com/cordon/internal/digest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWrite(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "f")
	must(t, WriteFile(path, 0o640, []byte("old")))
	err := Write(path, 0o600, func(f *os.File) error {
		_, err := f.WriteString("half")
		return errors.Join(err, io.ErrShortWrite)
	})
	data, _ := os.ReadFile(path)
	if files, _ := os.ReadDir(dir); !errors.Is(err, io.ErrShortWrite) || string(data) != "old" || len(files) != 1 {
		t.Errorf("a failed write gave %v and left %q in %v", err, data, files)
	}
	if Write(path, 0o600, (*os.File).Close) == nil || WriteFile(filepath.Join(dir, "no", "f"), 0o600, nil) == nil {
		t.Error("a failed write went unreported")
	}
	if runtime.GOOS == "windows" {
		return
	}
	if info, _ := os.Stat(path); info.Mode() != 0o640 {
		t.Errorf("mode %v", info.Mode())
	}
	must(t, os.Symlink(path, path+".link"))
	if WriteFile(path+".link", 0o600, nil) == nil {
		t.Error("replaced a link")
	}
}

var source, built = digest.Of([]byte("source")), digest.Of([]byte("built"))

func counted(builds *atomic.Int32) func(io.Writer) error {
	return func(w io.Writer) error {
		builds.Add(1)
		_, err := io.WriteString(w, "built")
		return err
	}
}

func TestDamageIsRebuilt(t *testing.T) {
	for _, d := range []struct{ suffix, from, to string }{
		{"", "built", "spilt"}, {"", "built", "built+"}, {"", "built", ""}, {".json", "}", ""},
		{".json", `"version":1`, `"version":2`}, {".json", `"size":5`, `"size":-5`},
		{".json", source.Hex(), built.Hex()}, {".json", built.Hex(), source.Hex()},
	} {
		c, builds := OpenCache(t.TempDir()), new(atomic.Int32)
		path := c.path("k", source) + d.suffix
		damage := func() {
			data, err := os.ReadFile(path)
			must(t, errors.Join(err, os.WriteFile(path, []byte(strings.Replace(string(data), d.from, d.to, 1)), 0o600)))
		}
		for range 2 {
			if data, sum, err := c.Bytes("k", source, counted(builds)); string(data) != "built" || sum != built {
				t.Fatalf("%v: got %q, %v", d, data, err)
			}
			damage()
		}
		e, err := c.Get("k", source, counted(builds))
		must(t, err)
		if data, _ := io.ReadAll(e.File); string(data) != "built" || e.Size != 5 || builds.Load() != 3 {
			t.Errorf("%v: got %q after %d builds", d, data, builds.Load())
		}
		e.File.Close()
	}
}

func TestBuildsOnce(t *testing.T) {
	c, builds := OpenCache(t.TempDir()), new(atomic.Int32)
	if _, err := c.Get("k", source, func(io.Writer) error { return io.ErrShortWrite }); !errors.Is(err, io.ErrShortWrite) {
		t.Errorf("a failed build gave %v", err)
	}
	for want := int32(1); want <= 2; want++ {
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				if e, err := c.Get("k", source, counted(builds)); err != nil || e.File.Close() != nil {
					t.Error(err)
				}
			})
		}
		if wg.Wait(); builds.Load() != want {
			t.Errorf("%d builds, want %d", builds.Load(), want)
		}
		must(t, c.Remove("k", source))
	}
}
