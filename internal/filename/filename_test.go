package filename

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

const windows, macOS, linux System = "windows", "darwin", "linux"

func TestMend(t *testing.T) {
	for name, want := range map[string]string{
		"NUL": "_NUL", "con.txt": "_con.txt", "COM¹ .a": "_COM¹ .a", "conin$": "_conin$", "console": "console", "com10": "com10",
		"a:b": "a_b", "a::$DATA": "a__$DATA", "C:": "C_", `..\x`: ".._x", "a\n?": "a__",
		".. ": ".._", "a.": "a_", "a ": "a_", "\xff": "_", "日本.txt": "日本.txt",
		"GIT~1": "GIT_1", "gi7eba~1": "gi7eba_1", "PACKAG~12.JSO": "PACKAG_12.JSO", "a~": "a~", "a~1.html": "a~1.html", "release~1": "release~1",
	} {
		if got := windows.Mend(name); got != want || windows.Holds(name) != (name == want) || !linux.Holds(name) {
			t.Errorf("%q is %q on Windows, want %q", name, got, want)
		}
	}
	if got := macOS.Mend("a:\xff"); got != "a:_" {
		t.Errorf("on macOS: %q", got)
	}
}

func TestAMendedNameNeedsNoMending(t *testing.T) {
	pieces := rapid.SampledFrom([]string{"con", "COM", "git", "1", "~", "~1", ".", " ", ":", `\`, "\xff", "a"})
	rapid.Check(t, func(t *rapid.T) {
		name := strings.Join(rapid.SliceOfN(pieces, 1, 5).Draw(t, "pieces"), "")
		if mended := windows.Mend(name); !windows.Holds(mended) {
			t.Fatalf("%q became %q", name, mended)
		}
	})
}

func TestFold(t *testing.T) {
	seen := map[string]bool{}
	for _, spellings := range [][]string{
		{"makefile", "Makefile", "ma\u212aefile", "make\ufb01le", "makef\u0131le", "make\u200cfile", "\ufeffmakefile"},
		{"caf\u00e9", "cafe\u0301", "CAF\u00c9"},
		{"cafe"},
		{"straße", "STRASSE", "\u017ftrasse"},
		{"σ", "ς", "Σ"},
	} {
		want := Fold(spellings[0])
		if seen[want] {
			t.Errorf("%q folds to another name", spellings[0])
		}
		seen[want] = true
		for _, name := range spellings {
			if got := Fold(name); got != want {
				t.Errorf("%+q folds to %+q, not %+q", name, got, want)
			}
		}
	}
}

func TestIsGit(t *testing.T) {
	for want, names := range map[bool][]string{
		true:  {".git", ".GIT", ".git. .", ".git::$INDEX_ALLOCATION", ".git :x", "GIT~1", "git~12.", ".g\u200cit", "\u202a.git\ufeff", ".g\u0131t"},
		false: {"", "git", ".gitignore", ".git.1", "a.git", "git~", "git~1a", "x:.git", ".git\n"},
	} {
		for _, name := range names {
			if IsGit(name) != want {
				t.Errorf("%+q: want %v", name, want)
			}
		}
	}
}
