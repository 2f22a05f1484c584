//go:build unix

package worktree

import (
	"errors"
	"os"
	"strings"
	"testing"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/files/filestest"
)

// With TMPDIR on a filesystem that ignores case, this tests the real thing. The
// files are executable because on exFAT all are.
func TestARenameMayChangeOnlyCase(t *testing.T) {
	before := tree{"readme": "#!r", "Src/a": "#!a", "Src/deep/b": "#!b", "lib/c": "#!c", "file": "#!f", "folder/d": "#!d"}
	after := tree{"README": "#!r2", "src/a": "#!a", "src/deep/b": "#!b", "LIB/c": "#!c", "FILE/e": "#!e", "Folder": "#!f"}
	w := newWorld(t, before)
	w.run(after, "readme", "Src", "lib", "file", "folder")
	for moves, all := 0, false; !all; moves++ {
		all = w.crashAfter(moves)
		check(t, w.store.settle(w.notice))
		wantTree(t, w.dir, before)
	}
	check(t, w.apply())
	wantTree(t, w.dir, after)
}

func TestPlanOnAFilesystemThatFoldsCase(t *testing.T) {
	for name, c := range map[string]struct {
		guest              tree
		deleted, meanwhile string
		moves, refusal     string
	}{
		"a file renamed":        {guest: tree{"A": "1"}, deleted: "a", moves: "-a +A"},
		"a folder renamed":      {guest: tree{"D/f": "1", "D/g": "1"}, deleted: "d", moves: "-d/f -d/g -d +D +D/f +D/g"},
		"a file to a folder":    {guest: tree{"A/f": "1"}, deleted: "a", moves: "-a +A +A/f"},
		"a folder to a file":    {guest: tree{"D": "1"}, deleted: "d", moves: "-d/f -d/g -d +D"},
		"a second file":         {guest: tree{"A": "2"}, refusal: "takes A for a,"},
		"a second folder":       {guest: tree{"D/n": "2"}, deleted: "d/f", refusal: "takes D for d,"},
		"a folder left out":     {guest: tree{".SSH/authorized_keys": "k"}, refusal: "takes .SSH for .ssh,"},
		"a file that was moved": {guest: tree{"a": "2"}, meanwhile: "mv a x; mv x A", refusal: "a changed here"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, tree{"a": "1", "d/f": "1", "d/g": "1", ".ssh/config": "s"})
			w.run(c.guest, c.deleted)
			w.sh(w.dir, c.meanwhile)
			moves, err := planFolding(t, w.dir, w.load().Changes)
			if c.refusal == "" {
				check(t, err)
			} else if wantError(t, err, c.refusal); !errors.Is(err, fault.ErrRefused) {
				t.Error("that is not a refusal")
			}
			if moves != c.moves {
				t.Errorf("got %s, want %s", moves, c.moves)
			}
		})
	}
}

func TestBothSpellingsCannotBeWritten(t *testing.T) {
	dir, file := write(t, t.TempDir(), tree{"d/f": "1"}), state{Mode: modeFile}
	_, err := planFolding(t, dir, []change{{Path: "D/n", New: file}, {Path: "d/f", Old: file, New: state{Mode: modeProgram}}})
	wantError(t, err, "takes D for d,")
}

// planFolding gives the moves as -OUT and +IN.
func planFolding(t *testing.T, dir string, changes []change) (string, error) {
	root, err := os.OpenRoot(dir)
	check(t, err)
	defer root.Close()
	moves, err := plan(root, &files.Speller{Tree: filestest.Folding{Root: root}}, changes)
	var words []string
	for _, m := range moves {
		words = append(words, map[bool]string{false: "-", true: "+"}[m.In]+string(m.Path))
	}
	return strings.Join(words, " "), err
}
