// Package store keeps files whole: atomic writes, locks, and a cache whose
// entries are verified before use.
package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/rogpeppe/go-internal/robustio"
)

// TempPrefix starts the name of a file that is still being written.
const TempPrefix = ".cordon-tmp-"

// WriteFile replaces path with data, as Write does.
func WriteFile(path string, perm fs.FileMode, data []byte) error {
	return Write(path, perm, func(f *os.File) error {
		_, err := f.Write(data)
		return err
	})
}

// Write replaces path with what fill writes. Whatever happens, even a power
// cut, path holds either all of that or what it held before.
func Write(path string, perm fs.FileMode, fill func(*os.File) error) (err error) {
	// Renaming over a device or a link, such as /dev/stdout, would destroy it.
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("cannot write %s: it exists and is not a regular file", path)
	}
	busy := folderLock(filepath.Dir(path))
	_, _ = busy.TryRLock() // only to keep Tidy away
	defer busy.Close()
	f, err := os.CreateTemp(filepath.Dir(path), TempPrefix)
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	defer func() {
		if err != nil {
			f.Close()
			os.Remove(f.Name())
		}
	}()
	if err := fill(f); err != nil {
		return err
	}
	if err := errors.Join(f.Chmod(perm), f.Sync(), f.Close()); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	if err := Rename(f.Name(), path); err != nil {
		return err
	}
	return syncDir(filepath.Dir(path))
}

// Rename is os.Rename. Windows refuses that while anything has either file
// open, such as a reader or a virus scanner, so there it tries for two seconds.
func Rename(from, to string) error { return robustio.Rename(from, to) }

// ReadFile is os.ReadFile for a file that Write may be replacing, which Windows
// refuses to open for that moment.
func ReadFile(path string) ([]byte, error) { return robustio.ReadFile(path) }
