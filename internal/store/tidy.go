package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"
)

// folderLock is shared by each Write in dir. It needs no file, and so no space.
func folderLock(dir string) *flock.Flock { return flock.New(dir, flock.SetFlag(os.O_RDONLY)) }

// Tidy removes the unfinished files of Writes that were killed, from dir and to
// this depth below it. It passes over a folder in which a Write is under way,
// or that cannot be locked, as none can on Windows.
func Tidy(dir string, depth int) (err error) {
	entries, _ := os.ReadDir(dir) // absent until first use
	for _, entry := range entries {
		switch path := filepath.Join(dir, entry.Name()); {
		case entry.IsDir() && depth > 0:
			err = errors.Join(err, Tidy(path, depth-1))
		case entry.Type().IsRegular() && strings.HasPrefix(entry.Name(), TempPrefix):
			err = errors.Join(err, removeIfIdle(path))
		}
	}
	return err
}

func removeIfIdle(path string) error {
	lock := folderLock(filepath.Dir(path))
	idle, _ := lock.TryLock()
	lock.Close() // whoever made the file has ended, and no later Write takes its name
	if !idle {
		return nil
	}
	if err := os.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
