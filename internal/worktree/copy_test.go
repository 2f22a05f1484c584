//go:build unix

package worktree

import (
	"bytes"
	"crypto"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	gogit "github.com/go-git/go-git/v5/plumbing/format/index"

	"example.com/cordon/internal/files"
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
	if got := slices.Sorted(maps.Keys(w.copy(w.dir, files.Filter{}).files)); !slices.Equal(got, want) {
		t.Fatalf("got  %q\nwant %q", got, want)
	}
}

func TestGitWorksInTheCopy(t *testing.T) {
	w := newWorld(t, tree{"a": "1\n", "run": "#!x", "link": "->a", "out": "->../x", "test.pem": "k", "data/big": "b"})
	w.sh(w.dir, `git init -q; commit one; git -c user.name=u -c user.email=u@example.com tag -am v v1; echo s >>a; git -c user.name=u -c user.email=u@example.com stash -q
		git gc -q; echo 2 >>a; commit two; git update-index --index-version 4
		git remote add origin https://TOKEN@example.com/r; git config core.fsmonitor 'touch ran #TOKEN'; git config core.eol TOKEN
		for key in branch.b.remote submodule.m.url submodule.active remote.origin.fetch http.extraHeader; do git config $key https://TOKEN@example.com/r; done
		git config branch.b.merge refs/heads/b; git config remote.https://TOKEN@example.com/r.promisor true
		echo TOKEN | tee .git/hooks/pre-commit .git/FETCH_HEAD >>.git/logs/HEAD`)
	stage := w.copy(w.dir, files.Filter{Exclude: []string{"data"}})
	wantTree(t, stage.Dir, tree{"a": "1\n2\n", "run": "#!x", "link": "->a"})
	w.wantNotice("readable in its git history (--exclude .git leaves that out): data/big, out and test.pem")
	w.wantNotice("hooks do not run; remotes have no address; the stash is empty")
	w.wantOutput(stage.Dir, "ls .git; grep -rl TOKEN . || true", "HEAD\nconfig\nindex\nobjects\npacked-refs\nrefs\n")
	w.wantOutput(stage.Dir, "git status -s; git fsck --no-dangling; git log --all --format=%s; git describe --abbrev=0", "two\none\nv1\n")
	w.wantOutput(stage.Dir, "echo 3 >>a; git diff --name-only; git commit -qam three; git show --format= --name-status", "a\nM\ta\n")
	if exists(filepath.Join(w.dir, "ran")) {
		t.Error("the folder's config was obeyed")
	}
	if exists(filepath.Join(w.copy(w.dir, files.Filter{Exclude: []string{".git"}}).Dir, ".git")) {
		t.Error("--exclude .git left a repository")
	}
}

