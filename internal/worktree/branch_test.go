//go:build unix

package worktree

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
)

// newRepository returns a world whose folder has one commit, which is always the same.
func newRepository(t *testing.T, options string, files tree) *world {
	w := newWorld(t, files)
	for _, name := range strings.Fields("GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL EMAIL") {
		t.Setenv(name, "")
		os.Unsetenv(name)
	}
	t.Setenv("GIT_AUTHOR_DATE", "1700000000 +0100")
	t.Setenv("GIT_COMMITTER_DATE", "1700000001 -0500")
	w.sh(w.dir, `git config --global user.name "Ada L"; git config --global user.email ada@example.com; git init -qb main `+options+`; commit first`)
	return w
}

// plumbingScript lets a script make what git's own commands would not: tree MODE NAME ID..., then top TREE.
const plumbingScript = `
blob() { printf %s "$1" | git hash-object -w --stdin; }
raw() { for b in $(echo $1 | sed 's/../& /g'); do printf "\\$(printf %o 0x$b)"; done; }
tree() { while [ $# -gt 0 ]; do printf "$1 $2\\0"; raw $3; shift 3; done | git hash-object -w --literally -t tree --stdin; }
top() { git commit-tree -p HEAD -m x $1 >.git/tip; mv .git/tip .git/HEAD; }
ci() { git add -A; git commit -qm "$1"; }
`

// guest runs script in a copy of the stage, and saves its commits as the agent hands them over.
func (w *world) guest(filter files.Filter, script string, changed tree) Summary {
	w.Helper()
	stage, dir, git := w.copy(w.dir, filter), w.TempDir(), w.TempDir()
	w.sh(dir, fmt.Sprintf("cp -a %s/. .\n%s\n%s\ngit rev-parse HEAD >%s/HEAD; cp -r .git/objects %[4]s", stage.Dir, plumbingScript, script, git))
	w.runs++
	summary, err := w.store.Save(w.Context(), fmt.Sprint("run", w.runs), stage, write(w.T, w.TempDir(), changed), git, nil, w.notice)
	check(w.T, err)
	return summary
}

func (w *world) branch(name string) (Branch, error) {
	return w.store.Branch(w.Context(), "", name, w.notice)
}

const (
	listGit   = `find . -type f | sort | xargs cksum`
	wholeRepo = `git fsck --strict --unreachable 2>&1`
)

func TestBranch(t *testing.T) {
	const work = `seq 3000 >big; mkdir -p d/e; echo 2 >d/e/f; ln -s ../a d/link; ci one
		blob unreachable; echo 3001 >>big; git rm -q gone; git mv old moved; echo all: >Makefile; chmod +x a; ci two
		`
	for name, c := range map[string]struct{ options, host, guest string }{
		"loose":         {},
		"offset deltas": {host: "git gc -q", guest: "git gc -q"},
		"ID deltas":     {guest: "git -c repack.useDeltaBaseOffset=false repack -qadf"},
		"SHA-256":       {options: "--object-format=sha256", host: "git gc -q", guest: "git gc -q"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newRepository(t, c.options, tree{"a": "1", "gone": "1", "old/f": "1", "out": "->../x"})
			w.sh(w.dir, c.host)
			want := filepath.Join(t.TempDir(), "want")
			summary := w.guest(files.Filter{}, work+c.guest+"\ngit log --format='%T %ad %cd %B' >"+want, tree{"d/e/f": "2\n"})
			w.wantNotice("made 2 commits: for a branch, run cordon apply run1 --branch NAME")
			before := w.sh(w.dir, listGit)
			b, err := w.branch("agent/fix")
			check(t, err)
			if summary.Commits != 2 || b.Commits != 2 || b.Uncommitted != nil || !slices.Equal(b.Active, []string{"Makefile"}) {
				t.Errorf("%+v %+v", summary, b)
			}
			w.wantOutput(w.dir, wholeRepo+"; git log --format='%T %ad %cd %B' agent/fix | diff - "+want, "")
			w.wantOutput(w.dir, "git log --format='%an %ae %cn %ce' ..agent/fix", strings.Repeat("Ada L ada@example.com Ada L ada@example.com\n", 2))
			after := strings.Split(w.sh(w.dir, listGit), "\n")
			added := slices.DeleteFunc(slices.Clone(after), func(line string) bool { return strings.Contains(before, line) })
			if len(added) != 3 || len(after) != strings.Count(before, "\n")+1+3 {
				t.Errorf("more than a pack, an index and a ref changed: %q", added)
			}
			if runs, _ := w.store.List(); runs != nil {
				t.Error("still kept:", runs)
			}
		})
	}
}

