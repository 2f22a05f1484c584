//go:build unix

package worktree

import (
	"bytes"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing/format/index"

	"example.com/cordon/internal/bulk"
)

func TestIgnoresWhatGitDoes(t *testing.T) {
	w := newWorld(t, tree{
		".gitignore":      "\ufeff*.log\r\n!keep.log\n/top\nbuild/\n!build/back\ndoc/**\n!doc/in\n**/deep/x\n{a,b}\n\\#h\nsp\\ \ntrail  \n[[:digit:]]n\n[!a]q\n# c\nm/**/z\n[bad\n",
		"only/.gitignore": "*\n!*/\n!*.go\n",
		"sub/.gitignore":  "!*.log\n/here\n",
	})
	for _, name := range strings.Split("a.log,keep.log,sub/b.log,sub/here,sub/x/here,top,sub/top,build/o,build/back,build/tracked,sub/build,doc/a,doc/in,"+
		"p/deep/x,deep/x,a,#h,sp ,trail,1n,xn,aq,bq,# c,m/z,m/1/2/z,[bad,only/d/a.go,only/d/a.txt,local,global,tracked.log", ",") {
		write(t, w.dir, tree{name: "x", "{a,b}": "x"})
	}
	write(t, w.home, tree{".gitconfig": "[include]\npath = more\n", "more": "[core]\nexcludesFile = ~/ignore\n", "ignore": "global\n"})
	listed := w.sh(w.dir, "git init -q; echo local >.git/info/exclude; git add -f tracked.log build/tracked; git ls-files -zco --exclude-standard")
	want := strings.Split(strings.TrimSuffix(listed, "\x00"), "\x00")
	slices.Sort(want)
	if got := slices.Sorted(maps.Keys(w.copy(w.dir, bulk.Filter{}).files)); !slices.Equal(got, want) {
		t.Fatalf("got  %q\nwant %q", got, want)
	}
}

func TestGitWorksInTheCopy(t *testing.T) {
	w := newWorld(t, tree{"a": "1\n", "run": "#!x", "link": "->a", "out": "->../x", "test.pem": "k", "data/big": "b"})
	w.sh(w.dir, `git init -q; commit one; git -c user.name=u -c user.email=u@example.com tag -am v v1; echo s >>a; git -c user.name=u -c user.email=u@example.com stash -q
		git gc -q; echo 2 >>a; commit two; git update-index --index-version 4
		git remote add origin https://TOKEN@example.com/r; git config core.fsmonitor 'touch ran #TOKEN'; git config core.eol TOKEN
		echo TOKEN | tee .git/hooks/pre-commit .git/FETCH_HEAD >>.git/logs/HEAD`)
	stage := w.copy(w.dir, bulk.Filter{Exclude: []string{"data"}})
	wantTree(t, stage.Dir, tree{"a": "1\n2\n", "run": "#!x", "link": "->a"})
	w.wantNotice("readable in its git history (--exclude .git leaves that out): data/big, out and test.pem")
	w.wantOutput(stage.Dir, "ls .git; grep -rl TOKEN . || true", "HEAD\nconfig\nindex\nobjects\npacked-refs\nrefs\n")
	w.wantOutput(stage.Dir, "git status -s; git fsck --no-dangling; git log --all --format=%s; git describe --abbrev=0", "two\none\nv1\n")
	w.wantOutput(stage.Dir, "echo 3 >>a; git diff --name-only; git commit -qam three; git show --format= --name-status", "a\nM\ta\n")
	if exists(filepath.Join(w.dir, "ran")) {
		t.Error("the folder's config was obeyed")
	}
	if exists(filepath.Join(w.copy(w.dir, bulk.Filter{Exclude: []string{".git"}}).Dir, ".git")) {
		t.Error("--exclude .git left a repository")
	}
}

