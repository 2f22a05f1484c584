//go:build unix

package worktree

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"example.com/cordon/internal/files"
	"example.com/cordon/internal/store"
)

// A box is a sandbox, which is opened anew for each use, as by another process.
type box struct {
	*world
	at string
}

func (w *world) box(filter files.Filter) *box {
	b := &box{w, filepath.Join(w.TempDir(), "box")}
	stage, err := Copy(w.Context(), w.dir, filter, filepath.Join(b.at, "copy"))
	check(w.T, err)
	check(w.T, w.store.Keep(stage, b.at))
	return b
}

func (b *box) open() *Lasting {
	b.Helper()
	l, err := Open(b.home).Lasting("box", b.at)
	check(b.T, err)
	return l
}

func (b *box) report(changed tree, deleted ...string) Report {
	return Report{Changed: write(b.T, b.TempDir(), changed), Deleted: deleted}
}

// commit runs script in the guest's folder, and reports its commits with these files.
func (b *box) commit(script string, changed tree) Report {
	r, guest := b.report(changed), filepath.Join(b.home, "guest")
	r.Git = b.TempDir()
	b.sh(b.home, fmt.Sprintf("[ -d %[1]s ] || cp -a %[2]s/copy %[1]s; cd %[1]s\n%[3]s\n%[4]s\ngit rev-parse HEAD >%[5]s/HEAD; cp -r .git/objects %[5]s", guest, b.at, plumbingScript, script, r.Git))
	return r
}

func (b *box) wantReview(r Report, want string) {
	b.Helper()
	l := b.open()
	defer l.Close()
	c, err := l.Review(b.Context(), r, b.notice)
	check(b.T, err)
	defer c.Close()
	var stat, patch strings.Builder
	check(b.T, c.WriteStat(&stat))
	check(b.T, c.WritePatch(b.Context(), &patch))
	if stat.String() != want || c.Summary().Run != "box" {
		b.Fatalf("%s has %q, want %q", c.Summary().Run, &stat, want)
	}
}

func (b *box) apply(r Report) error {
	l := b.open()
	defer l.Close()
	_, err := l.Apply(b.Context(), r, b.notice)
	return err
}

func (b *box) branch(r Report, name string) error {
	l := b.open()
	defer l.Close()
	_, err := l.Branch(b.Context(), r, name, b.notice)
	return err
}

func (b *box) wantPending(r Report, changed, commits int) {
	b.Helper()
	l := b.open()
	defer l.Close()
	s, err := l.pending(b.Context(), r)
	check(b.T, err)
	if s.Added+s.Modified+s.Deleted != changed || s.Commits != commits {
		b.Fatalf("pending: %v and %d commits, want %d files and %d commits", s, s.Commits, changed, commits)
	}
}

var (
	boxBefore = tree{"a": "1", "gone": "2", "file": "3", "dir/f": "4", "mode": "5", "link": "->a", "odd\xff": "6"}
	boxAfter  = tree{"a": "7", "file/f": "8", "dir": "9", "mode": "#!5", "link": "->mode", "odd\xff": "10", "new/f": "11"}
)

func TestLastingCountsFromWhatWasApplied(t *testing.T) {
	b := newWorld(t, boxBefore).box(files.Filter{})
	r := b.report(boxAfter, "gone")
	check(t, b.apply(r))
	wantTree(t, b.dir, boxAfter)
	b.wantPending(r, 0, 0)
	b.wantReview(b.report(nil), "M a\nD dir\nA dir/f\nA file\nD file/f\nA gone\nM link\nM mode\nD new/f\nM \"odd\\377\"\n")
	if runs, err := b.store.List(); runs != nil || err != nil {
		t.Error(runs, err)
	}
	wantError(t, b.world.apply(), "there are no changes")
	_, err := b.store.Prune()
	check(t, err)
	check(t, b.apply(b.report(nil)))
	wantTree(t, b.dir, boxBefore)
	b.wantPending(b.report(nil), 0, 0)

	write(t, b.dir, tree{"a": "mine"})
	wantError(t, b.apply(r), "cannot apply sandbox box to "+b.dir+": a changed here since it was copied")
	b.wantPending(r, 10, 0)
}

