package files

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"example.com/cordon/internal/store"
)

// A watcher is a context that looks around whenever it is asked whether to stop.
type watcher struct {
	context.Context
	look func()
}

func (w watcher) Err() error {
	w.look()
	return nil
}

func TestAFileHasItsNameOnlyOnceItIsWhole(t *testing.T) {
	from, out := tree(t, "a"), t.TempDir()
	root, err := os.OpenRoot(out)
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	unfinished := func() bool {
		found, _ := filepath.Glob(filepath.Join(out, store.TempPrefix+"*"))
		return found != nil
	}
	seenCopying := false
	ctx := watcher{t.Context(), func() {
		_, err := root.Lstat("a")
		seenCopying = seenCopying || unfinished() && err != nil
	}}
	_, err = (&delivery{root: root}).tree(ctx, Filter{}, Made(from), ".")
	if content, _ := root.ReadFile("a"); err != nil || string(content) != "a" || !seenCopying || unfinished() {
		t.Errorf("delivered %q, by way of another name: %t, which is still there: %t; %v", content, seenCopying, unfinished(), err)
	}
}
