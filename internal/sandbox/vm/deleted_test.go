package vm

import (
	"path"
	"slices"
	"strings"
	"testing"
)

func TestParseDeleted(t *testing.T) {
	if got, err := parseDeleted("b\x00a/\xff\x00b\x00"); err != nil || !slices.Equal(got, []string{"a/\xff", "b"}) {
		t.Errorf("got %q, %v", got, err)
	}
	for _, bad := range []string{"a", "\x00", "/a\x00", "a/../b\x00", "a/.GIT/b\x00", strings.Repeat("a/", 128) + "a\x00", strings.Repeat("a\x00", 500_001)} {
		if _, err := parseDeleted(bad); err == nil {
			t.Errorf("%.40q was accepted", bad)
		}
	}
}

func FuzzDeleted(f *testing.F) {
	f.Add("a/b\x00c\x00")
	f.Fuzz(func(t *testing.T, list string) {
		paths, _ := parseDeleted(list)
		for _, p := range paths {
			if path.Clean("/"+p) != "/"+p || strings.Contains("/"+p+"/", "/.git/") {
				t.Fatalf("%q was accepted", p)
			}
		}
	})
}