func TestLastingWritesOnlyWhatWasShown(t *testing.T) {
	b := newWorld(t, tree{"a": "1"}).box(files.Filter{})
	first, second := b.report(tree{"a": "2"}), b.report(tree{"a": "3", "b": "3"})
	b.wantReview(b.report(nil), "")
	b.wantPending(first, 1, 0)
	wantError(t, b.apply(first), "look again with cordon changes box")
	b.wantReview(first, "M a\n")
	check(t, b.apply(second))
	b.wantNotice("cordon changes box shows the rest")
	wantTree(t, b.dir, tree{"a": "2"})
	check(t, b.apply(second))
	wantTree(t, b.dir, tree{"a": "3", "b": "3"})
}

func TestLastingCrash(t *testing.T) {
	for _, fate := range []string{"kept", "moved", "removed"} {
		for moves, finished := 0, false; !finished; moves += 6 {
			b := newWorld(t, boxBefore).box(files.Filter{})
			r, l := b.report(boxAfter, "gone"), b.open()
			c, err := l.Review(t.Context(), r, nil)
			check(t, err)
			check(t, l.prepareBaseline(c))
			check(t, os.Mkdir(b.store.dir, 0o700)) // as its lock would
			root, err := os.OpenRoot(b.dir)
			check(t, err)
			j, err := b.store.prepare(t.Context(), root, c)
			check(t, err)
			for i := range min(moves, len(j.Moves)) {
				check(t, j.do(root, i))
			}
			want, pending := boxBefore, 10
			if finished = moves > len(j.Moves); finished {
				check(t, b.store.advance(moving, done))
				want, pending = boxAfter, 0
			}
			root.Close()
			c.Close()
			l.Close()
			if fate != "kept" {
				check(t, os.Rename(b.at, b.at+"2"))
				b.at += "2"
			}
			if fate == "removed" {
				check(t, os.RemoveAll(b.at))
			}
			check(t, b.store.Recover(b.notice))
			b.wantNotice("interrupted apply of sandbox box")
			wantTree(t, b.dir, want)
			if fate != "removed" {
				b.wantPending(r, pending, 0)
				check(t, b.apply(r))
				wantTree(t, b.dir, boxAfter)
			}
		}
	}
}

func TestLastingBranches(t *testing.T) {
	for _, between := range []string{"", "git merge -q one; git gc -q"} {
		b := newRepository(t, "", tree{"a": "1", ".gitignore": "*.log"}).box(files.Filter{})
		b.wantReview(b.report(nil), "")
		one := b.commit("printf 2 >a; ci one", tree{"a": "2"})
		wantError(t, b.branch(one, "one"), "had no commits when you last looked")
		b.wantReview(one, "M a\n")
		if b.notices.Len() > 0 {
			t.Error(&b.notices)
		}
		two := b.commit("printf 3 >b; ci two", tree{"a": "2", "b": "3", "loose": "4"})
		check(t, b.branch(two, "one"))
		b.wantNotice("has changed since")
		b.wantOutput(b.dir, "git log --format=%s one; cat a", "one\nfirst\n1")
		b.wantPending(one, 0, 0)
		b.wantPending(two, 2, 2)
		b.sh(b.dir, between)
		check(t, b.branch(two, "two"))
		b.wantOutput(b.dir, wholeRepo+"; git log --format=%s one..two; git log two..one", "two\n")
		b.wantPending(two, 1, 0)

		refused := b.commit("echo >x.log; git add -f x.log; ci three", nil)
		b.wantReview(refused, "")
		b.wantNotice("the sandbox's commits cannot come back")
		l := b.open()
		_, err := l.pending(t.Context(), refused)
		l.Close()
		wantError(t, err, "git ignores it")
	}
}

