package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// MkdirAll makes dir and each missing folder above it, as Mkdir does. A folder
// that exists keeps its permissions.
func MkdirAll(dir string) error {
	if info, err := os.Stat(dir); err == nil && info.IsDir() {
		return nil
	}
	if parent := filepath.Dir(dir); parent != dir {
		if err := MkdirAll(parent); err != nil {
			return err
		}
	}
	if err := Mkdir(dir); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return os.MkdirAll(dir, 0o700) // another process made it, or this says what is in the way
}
