package bulk

import (
	"io/fs"
	"strings"
	"testing"
)

func TestPortable(t *testing.T) {
	for name, want := range map[string]string{"NUL": "_NUL", "con.txt": "_con.txt", "COM¹ .a": "_COM¹ .a", "console": "console", "a:b": "a_b",
		`..\x`: ".._x", ".. ": ".._", "a.": "a_", "a\n?": "a__", "\xff": "_", "日本.txt": "日本.txt"} {
		if got := portable("windows", name); got != want || portable("linux", name) != name {
			t.Errorf("%q is %q on Windows, want %q", name, got, want)
		}
	}
	if got := portable("darwin", "a:\xff"); got != "a:_" {
		t.Errorf("on macOS: %q", got)
	}
}

func TestPlaceOnAFilesystemThatFoldsCase(t *testing.T) {
	var n Namer
	taken, long := map[string]bool{}, strings.Repeat("é", 125)
	for _, c := range [][2]string{{"a.txt", "a.txt"}, {"A.txt", "A.1.txt"}, {"a.TXT", "a.2.TXT"}, {".x", ".x"}, {".X", ".X.1"},
		{long + ".txt", long + ".txt"}, {long + ".txt", long[2:] + ".1.txt"}} {
		got, err := n.Place(".", c[0], func(name string) error {
			if taken[strings.ToLower(name)] {
				return fs.ErrExist
			}
			taken[strings.ToLower(name)] = true
			return nil
		})
		if got != c[1] || err != nil {
			t.Errorf("%s became %s, %v", c[0], got, err)
		}
	}
}

func TestLintOfSecretFolders(t *testing.T) {
	dir := tree(t, ".aws/sso/token", ".config/gcloud/x", ".config/vim", ".ssh/id_rsa", "src/.env")
	for _, c := range []struct{ top, include, want string }{
		{"/.config", "nothing", "vim"},
		{"", "src", ".config .config/vim src"},
		{"", "token", ".aws .aws/sso .aws/sso/token .config .config/vim src"},
		{"", ".ssh", ".config .config/vim .ssh .ssh/id_rsa src"},
		{"/.ssh", ".ssh", "id_rsa"},
	} {
		if got, _ := walk(t, Filter{Include: []string{c.include}}, Given(dir+c.top)); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
