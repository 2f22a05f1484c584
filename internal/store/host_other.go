//go:build !windows

package store

import (
	"errors"
	"os"
	"syscall"

	"github.com/gofrs/flock"
)

// Mkdir makes a folder that is closed to other users.
func Mkdir(dir string) error { return os.Mkdir(dir, 0o700) }

func syncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// removeLock removes the file first, so that whoever locks it next sees that it is gone.
func removeLock(lock *flock.Flock) error { return errors.Join(os.RemoveAll(lock.Path()), lock.Close()) }

// share marks f as in use for as long as it is open. If removeUnused has it
// just then, f still reads as it did.
func share(f *os.File) { _ = syscall.Flock(int(f.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) }

// removeUnused removes a file unless it is shared, and reports whether it did.
func removeUnused(path string) bool {
	lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	unused, _ := lock.TryLock()
	return unused && os.Remove(path) == nil
}