func TestKindsOfRepository(t *testing.T) {
	const (
		start    = "git init -q r; cd r; mkdir -p d/e; echo '*.o' >.gitignore; echo 1 | tee a d/b d/e/c d/e.c >d/t.o; commit one; echo 1 >d/u.o; "
		snapshot = "The folder as the run found it\n"
	)
	for name, c := range map[string]struct{ setup, dir, look, want string }{
		"dirty":      {"rm a; echo 2 >>d/b; echo n >n; git add n", "r", "", " D a\n M d/b\nA  n\none\n"},
		"linked":     {"git worktree add -q ../l; cd ../l; echo 2 >a; commit two", "l", "git branch --show-current", "two\none\nl\n"},
		"bare":       {"git clone -q --bare . ../b.git; git -C ../b.git worktree add -q ../l", "l", "", "one\n"},
		"shallow":    {"echo 2 >a; commit two; git clone -q --depth 1 file://$PWD ../s", "s", "", "two\n"},
		"submodule":  {"git init -q ../p; cd ../p; git -c protocol.file.allow=always submodule -q add ../r m; commit super", "p", "git -C m log --format=%s", "super\none\n"},
		"subfolder":  {"", "r/d", "git ls-files; ls u.o || true", snapshot + "b\ne.c\ne/c\nt.o\n"},
		"pipe":       {"mkdir ../u; mkfifo ../u/p; echo gitdir: p >../u/.git", "u", "", snapshot},
		"pointer":    {"mkdir ../u; echo 1 >../u/f; echo gitdir: $PWD/.git >../u/.git", "u", "git ls-files", snapshot + "f\n"},
		"git link":   {"mkdir ../u; echo 1 >../u/f; git clone -q --bare . ../u/.bare; ln -s .bare ../u/.git", "u", "git ls-files", snapshot + "f\n"},
		"alternates": {"git clone -qs . ../s", "s", "", snapshot},
		"split":      {"git update-index --split-index", "r", "", snapshot},
		"big config": {"seq 50000 | sed 's/.*/[s&]/' >>.git/config", "r", "", snapshot},
		"sha256":     {"git init -q --object-format=sha256 ../s; cd ../s; echo 1 >f; commit one", "s", "", snapshot},
		"conflict": {"rm d/u.o; git checkout -qb x; echo x >a; commit x; git checkout -q -; echo y >a; commit y; git -c user.name=u -c user.email=u@example.com merge x || true",
			"r", "", "UU a\ny\none\n"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, nil)
			w.sh(w.dir, start+c.setup)
			w.wantOutput(w.copy(filepath.Join(w.dir, c.dir), bulk.Filter{}).Dir, "git fsck --no-dangling; git status -s; git log --format=%s; "+c.look, c.want)
		})
	}
}

func TestEmptyRepository(t *testing.T) {
	w := newWorld(t, tree{"a": "1"})
	w.sh(w.dir, "git init -q")
	w.wantOutput(w.copy(w.dir, bulk.Filter{}).Dir, "git status -s; git add a; git commit -qm first; git log --format=%s", "?? a\nfirst\n")
}

func TestIgnoredSubfolderStandsAlone(t *testing.T) {
	w := newWorld(t, tree{".gitignore": "*\n", "project/a": "1"})
	w.sh(w.dir, "git init -q")
	w.wantOutput(w.copy(filepath.Join(w.dir, "project"), bulk.Filter{}).Dir, "ls -A", "a\n")
}

func TestNoRepositoryAndNoGit(t *testing.T) {
	w := newWorld(t, tree{".gitignore": ".env\nout\n", ".env": "s", "a": "1", "out/x": "x", "out/y": "y"})
	t.Setenv("PATH", "")
	stage := w.copy(w.dir, bulk.Filter{})
	wantTree(t, stage.Dir, tree{".gitignore": ".env\nout\n", "a": "1"})
	if exists(filepath.Join(stage.Dir, ".git")) {
		t.Error("the copy is a repository")
	}
	wantTree(t, w.copy(w.dir, bulk.Filter{Include: []string{".env", "out/x"}}).Dir, tree{".gitignore": ".env\nout\n", ".env": "s", "a": "1", "out/x": "x"})

	stage, err := Copy(t.Context(), w.dir, bulk.Filter{}, filepath.Join(w.dir, "stage"))
	check(t, err)
	wantTree(t, stage.Dir, tree{".gitignore": ".env\nout\n", "a": "1"})
	_, err = Copy(t.Context(), filepath.Join(w.dir, "a"), bulk.Filter{}, t.TempDir())
	wantError(t, err, "is not a folder")
}

func TestAnIndexCannotMultiplyItsNames(t *testing.T) {
	for name, c := range map[string]struct {
		length, entries int
		fits            bool
	}{"usual": {200, 1000, true}, "one long": {5000, 1, false}, "repeated": {4000, 1000, false}} {
		made := &index.Index{Version: 4}
		for i := range c.entries {
			made.Entries = append(made.Entries, &index.Entry{Name: fmt.Sprintf("%0*d", c.length, i)})
		}
		var data bytes.Buffer
		check(t, index.NewEncoder(&data).Encode(made))
		r := openRepository(write(t, t.TempDir(), tree{".git/index": data.String(), ".git/objects/x": ""}))
		if (r.problem == nil) != c.fits || (len(r.index.Entries) == c.entries) != c.fits {
			t.Errorf("%s: %d entries, %v", name, len(r.index.Entries), r.problem)
		}
	}
}

func TestFoldersShareTheRulesAbove(t *testing.T) {
	w := newWorld(t, tree{".gitignore": "x\n", "d/.gitignore": "y\n"})
	stage := w.copy(w.dir, bulk.Filter{})
	if top, below := stage.folders["."].rules, stage.folders["d"].rules; &top[1][0] != &below[1][0] {
		t.Error("each folder copies them, so memory grows as rules times folders")
	}
}

func FuzzRules(f *testing.F) {
	f.Add("*.o\n!a/**\n/b/\n\\ \n[[:digit:]]{", "a", "b.o")
	f.Fuzz(func(t *testing.T, file, folder, base string) {
		if s := (scope{rules: [][]rule{parseRules("", []byte(file))}}); s.ignores(folder, true) && !s.child(folder).ignores(base, false) {
			t.Error("a file in an ignored folder is not ignored")
		}
	})
}
