package worktree

import (
	"path/filepath"
	"testing"
)

func TestRecoverRollsBackAndKeepsTheChanges(t *testing.T) {
	home := filepath.Join(t.TempDir(), "home")
	if check(t, Open(home).Recover(nil)); exists(home) {
		t.Error("it wrote, with nothing to recover")
	}
	w := newWorld(t, oldTree)
	w.run(newTree, "gone")
	w.crashAfter(5)
	check(t, w.store.Recover(w.notice))
	w.wantNotice("rolled back")
	wantTree(t, w.dir, oldTree)
	check(t, w.apply())
	wantTree(t, w.dir, newTree)
}
