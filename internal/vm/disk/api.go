// Package disk makes the disks that a machine is given, and reads the one it hands back.
package disk

import (
	"context"
	"errors"
	"io"
	"os"

	"example.com/cordon/internal/bulk"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/vm/disk/frame"
	"example.com/cordon/internal/vm/machine"
)

type Source struct {
	At         string
	Handle     bulk.Handle
	Data       []byte
	Tar        []byte
	Mountpoint bool
}

// A Target is where a section goes: an empty folder, or a writer.
type Target struct {
	Dir    string
	Writer io.Writer
}

type Data struct{ machine.File }

func PackInput(ctx context.Context, f *os.File, filter bulk.Filter, sources []Source) (digest.Digest, error) {
	return "", errors.ErrUnsupported
}
func FormatScratch(f *os.File, size int64) error { return errors.ErrUnsupported }
func Extract(ctx context.Context, r io.ReaderAt, size, limit int64, into map[string]Target, notice func(string, ...any)) (frame.End, error) {
	return frame.End{}, errors.ErrUnsupported
}
func OpenData(home, name string) (*Data, error) { return nil, errors.ErrUnsupported }
func (d *Data) Changed() (bool, error)          { return false, errors.ErrUnsupported }
