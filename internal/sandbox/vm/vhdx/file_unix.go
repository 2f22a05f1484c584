//go:build unix

package vhdx

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

// nextData returns the first offset of f, from this one on, that is in no hole, or else size.
func nextData(f *os.File, from, size int64) (int64, error) {
	at, err := f.Seek(from, unix.SEEK_DATA)
	if errors.Is(err, unix.ENXIO) {
		return size, nil
	}
	return at, err
}

func checkAttachable(fs.FileInfo) error { return nil }