func TestKindsOfRepository(t *testing.T) {
	const (
		start    = "git init -q r; cd r; mkdir -p d/e; echo '*.o' >.gitignore; echo 1 | tee a d/b d/e/c d/e.c >d/t.o; commit one; echo 1 >d/u.o; "
		snapshot = "The folder as the run found it\n"
	)
	for name, c := range map[string]struct{ setup, dir, look, want string }{
		"dirty":        {"rm a; echo 2 >>d/b; echo n >n; git add n", "r", "", " D a\n M d/b\nA  n\none\n"},
		"linked":       {"git worktree add -q ../l; cd ../l; echo 2 >a; commit two", "l", "git branch --show-current", "two\none\nl\n"},
		"bare":         {"git clone -q --bare . ../b.git; git -C ../b.git worktree add -q ../l", "l", "", "one\n"},
		"shallow":      {"echo 2 >a; commit two; git clone -q --depth 1 file://$PWD ../s", "s", "", "two\n"},
		"submodule":    {"git init -q ../p; cd ../p; git -c protocol.file.allow=always submodule -q add ../r m; commit super", "p", "git -C m log --format=%s; git submodule status | cut -c1; git grep --recurse-submodules -l 1 m/a", "super\none\n \nm/a\n"},
		"subfolder":    {"", "r/d", "git ls-files; ls u.o || true", snapshot + "b\ne.c\ne/c\nt.o\n"},
		"pipe":         {"mkdir ../u; mkfifo ../u/p; echo gitdir: p >../u/.git", "u", "", snapshot},
		"pointer":      {"mkdir ../u; echo 1 >../u/f; echo gitdir: $PWD/.git >../u/.git", "u", "git ls-files", snapshot + "f\n"},
		"git link":     {"mkdir ../u; echo 1 >../u/f; git clone -q --bare . ../u/.bare; ln -s .bare ../u/.git", "u", "git ls-files", snapshot + "f\n"},
		"alternates":   {"git clone -qs . ../s", "s", "", snapshot},
		"split":        {"seq 200 | xargs touch; commit two; git config splitIndex.maxPercentChange 100; git update-index --split-index; echo 2 >a; git rm -q 70; echo n >0; git add a 0", "r", "", "A  0\nD  70\nM  a\ntwo\none\n"},
		"many files":   {"git config feature.manyFiles true; git update-index --index-version 4; echo n >n; git add -N n", "r", "", " A n\none\n"},
		"detached":     {"echo 2 >a; commit two; git checkout -q HEAD~", "r", "git rev-parse --abbrev-ref HEAD", "one\nHEAD\n"},
		"sparse":       {"rm d/u.o; git sparse-checkout set x", "r", "git sparse-checkout list; git reset -q --hard; ls", "one\nx\na\n"},
		"sparse index": {"rm d/u.o; git sparse-checkout set --sparse-index x", "r", "git ls-files --sparse", "one\n.gitignore\na\nd/\n"},
		"partial":      {"echo 2 >d/b; commit two; git config uploadpack.allowFilter true; git clone -q --filter=blob:none --sparse file://$PWD ../s", "s", "", "two\none\n"},
		"upstream":     {"git branch -m b; git clone -q . ../s; cd ../s; echo 2 >a; commit two", "s", "git status -sb", "two\none\n## b...origin/b [ahead 1]\n"},
		"autocrlf":     {"git config --global core.autocrlf yes; rm a; git checkout -q a", "r", "git ls-files --eol a | cut -c9-14", "one\nw/crlf\n"},
		"conditional":  {`git config --global includeIf.gitdir:r/.path more; git config -f ~/more core.autocrlf true; rm a; git checkout -q a`, "r", "", "one\n"},
		"filemode":     {"git config core.filemode false; chmod +x a", "r", "", "one\n"},
		"excludes":     {"echo x >>.git/info/exclude; mkdir -p ~/.config/git; echo y >~/.config/git/ignore", "r", "touch x y z; git status -s", "one\n?? z\n"},
		"replaced":     {"echo 2 >a; commit two; git replace --graft HEAD", "r", "", "two\n"},
		"big config":   {"seq 50000 | sed 's/.*/[s&]/' >>.git/config", "r", "", snapshot},
		"sha256":       {"git init -q --object-format=sha256 ../s; cd ../s; echo 1 >f; commit one", "s", "git rev-parse --show-object-format", "one\nsha256\n"},
		"conflict": {"rm d/u.o; git checkout -qb x; echo x >a; commit x; git checkout -q -; echo y >a; commit y; git -c user.name=u -c user.email=u@example.com merge x || true",
			"r", "git log -1 --format=%s MERGE_HEAD", "UU a\ny\none\nx\n"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, nil)
			w.sh(w.dir, start+c.setup)
			w.wantOutput(w.copy(filepath.Join(w.dir, c.dir), files.Filter{}).Dir, "HOME=/nowhere GIT_CONFIG_GLOBAL=/dev/null; git fsck --no-dangling; git status -s; git log --format=%s; "+c.look, c.want)
		})
	}
}

func TestDifferencesAreNamed(t *testing.T) {
	for setup, want := range map[string]string{
		"true": "",
		"echo '*.bin filter=lfs -text' >.gitattributes": filtered,
		"git config extensions.partialClone origin":     "a partial clone cannot fetch",
		"mkdir .git/rebase-merge":                       "cannot be continued",
		"git config include.path more":                  "are not read",
		"git config extensions.refStorage reftable":     "it uses reftable",
	} {
		w := newWorld(t, tree{"a": "1"})
		w.sh(w.dir, "git init -q; "+setup)
		w.copy(w.dir, files.Filter{})
		if w.wantNotice(want); want == "" && w.notices.Len() > 0 {
			t.Errorf("a plain repository has the notice %s", &w.notices)
		}
	}
}

