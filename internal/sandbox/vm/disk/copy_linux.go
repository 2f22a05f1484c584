package disk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// copyStep is how much is copied between looks at the context.
const copyStep = 64 << 20

// CopySparse makes the empty file to a copy of from, with the same holes, and
// syncs it. Nothing may write to from meanwhile. It moves both files' offsets.
func CopySparse(ctx context.Context, to, from *os.File) error {
	return hostError(copyExtents(ctx, to, from), filepath.Dir(to.Name()))
}

func copyExtents(ctx context.Context, to, from *os.File) error {
	if size, err := to.Seek(0, io.SeekEnd); err != nil {
		return err
	} else if size != 0 {
		return fmt.Errorf("%s is not empty, so no disk is copied to it", to.Name())
	}
	size, err := from.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	if err := to.Truncate(size); err != nil {
		return err
	}
	for at, hole := int64(0), int64(0); ctx.Err() == nil; {
		if at, err = from.Seek(at, unix.SEEK_DATA); errors.Is(err, unix.ENXIO) { // only a hole is left
			return to.Sync()
		} else if err != nil {
			return err
		}
		if hole, err = from.Seek(at, unix.SEEK_HOLE); err != nil {
			return err
		}
		for _, f := range []*os.File{from, to} {
			if _, err := f.Seek(at, io.SeekStart); err != nil {
				return err
			}
		}
		n, err := io.CopyN(to, from, min(hole-at, copyStep)) // by copy_file_range, which reflinks where it can
		if err != nil {
			return err
		}
		at += n
	}
	return ctx.Err()
}
