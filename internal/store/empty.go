package store

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"example.com/cordon/internal/digest"
)

// Empty removes every entry, and any that a killed process left half built. It
// returns the bytes freed. It touches only files with the names that it gives,
// since the cache's folder is the user's to choose. A run that has an entry
// open keeps it.
func (c *Cache) Empty() (freed int64, err error) {
	kinds, _ := os.ReadDir(c.dir) // absent until first use
	for _, kind := range kinds {
		files, _ := os.ReadDir(filepath.Join(c.dir, kind.Name()))
		locked := false
		for _, file := range files {
			hex, isLock := strings.CutSuffix(file.Name(), ".lock")
			if source, notOurs := digest.Parse("sha256:" + hex); isLock && notOurs == nil {
				size, problem := c.drop(kind.Name(), source)
				freed, err, locked = freed+size, errors.Join(err, problem), true
			}
		}
		// Every build that had begun has now ended, so what is still unfinished is dead.
		for _, file := range files {
			if locked && strings.HasPrefix(file.Name(), TempPrefix) {
				err = errors.Join(err, os.RemoveAll(filepath.Join(c.dir, kind.Name(), file.Name())))
			}
		}
	}
	return freed, err
}

func (c *Cache) drop(kind string, source digest.Digest) (size int64, err error) {
	lock, err := c.lock(kind, source)
	if err != nil {
		return 0, err
	}
	size = c.Size(kind, source)
	return size, errors.Join(c.Remove(kind, source), lock.Remove())
}
