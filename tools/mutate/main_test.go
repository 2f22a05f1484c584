package main

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"
)

// The package in testdata has one check of each kind, and tests for only some.
func TestMutate(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the jail needs Linux")
	}
	lists := t.TempDir()
	list := `door.go admit: age < 0 => <=
	untested: no test is of age 0
door.go admit: age < 18 => false
	equivalent: wrongly said
door.go admit: gone => true
	equivalent: out of date
`
	if err := os.WriteFile(filepath.Join(lists, "door.txt"), []byte(list), 0o600); err != nil {
		t.Fatal(err)
	}
	var got strings.Builder
	err := mutate(t.Context(), &got, "testdata/door", options{sample: 1, only: regexp.MustCompile(""), lists: lists})
	want := `no test makes it differ (line 10): door.go admit: "expired" => no case
survived (line 13): door.go admit: age < 0 => false
listed, but a test fails on it (line 13): door.go admit: age < 18 => false
survived (line 16): door.go admit: count() => removed
listed, but there is no such mutant: door.go admit: gone => true
door: tried 9 of 9 mutants: 5 failed a test, 0 hung one, 0 equivalent, 1 untested
`
	if err == nil || got.String() != want {
		t.Errorf("got %v, and\n%s\nwant an error, and\n%s", err, &got, want)
	}
}

func TestListNeedsReasons(t *testing.T) {
	for _, list := range []string{"a\n", "a\n\tequivalent:\n", "a\n\tharmless: so\n", "\tuntested: so\n"} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "p.txt"), []byte(list), 0o600); err != nil {
			t.Fatal(err)
		}
		if listed, err := readList(dir, "p"); err == nil {
			t.Errorf("%q: got %v, want an error", list, listed)
		}
	}
}
