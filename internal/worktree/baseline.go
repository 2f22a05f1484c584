package worktree

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"

	"example.com/cordon/internal/store"
)

// A sandbox's changes count from its baseline: the copy, and then the changes in
// appliedName. An apply first writes the next baseline, which takes that name
// once the journal says that the apply is done.

// compose returns the changes that do what first and then second do.
func compose(first, second []change) []change {
	all := map[rawPath]change{}
	for _, ch := range slices.Concat(first, second) {
		if earlier, ok := all[ch.Path]; ok {
			ch.Old = earlier.Old
		}
		all[ch.Path] = ch
	}
	return slices.DeleteFunc(slices.SortedFunc(maps.Values(all), byPath), func(ch change) bool { return ch.Old == ch.New })
}

// beyond returns the changes from where base ends to where total does. Both start from the copy.
func beyond(base, total []change) []change {
	back := make([]change, len(base))
	for i, ch := range base {
		back[i] = change{Path: ch.Path, Old: ch.New, New: ch.Old}
	}
	return compose(back, total)
}

// open returns the changes in one of l's archives. There are none in one that is absent.
func (l *Lasting) open(name string) (*Changes, error) {
	c, err := openArchive(l.path(name), l.name)
	if errors.Is(err, fs.ErrNotExist) && !exists(l.path(name)) {
		c = &Changes{manifest: l.manifest(nil)}
	} else if err != nil {
		return nil, err
	}
	c.sandbox = rawPath(l.dir)
	return c, nil
}

func (l *Lasting) manifest(changes []change) *manifest {
	return &manifest{Version: version, Run: l.name, Dir: rawPath(l.stage.source), Changes: changes}
}

func (l *Lasting) write(name string, m *manifest, from contents) error {
	return store.Write(l.path(name), 0o600, func(f *os.File) error { return writeArchive(f, m, from) })
}

// prepareBaseline writes the baseline that will hold once c is applied.
func (l *Lasting) prepareBaseline(c *Changes) error {
	applied, err := l.open(appliedName)
	if err != nil {
		return err
	}
	defer applied.Close()
	return l.write(nextName, l.manifest(compose(applied.Changes, c.Changes)), contents{archives: []*Changes{applied, c}})
}

// advanceBaseline records a finished apply in dir, which may be gone. It can be interrupted and run again.
func advanceBaseline(dir string) error {
	root, err := os.OpenRoot(dir)
	if absent(err) {
		return nil
	} else if err != nil {
		return err
	}
	defer root.Close()
	if _, err := root.Lstat(nextName); absent(err) {
		return syncFolder(root, ".")
	}
	if err := removeFrom(dir, shownName); err != nil {
		return err
	}
	return errors.Join(root.Rename(nextName, appliedName), syncFolder(root, "."))
}

func removeFrom(dir, name string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	if err := root.Remove(name); err != nil && !absent(err) {
		return err
	}
	return syncFolder(root, ".")
}

// settleBaseline deals with a next baseline that outlived its journal. Either that
// apply came to nothing, or l was moved before it was settled. The user's folder shows which.
func (l *Lasting) settleBaseline() error {
	if !exists(l.path(nextName)) {
		return nil
	}
	applied, err := l.open(appliedName)
	if err != nil {
		return err
	}
	applied.Close()
	next, err := l.open(nextName)
	if err != nil {
		return err
	}
	next.Close()
	if holds(l.stage.source, beyond(applied.Changes, next.Changes)) {
		return advanceBaseline(l.dir)
	}
	return removeFrom(l.dir, nextName)
}

// holds reports whether dir certainly has what the changes leave.
func holds(dir string, changes []change) bool {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return false
	}
	defer root.Close()
	return !slices.ContainsFunc(changes, func(ch change) bool {
		now, err := stateOf(root, string(ch.Path))
		if now.Mode == modeFolder {
			now = state{}
		}
		return err != nil || now != ch.New
	})
}
