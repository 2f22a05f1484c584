package files

import (
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"testing"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files/filestest"
	"example.com/cordon/internal/value"
)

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

func TestDeliverMergesNoSpellingOfGit(t *testing.T) {
	for _, git := range []string{".GIT", "GIT~1", ".g\u200cit", ".git."} {
		out := Out{Dir: tree(t, git+"/config")}
		if _, err := out.Deliver(t.Context(), &value.Type{Kind: value.Dir}, strconv.AppendQuote(nil, string(Made(tree(t, git+"/hooks/x"))))); err != nil {
			t.Fatal(err)
		}
		if got, _ := walk(t, Filter{}, Made(out.Dir+"/"+git)); got != "config" {
			t.Errorf("%+q holds %s", git, got)
		}
	}
}

// short has a name that is no spelling of the file that it finds.
type short struct{ filestest.Folding }

func (s short) Lstat(name string) (fs.FileInfo, error) {
	return s.Folding.Lstat(strings.Replace(name, "DI~1", "dir", 1))
}

func TestSpeller(t *testing.T) {
	root, err := os.OpenRoot(tree(t, "dir/File"))
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	s := Speller{Tree: short{filestest.Folding{Root: root}}}
	for name, want := range map[string]struct {
		spelt string
		err   error
		exact bool
	}{
		"dir/File": {"dir/File", nil, true}, "dir/FILE": {"dir/File", nil, false}, "DIR/File": {"DIR/File", nil, false},
		"DIR": {"dir", nil, false}, "dir/none": {"", fs.ErrNotExist, false}, "DI~1": {"", fault.ErrRefused, false},
	} {
		if spelt, err := s.Spell(name); spelt != want.spelt || !errors.Is(err, want.err) || s.Exact(name) != want.exact {
			t.Errorf("%s: got %q, %v, want %v", name, spelt, err, want)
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
