//go:build !windows

package store

import (
	"errors"
	"os"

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
