package store

import (
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"example.com/cordon/internal/digest"
)

func TestTheLeastRecentlyUsedGoFirst(t *testing.T) {
	c := OpenCache(t.TempDir())
	of := func(name rune) digest.Digest { return digest.Of([]byte{byte(name)}) }
	get := func(name rune) *os.File {
		e, err := c.Get("k", of(name), func(w io.Writer) error {
			_, err := w.Write(make([]byte, 10_000))
			return err
		})
		must(t, err)
		return e.File
	}
	want := func(names string) {
		t.Helper()
		got := ""
		for _, name := range "abcdefg" {
			if c.Size("k", of(name)) > 0 {
				got += string(name)
			}
		}
		if files, _ := os.ReadDir(filepath.Join(c.dir, "k")); got != names || len(files) != 3*len(names) {
			t.Errorf("the cache has %q in %d files, want %q", got, len(files), names)
		}
	}
	foreign := filepath.Join(c.dir, "scratch", of('a').Hex())
	must(t, MkdirAll(filepath.Dir(foreign)))
	must(t, os.WriteFile(foreign, make([]byte, 100_000), 0o600))
	c.Max, c.Keep = 55_000, func(_ string, source digest.Digest) bool { return source == of('a') }
	inUse := get('b')
	for i, name := range "abcde" {
		get(name).Close()
		must(t, os.Chtimes(c.path("k", of(name))+".json", time.Time{}, time.Unix(int64(i+1), 0)))
	}
	want("abcde")
	get('c').Close()
	get('f').Close()
	want("abcef")
	c.Max = 1
	get('g').Close()
	want("abg")
	inUse.Close()
	if freed, err := c.Trim(); freed < 20_000 || err != nil {
		t.Errorf("freed %d: %v", freed, err)
	}
	want("a")
	_, err := os.Stat(foreign)
	must(t, err)
}