func TestLastingFork(t *testing.T) {
	b := newWorld(t, boxBefore).box(files.Filter{})
	check(t, b.apply(b.report(tree{"a": "2"})))
	b.wantReview(b.report(tree{"a": "3"}), "M a\n")
	fork, l := &box{b.world, filepath.Join(t.TempDir(), "fork")}, b.open()
	check(t, l.Fork(fork.at))
	l.Close()
	if !sameFolder(b.at+"/copy/dir/f", fork.at+"/copy/dir/f") {
		t.Error("the copy is not shared")
	}
	r := b.report(tree{"a": "2", "b": "1"})
	check(t, fork.apply(r))
	b.wantOutput(b.dir, "cat a b", "21")
	b.wantPending(r, 1, 0)
	check(t, os.RemoveAll(b.at))
	fork.wantPending(r, 0, 0)
	wantTree(t, fork.at+"/copy", boxBefore)
}

func TestKeptStage(t *testing.T) {
	w := newRepository(t, "", tree{".gitignore": "node_modules/\n/out\n*.log\n!ok.log\n\xff*\n", "d/.gitignore": "/x\n", "out/tracked": "1", ".env": "1", "private/f": "1"})
	t.Chdir(filepath.Join(w.dir, "d"))
	b := w.box(files.Filter{Include: []string{"node_modules/mine"}, Exclude: []string{"private"}})
	t.Chdir(w.dir)
	write(t, w.dir, tree{".gitignore": "src"})

	got, err := os.ReadFile(filepath.Join(b.at, stageName))
	check(t, err)
	source, err := filepath.EvalSymlinks(w.dir)
	check(t, err)
	golden, err := os.ReadFile(filepath.Join(packageDir, "testdata", "stage-v1.json"))
	if text := strings.NewReplacer(source, "/project", w.dir, "/project").Replace(string(got)); err != nil || text != string(golden) {
		t.Errorf("%v: got %s", err, text)
	}
	l := b.open()
	defer l.Close()
	var kept keptStage
	check(t, store.ReadJSON(filepath.Join(b.at, stageName), &kept))
	if !reflect.DeepEqual(l.stage.kept(), &kept) {
		t.Errorf("read back as %+v", l.stage.kept())
	}
	for folder, want := range map[string]bool{
		"new/deep/node_modules": true, "new/node_modules/in": true, "d/x": true, "out/new": true, "\xffz": true, "private": true, "new/.git": true, "d/node_modules/other": true,
		"x": false, "src": false, "out": false, "d": false, "ok.log": false, "d/node_modules": false, "d/node_modules/mine": false, ".": false, "": false, "../node_modules": false,
	} {
		if l.Ignores(folder) != want {
			t.Errorf("Ignores(%q) is not %v", folder, want)
		}
	}
	c, err := l.Review(t.Context(), b.report(tree{"a.log": "1", "src/f": "1", "private/f": "2"}), w.notice)
	check(t, err)
	defer c.Close()
	if want := "only the sandbox has changes to paths that were left out of the copy: private\n"; w.notices.String() != want || c.Summary().Added != 1 {
		t.Error(&w.notices, c.Summary())
	}
	for content, want := range map[string]string{`{"version":2}`: "version 2", `{"version":1,"source":"/x","folders":[{"path":".","rules":[0]}]}`: "damaged"} {
		_, err := w.store.Lasting("box", write(t, t.TempDir(), tree{stageName: content}))
		wantError(t, err, want)
	}
}

var packageDir, _ = os.Getwd()

func TestLastingGoldenBranches(t *testing.T) {
	b := newRepository(t, "", tree{"a": "1"}).box(files.Filter{})
	r := b.commit("printf 2 >a; ci one", tree{"a": "2"})
	check(t, b.branch(r, "one"))
	got, err := os.ReadFile(filepath.Join(b.at, branchedName))
	check(t, err)
	if golden, err := os.ReadFile("testdata/branched-v1.json"); err != nil || string(got) != string(golden) {
		t.Errorf("%v: got %s", err, got)
	}
}