func TestBranchRewritesAMerge(t *testing.T) {
	w := newRepository(t, "", tree{"a": "1"})
	w.sh(w.dir, "git config user.email work@example.com; git worktree add -q --detach "+w.home+"/linked")
	w.dir = w.home + "/linked"
	w.store.here = w.dir
	w.guest(files.Filter{}, `git checkout -qb side; echo 1 >b; git add b; git commit -qm "$(printf 'side\033[2J')" --author 'Eve <e@example.com>'
		git checkout -q main; echo 1 >c; ci main; git merge -q side -m merge
		git cat-file commit HEAD | sed '/^committer/a\
gpgsig forged' | git hash-object -w -t commit --stdin >.git/tip; mv .git/tip .git/HEAD`, nil)
	check(t, w.apply()) // no file changed, so the commits stay
	_, err := w.branch("b")
	check(t, err)
	w.wantNotice("replaced these authors too: Eve <e@example.com>")
	w.wantOutput(w.dir, wholeRepo+"; git log --topo-order --format='%ae %s' ..b; git cat-file commit b | grep -c -e ^parent -e gpgsig",
		"work@example.com merge\nwork@example.com side?[2J\nwork@example.com main\n2\n")
}

func TestMessagesStayText(t *testing.T) {
	w := newRepository(t, "", tree{"a": "1", "BUILD": "1"})
	w.guest(files.Filter{}, `top $(tree 100644 BUILD $(blob 1) 40000 build $(tree 100644 a $(blob 1)))
		{ git cat-file commit HEAD | sed '/^$/,$d'; printf 'encoding UTF-7\n\n+ABs-[2J a\rb\177c\302\233d\233e\342\200\256 \303\251\r\n'; } |
		git hash-object -w -t commit --stdin >.git/tip; mv .git/tip .git/HEAD`, nil)
	_, err := w.branch("b")
	check(t, err)
	w.wantOutput(w.dir, wholeRepo+"; git log -1 --format=%B b", "+ABs-[2J a?b?c?d?e? é\n\n")
}

func TestCommitsOfAnotherVersionAreRefused(t *testing.T) {
	wantError(t, new(commits).read(fstest.MapFS{commitsName: {Data: []byte(`{"version":2}`)}}), "version 2")
}

func TestBranchKeepsWhatWasNotCommitted(t *testing.T) {
	w := newRepository(t, "", tree{"a": "1"})
	w.guest(files.Filter{}, "printf 2 >a; printf 2 >b; ci one", tree{"a": "2", "b": "3", "c": "4"})
	for _, name := range []string{"one", "again"} {
		if b, err := w.branch(name); err != nil || !slices.Equal(b.Uncommitted, []string{"b", "c"}) {
			t.Fatal(b, err)
		}
	}
	w.wantOutput(w.dir, wholeRepo, "")
	check(t, w.apply())
	wantTree(t, w.dir, tree{"a": "2", "b": "3", "c": "4"})
}

