package store

import (
	"errors"
	"os"
	"path/filepath"

	"example.com/cordon/internal/fault"
)

// CheckWritable refuses a path that could not be saved to, before any work is done for it.
func CheckWritable(path string) error {
	trial := errors.New("trial")
	if err := Write(path, 0o600, func(*os.File) error { return trial }); !errors.Is(err, trial) {
		return fault.Invalid("%w", err)
	}
	return nil
}

// CheckFolder makes a private folder, and refuses one that cannot be written.
func CheckFolder(dir string) error {
	if err := MkdirAll(dir); err != nil {
		return err
	}
	return CheckWritable(filepath.Join(dir, "trial"))
}
