//go:build unix

package worktree

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/cordon/internal/fault"
)

// agree runs a guest that turns before into after, and requires that of both apply and git apply.
func agree(t *testing.T, before, after tree) {
	t.Helper()
	w := newWorld(t, before)
	var deleted []string
	for name := range before {
		if _, stays := after[name]; !stays {
			deleted = append(deleted, name)
		}
	}
	w.run(after, deleted...)
	var patch bytes.Buffer
	check(t, w.load().WritePatch(t.Context(), &patch))
	write(t, w.home, tree{"patch": patch.String()})
	other := write(t, t.TempDir(), before)
	w.sh(other, "git apply --check ~/patch; git apply ~/patch")
	wantTree(t, other, after)
	check(t, w.apply())
	wantTree(t, w.dir, after)
}

var (
	oldTree = tree{"edit": "a\nb\n", "gone/deep/f": "x\n", "file": "f\n", "folder/a/b": "b\n", "link": "->gone", "mode": "m", "same": "s"}
	newTree = tree{"edit": "a\nc", "new/deep/f": "", "file/f": "\x00\x01", "folder": "f\r\n", "link/x": "->../edit", "mode": "#!m", "same": "s"}
)

func TestApplyAgreesWithGit(t *testing.T) {
	agree(t, oldTree, newTree)
	agree(t, newTree, oldTree)
	agree(t, tree{"big": strings.Repeat("a\n", maxLines+1), "alike": strings.Repeat("a\nb\n", 50_000)},
		tree{"big": strings.Repeat("b", maxText+1), "alike": strings.Repeat("b\nb\na\n", 50_000)})
	for seed := range uint64(20) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			before := randomTree(r, nil)
			agree(t, before, randomTree(r, before))
		})
	}
}

func randomTree(r *rand.Rand, like tree) tree {
	pick := func(from ...string) string { return from[r.IntN(len(from))] }
	part := func() string { return pick("a", "b", "a.b", "s p ", "é", "q\"\\", "n\n\t", "\xff", "-") }
	line := func() string {
		return pick("a\n", "b\n", "\n", "c\r\n", "\r", "-- x\n", "++ y\n", "\\ No newline at end of file\n", "end", "\xfe \n", fmt.Sprintln(r.Int()), fmt.Sprintln(r.Int()))
	}
	files, names := tree{}, slices.Sorted(maps.Keys(like))
	for range 16 {
		name, content := pick(part(), part()+"/"+part(), part()+"/"+part()+"/"+part()), ""
		if len(names) > 0 && r.IntN(2) == 0 {
			name = pick(names...)
		}
		switch old := strings.TrimPrefix(like[name], "#!"); {
		case r.IntN(7) == 0:
			content = "->" + pick("a", "b/a", "s p ")
		case old != "" && !strings.HasPrefix(old, "->"):
			at := r.IntN(len(old) + 1)
			content = pick("", "#!") + pick(old, "x"+old[:at]+line()+old[at:], "x"+old[at:])
		default:
			content = pick("", "", "#!") + pick("", "", "", "\x00")
			for range r.IntN(3) * r.IntN(30) {
				content += line()
			}
		}
		if !slices.ContainsFunc(slices.Collect(maps.Keys(files)), func(other string) bool {
			return strings.HasPrefix(other, name+"/") || strings.HasPrefix(name, other+"/")
		}) {
			files[name] = content
		}
	}
	return files
}

func TestApplyRefuses(t *testing.T) {
	for name, c := range map[string]struct {
		guest           tree
		meanwhile, want string
	}{
		"edited":          {tree{"d/f": "2"}, "echo 3 >d/f", "d/f changed here since the run began; undo that, or merge with: cordon changes run1 |"},
		"removed":         {tree{"d/f": "2"}, "rm -r d", "d/f changed here"},
		"mode":            {tree{"d/f": "2"}, "chmod +x d/f", "d/f changed here"},
		"created":         {tree{"n": "2"}, "echo 3 >n", "n changed here"},
		"edited, deleted": {nil, "echo 3 >old", "old changed here"},
		"through a link":  {tree{"d/n": "2"}, "mv d e; ln -s e d", "through d"},
		"unseen file":     {tree{"d": "2"}, "", "holds d/.env"},
		"link to a link":  {tree{"l": "->d", "z": "->l/out/x"}, "", "link z does not stay"},
		"link into .git":  {tree{"z": "->g/config"}, "mkdir .git; ln -s .git g", "link z leads into git's"},
		"by two links":    {tree{"l": "->d", "z": "->l/g/hooks/new"}, "ln -s ../.git d/g", "link z leads into git's"},
		"bare repository": {tree{"z": "->.bare/config"}, "git init -q --bare .bare", "link z leads into git's"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, tree{"a": "1", "old": "1", "d/f": "1", "d/.env": "s", "d/out": "->../../elsewhere"})
			if name == "unseen file" {
				w.sh(w.dir, "rm d/out")
			}
			guest := tree{"a": "2"}
			maps.Copy(guest, c.guest)
			w.run(guest, "old")
			w.sh(w.dir, c.meanwhile)
			before := read(t, w.dir)
			err := w.apply()
			if wantError(t, err, c.want); !errors.Is(err, fault.ErrRefused) {
				t.Error("that is not a refusal")
			}
			wantTree(t, w.dir, before)
			if w.load().Summary().Empty() {
				t.Error("the changes are lost")
			}
		})
	}
}