func TestBranchWritesNothingUnlessItCan(t *testing.T) {
	w := newRepository(t, "", tree{"a": "1"})
	w.guest(files.Filter{}, "ln -s later/x link; ci one", nil)
	w.sh(w.dir, "git branch packed; git branch deep/packed; git pack-refs --all; git branch loose; git branch low/loose; git symbolic-ref HEAD refs/heads/unborn")
	refuses := func(name, words string) {
		t.Helper()
		before := w.sh(w.dir, listGit)
		_, err := w.branch(name)
		wantError(t, err, words)
		w.wantOutput(w.dir, listGit, before)
	}
	for _, name := range strings.Fields("main packed packed/x deep loose loose/x low unborn") {
		refuses(name, "is there already")
	}
	for _, name := range []string{"", "../../config", "a b", "-f", "HEAD", "x.lock", "a//b", "@{1}"} {
		refuses(name, "cannot be the name of a branch")
	}
	w.sh(w.dir, "ln -s /etc later")
	refuses("new", "link that leads out")
	w.sh(w.dir, "rm later; git config --global --unset user.email")
	refuses("new", "set user.name and user.email")
	t.Setenv("EMAIL", "<ada@example.com>\n")
	w.sh(w.dir, "touch .git/refs/heads/busy.lock")
	_, err := w.branch("busy")
	wantError(t, err, "busy.lock")
	w.sh(w.dir, "rm .git/refs/heads/busy.lock")
	_, err = w.branch("new")
	check(t, err)
	w.wantOutput(w.dir, "git log -1 --format=%ae new", "ada@example.com\n")
}