func TestAFileThatCannotBeReadIsNamed(t *testing.T) {
	e := files.Entry{Name: "deep/data", Open: func() (*os.File, error) { return nil, os.ErrPermission }}
	wantError(t, copyFile(e, "/project", t.TempDir()), "/project/deep/data: permission denied")
}

func FuzzIndex(f *testing.F) {
	x := index{hash: crypto.SHA1, sparse: true}
	x.add("a", 0o100644, 1, make([]byte, 20))
	f.Add(x.encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		x, err := decodeIndex(data, crypto.SHA1)
		if err != nil {
			return
		}
		if len(x.link) >= crypto.SHA1.Size() && x.join(&index{entries: slices.Clone(x.entries)}) != nil {
			return
		}
		encoded := x.encode()
		if again, err := decodeIndex(encoded, crypto.SHA1); err != nil || !bytes.Equal(again.encode(), encoded) {
			t.Errorf("it does not encode back: %v", err)
		}
	})
}

func TestEmptyRepository(t *testing.T) {
	w := newWorld(t, tree{"a": "1"})
	w.sh(w.dir, "git init -q")
	w.wantOutput(w.copy(w.dir, files.Filter{}).Dir, "git status -s; git add a; git commit -qm first; git log --format=%s", "?? a\nfirst\n")
}

func TestIgnoredSubfolderStandsAlone(t *testing.T) {
	w := newWorld(t, tree{".gitignore": "*\n", "project/a": "1"})
	w.sh(w.dir, "git init -q")
	w.wantOutput(w.copy(filepath.Join(w.dir, "project"), files.Filter{}).Dir, "ls -A", "a\n")
}

func TestNoRepositoryAndNoGit(t *testing.T) {
	w := newWorld(t, tree{".gitignore": ".env\nout\n", ".env": "s", "a": "1", "out/x": "x", "out/y": "y"})
	t.Setenv("PATH", "")
	stage := w.copy(w.dir, files.Filter{})
	wantTree(t, stage.Dir, tree{".gitignore": ".env\nout\n", "a": "1"})
	if exists(filepath.Join(stage.Dir, ".git")) {
		t.Error("the copy is a repository")
	}
	wantTree(t, w.copy(w.dir, files.Filter{Include: []string{".env", "out/x"}}).Dir, tree{".gitignore": ".env\nout\n", ".env": "s", "a": "1", "out/x": "x"})

	stage, err := Copy(t.Context(), w.dir, files.Filter{}, filepath.Join(w.dir, "stage"))
	check(t, err)
	wantTree(t, stage.Dir, tree{".gitignore": ".env\nout\n", "a": "1"})
	_, err = Copy(t.Context(), filepath.Join(w.dir, "a"), files.Filter{}, t.TempDir())
	wantError(t, err, "is not a folder")
}

func TestAnIndexCannotMultiplyItsNames(t *testing.T) {
	for name, c := range map[string]struct {
		length, entries int
		fits            bool
	}{"usual": {200, 1000, true}, "one long": {5000, 1, false}, "repeated": {4000, 1000, false}} {
		made := &gogit.Index{Version: 4}
		for i := range c.entries {
			made.Entries = append(made.Entries, &gogit.Entry{Name: fmt.Sprintf("%0*d", c.length, i)})
		}
		var data bytes.Buffer
		check(t, gogit.NewEncoder(&data).Encode(made))
		r := openRepository(write(t, t.TempDir(), tree{".git/index": data.String(), ".git/objects/x": "", ".git/refs/x": ""}))
		if (r.problem == nil) != c.fits || (len(r.index.entries) == c.entries) != c.fits {
			t.Errorf("%s: %d entries, %v", name, len(r.index.entries), r.problem)
		}
	}
}

func TestFoldersShareTheRulesAbove(t *testing.T) {
	w := newWorld(t, tree{".gitignore": "x\n", "d/.gitignore": "y\n"})
	stage := w.copy(w.dir, files.Filter{})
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