// crashAfter leaves things as an apply that died after so many moves would, and reports whether that was all.
func (w *world) crashAfter(moves int) bool {
	root, err := os.OpenRoot(w.dir)
	check(w.T, err)
	defer root.Close()
	j, err := w.store.prepare(w.Context(), root, w.load())
	check(w.T, err)
	for i := range moves {
		check(w.T, j.do(root, i))
	}
	return moves == len(j.Moves)
}

func TestCrashAtEachMove(t *testing.T) {
	w := newWorld(t, oldTree)
	w.run(newTree, "gone")
	for moves, all := 0, false; !all; moves++ {
		all = w.crashAfter(moves)
		journal, err := os.ReadFile(w.store.journal(moving))
		check(t, err)
		check(t, w.store.settle(w.notice))
		wantTree(t, w.dir, oldTree)
		if exists(w.store.journal(moving)) || !bytes.Contains(journal, []byte(`"version":1`)) {
			t.Fatalf("journal: %s", journal)
		}
	}
	w.crashAfter(5)
	check(t, w.apply())
	w.wantNotice("rolled back")
	wantTree(t, w.dir, newTree)
}

func TestCrashAfterTheLastMove(t *testing.T) {
	w := newWorld(t, oldTree)
	w.run(newTree, "gone")
	check(t, w.store.apply(t.Context(), w.load()))
	check(t, w.apply())
	w.wantNotice("finished")
	wantTree(t, w.dir, newTree)
}

func TestEditAfterACrashSurvives(t *testing.T) {
	w := newWorld(t, tree{"a": "old", "b": "old"})
	w.run(tree{"a": "new", "b": "new"})
	w.crashAfter(4)
	write(t, w.dir, tree{"a": "mine"})
	wantError(t, w.apply(), "a is in the way")
	check(t, os.Rename(filepath.Join(w.dir, "a"), filepath.Join(w.dir, "c")))
	check(t, w.apply())
	wantTree(t, w.dir, tree{"a": "new", "b": "new", "c": "mine"})
}

func TestSlotsDeletedAfterACrash(t *testing.T) {
	w := newWorld(t, tree{"a": "old"})
	w.run(tree{"a": "new"})
	w.crashAfter(2)
	w.sh(w.dir, "rm -r .cordon-tmp-*")
	wantError(t, w.apply(), "cannot roll back")
	wantError(t, w.apply(), "a changed here")
	wantTree(t, w.dir, tree{"a": "new"})
}

func TestDamagedContentWritesNothing(t *testing.T) {
	w := newWorld(t, tree{"a": "old"})
	w.run(tree{"a": "new", "z": "last content"})
	data, err := os.ReadFile(w.store.archive("run1"))
	check(t, err)
	check(t, os.WriteFile(w.store.archive("run1"), bytes.Replace(data, []byte("last"), []byte("lost"), 1), 0o600))
	wantError(t, w.apply(), "damaged")
	wantTree(t, w.dir, tree{"a": "old"})
}

func TestApplyKeepsPermissions(t *testing.T) {
	w := newWorld(t, tree{"a": "1", "b": "1", "c": "1"})
	w.sh(w.dir, "chmod 600 a; chmod 640 b; chmod 750 c")
	w.run(tree{"a": "2", "b": "#!1", "c": "1"})
	check(t, w.apply())
	w.wantOutput(w.dir, "ls -l a b c | cut -c1-10", "-rw-------\n-rwxr-x---\n-rw-r-----\n")
}