func TestHostileCommitsAreRefused(t *testing.T) {
	w := newRepository(t, "", tree{"a": "1", ".gitignore": "dist/\n", "d/private": "1", "out": "->../x", "sub/up": "->../a"})
	before := w.sh(w.dir, listGit)
	const loose = `f=.git/objects/$(echo $x | sed 's|..|&/|'); `
	for _, c := range [][2]string{
		{`top $(tree 40000 .git $(tree 100644 config $x))`, "git's own"},
		{`top $(tree 40000 n $(tree 100644 .GiT $x))`, "git's own"},
		{`top $(tree 100644 'git~1' $x)`, "git's own"},
		{`top $(tree 100644 '.g\342\200\214it' $x)`, "git's own"},
		{`top $(tree 100644 '.git\377' $x)`, "git's own"},
		{`top $(tree 100644 'a\\.git' $x)`, "git's own"},
		{`top $(tree 100644 .git $x); top $(tree 100644 b $x)`, "git's own"},
		{`top $(tree 40000 .. $(tree 100644 b $x))`, "not the name of a file"},
		{`top $(tree 100644 b/c $x)`, "not the name of a file"},
		{`top $(tree 100644 '' $x)`, "not the name of a file"},
		{`top $(tree 100644 .cordon-tmp-x $x)`, "reserved"},
		{`top $(tree 120000 b $x 100644 b.c $x 40000 b $(tree 100644 c $x))`, "repeated or out of order"},
		{`top $(tree 100644 c $x 100644 b $x)`, "repeated or out of order"},
		{`top $(tree 104755 b $x)`, "has the mode"},
		{`top $(tree 040000 b $(tree 100644 c $x))`, "has the mode"},
		{`top $(tree 40000 b $x)`, "it is a blob"},
		{`top $(tree 120000 B $x 40000 b $(tree 100644 c $x))`, "take it for another name"},
		{`top $(tree 40000 B $(tree 120000 l $x) 40000 b $(tree 40000 l $(tree 100644 c $x)))`, "take it for another name"},
		{`top $(tree 120000 b $(printf '..\0x' | git hash-object -w --stdin))`, "link that leads out"},
		{`ln -s .. sub/top; ln -s SUB/Top/out/y b; ci x`, "link that leads out"},
		{`e=$(tree); git commit-tree -p HEAD -p $(git commit-tree -m x $e) -m x $e >.git/tip; mv .git/tip .git/HEAD`, `"d/private": it was left out`},
		{`e=$(tree); git commit-tree -p $(git commit-tree -m x $e) -p HEAD -m x $e >.git/tip; mv .git/tip .git/HEAD`, `"d/private": it was left out`},
		{`top $(tree 160000 b $x)`, "submodule"},
		{`top $(tree 100644 'GI7EBA~1' $x)`, "submodule"},
		{`echo x >.gitmodules; ci x`, "submodule"},
		{`top $(tree 120000 .gitattributes $x)`, "attributes file"},
		{`printf %2048s x >.gitattributes; ci x`, "attributes file"},
		{`ln -s /etc/passwd b; ci x`, "link that leads out"},
		{`ln -s .git/hooks b; ci x`, "link that leads out"},
		{`mkdir g; touch g/HEAD g/objects g/refs; ln -s g/config b; ci x`, "into a git folder"},
		{`ln -s out/y b; ci x`, "link that leads out"},
		{`top $(git rev-parse HEAD:sub)`, `"up": it is a link that leads out`},
		{`git update-index --cacheinfo 100644,$x,d/private; git commit -qm x`, `"d/private": it was left out`},
		{`git update-index --force-remove d/private; git commit -qm x`, `"d/private": it was left out`},
		{`mkdir dist; echo x >dist/b; git add -f dist; ci x`, `"dist": git ignores it`},
		{`top $(tree 100644 b $x); ` + loose + `rm -f $f`, "it is missing"},
		{`top $(tree 100644 b $x); ` + loose + `mv -f .git/objects/$(blob y | sed 's|..|&/|') $f`, "it is damaged"},
		{`printf 'tree %s\n\nx' $(git write-tree) | git hash-object -w --literally -t commit --stdin >.git/tip; mv .git/tip .git/HEAD`, "it is damaged"},
		{`echo $x >.git/HEAD`, "it is a blob"},
		{`mkdir -p $(printf 'b/%.0s' $(seq 128)); echo x >$(printf 'b/%.0s' $(seq 128))c; ci x`, "deeper than 128"},
	} {
		w.notices.Reset()
		w.guest(files.Filter{Exclude: []string{"d/private"}}, "x=$(blob x); "+c[0], tree{"a": "2"})
		_, err := w.branch("b")
		if !errors.Is(err, fault.ErrRefused) || !strings.Contains(err.Error(), c[1]) || !strings.Contains(w.notices.String(), "commits cannot come back") {
			t.Errorf("%s: got %v, want %q", c[0], err, c[1])
		}
	}
	w.wantOutput(w.dir, listGit, before)
	check(t, w.apply())
	w.wantOutput(w.dir, "cat a", "2")
}

func TestCommitsNeedTheHistory(t *testing.T) {
	w := newRepository(t, "", tree{".gitignore": "dist\n", "d/a": "1"})
	w.guest(files.Filter{Include: []string{"dist"}}, "echo 1 >dist; git add -f dist; ci x", nil)
	w.wantNotice("made 1 commit:")
	w.dir += "/d"
	w.guest(files.Filter{}, "echo 2 >a; ci x", nil)
	w.wantNotice("did not have the history")
	_, err := w.store.Branch(t.Context(), "run2", "b", nil)
	wantError(t, err, "no commits that are kept")
}

func TestGoldenCommits(t *testing.T) {
	w := newRepository(t, "", tree{"a": "1"})
	w.guest(files.Filter{}, "printf 2 >a; git commit -qam one --author 'Eve <e@example.com>'", tree{"a": "2", "b": "3"})
	now := w.load()
	kept, err := (&Store{dir: "testdata"}).Load("commits-v1")
	check(t, err)
	defer kept.Close()
	if got, want := fmt.Sprint(now.commits), fmt.Sprint(kept.commits); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	kept.Dir = now.Dir
	_, err = kept.branch(t.Context(), "refs/heads/b")
	check(t, err)
	w.wantOutput(w.dir, wholeRepo+"; git show b:a", "2")
}
