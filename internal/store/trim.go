package store

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.com/cordon/internal/digest"
)

// A slot is the place of an entry, whether or not it has been built.
type slot struct {
	kind   string
	source digest.Digest
	size   int64 // with its record
	used   time.Time
}

// slots finds entries by their locks. It knows only files with the names that
// the Cache gives, since its folder is the user's to choose.
func (c *Cache) slots() (all []slot) {
	kinds, _ := os.ReadDir(c.dir) // absent until first use
	for _, kind := range kinds {
		files, _ := os.ReadDir(filepath.Join(c.dir, kind.Name()))
		for _, file := range files {
			hex, isLock := strings.CutSuffix(file.Name(), ".lock")
			if source, notOurs := digest.Parse("sha256:" + hex); isLock && notOurs == nil {
				s := slot{kind: kind.Name(), source: source, size: c.Size(kind.Name(), source)}
				if record, err := os.Stat(c.path(s.kind, source) + ".json"); err == nil {
					s.size, s.used = s.size+record.Size(), record.ModTime()
				}
				all = append(all, s)
			}
		}
	}
	return all
}

// Trim removes entries, the least recently used first, until the rest fit in
// Max. It waits for nothing, and leaves those that are open, being built or
// picked by Keep. It returns the bytes freed.
func (c *Cache) Trim() (freed int64, err error) {
	if c.Max == 0 {
		return 0, nil
	}
	all, excess := c.slots(), -c.Max
	for _, s := range all {
		excess += s.size
	}
	slices.SortFunc(all, func(a, b slot) int { return a.used.Compare(b.used) })
	for _, s := range all {
		if freed >= excess {
			break
		}
		if c.Keep != nil && c.Keep(s.kind, s.source) {
			continue
		}
		path := c.path(s.kind, s.source)
		lock, problem := tryLock(path)
		if err = errors.Join(err, problem); lock == nil {
			continue
		}
		if _, absent := os.Stat(path); absent != nil || removeUnused(path) {
			freed, err = freed+s.size, errors.Join(err, c.Remove(s.kind, s.source), lock.Remove())
		}
		lock.Close()
	}
	return freed, err
}
