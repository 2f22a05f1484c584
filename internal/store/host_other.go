//go:build !windows

package store

import (
	"errors"
	"os"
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
