// Package disk makes the disks that a machine is given, and reads the one that
// it hands back. It mounts nothing, and never parses a filesystem that a guest wrote.
package disk

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/Microsoft/hcsshim/ext4/tar2ext4"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/text"
)

const (
	maxDisk = 1 << 40
	maxFile = 40 << 30 // tar2ext4 miscounts the extents of a file of 42.5 GiB or more
)

// A Source is one thing on the input disk. At most one field after At is set;
// with none, it is an empty file.
type Source struct {
	At         string       // "in/NAME", "in/NAME/0", "task" or "work"
	Handle     files.Handle // a file or folder on the host
	Data       []byte       // a literal file
	Tar        []byte       // an author's folder, which is not trusted
	Mountpoint bool         // an empty folder, for a data disk or for other sources
}

// PackInput writes to the empty file f a read-only ext4 that holds /in, /task
// and the sources, and returns its digest. Any user can read all of it. It
// depends only on names, content and executable bits: never on an owner or a
// path on the host, nor on a time unless filter keeps those.
func PackInput(ctx context.Context, f *os.File, filter files.Filter, sources []Source) (digest.Digest, error) {
	if err := checkPlaces(sources); err != nil {
		return "", err
	}
	room := int64(maxDisk)
	if !slices.ContainsFunc(sources, func(s Source) bool { return s.Handle != "" }) {
		room = 16 << 30 // fewer group descriptors to write and hash
	}
	return pack(ctx, f, room, filter, append([]Source{{At: "in", Mountpoint: true}, {At: "task", Mountpoint: true}}, sources...))
}

// checkPlaces refuses sources that would hide one another.
func checkPlaces(sources []Source) error {
	open := map[string]bool{} // by place, whether others may lie beneath it
	for _, s := range sources {
		if s.At != "task" && s.At != "work" && !strings.HasPrefix(s.At, "in/") || !plain(s.At) {
			return fault.Invalid("%.80q is not a place for an input: want a plain name under /in", "/"+s.At)
		}
		if _, taken := open[s.At]; taken {
			return fault.Invalid("two inputs would be at /%s: give one another name", s.At)
		}
		open[s.At] = s.Mountpoint
	}
	for _, s := range sources {
		for above := path.Dir(s.At); above != "."; above = path.Dir(above) {
			if allowed, taken := open[above]; taken && !allowed {
				return fault.Invalid("the input at /%s would be inside the one at /%s: give one another name", s.At, above)
			}
		}
	}
	return nil
}

func pack(ctx context.Context, f *os.File, room int64, filter files.Filter, sources []Source) (digest.Digest, error) {
	r, w := io.Pipe()
	converted := make(chan error)
	go func() {
		err := tar2ext4.ConvertTarToExt4(r, f, tar2ext4.MaximumDiskSize(room))
		r.CloseWithError(err)
		converted <- err
	}()
	err := archive(ctx, w, filter, sources)
	w.CloseWithError(err)
	if failure := <-converted; failure != nil && (err == nil || !errors.Is(failure, err) && errors.Is(err, failure)) {
		err = fmt.Errorf("cannot pack the input: %w", failure)
	}
	var sum digest.Digest
	if err == nil {
		sum, err = hash(ctx, f)
	}
	return sum, hostError(err, filepath.Dir(f.Name()))
}

// hash digests all of f without moving its offset.
func hash(ctx context.Context, f *os.File) (digest.Digest, error) {
	return digest.Read(interruptible{ctx, io.NewSectionReader(f, 0, math.MaxInt64)})
}

// A packer writes the tar that tar2ext4 converts. All that is in it is ours or checked.
type packer struct {
	ctx    context.Context
	tar    *tar.Writer
	buffer []byte
}

func archive(ctx context.Context, w io.Writer, filter files.Filter, sources []Source) error {
	buffered := bufio.NewWriterSize(w, 128<<10)
	p := packer{ctx, tar.NewWriter(buffered), make([]byte, 128<<10)}
	// tar2ext4 adds this folder for root alone, which would trip another user's find or cp.
	if err := p.add("lost+found", folder, nil); err != nil {
		return err
	}
	for _, s := range sources {
		if err := p.source(filter, s); err != nil {
			return err
		}
	}
	// The tar has no trailer, so the converter cannot finish before we do.
	if err := p.tar.Flush(); err != nil {
		return err
	}
	return buffered.Flush()
}

var folder = files.Entry{Mode: fs.ModeDir | 0o755}

func (p packer) source(filter files.Filter, s Source) error {
	switch {
	case s.Mountpoint:
		return p.add(s.At, folder, nil)
	case s.Tar != nil:
		return p.authored(s.At, s.Tar)
	case s.Handle == "":
		return p.add(s.At, files.Entry{Mode: 0o644, Size: int64(len(s.Data))}, bytes.NewReader(s.Data))
	}
	info, err := os.Stat(s.Handle.Path())
	if err == nil && info.IsDir() {
		err = p.add(s.At, folder, nil)
	}
	if err == nil {
		err = filter.Walk(p.ctx, s.Handle, func(e files.Entry) error {
			if !e.Mode.IsRegular() {
				return p.add(path.Join(s.At, e.Name), e, nil)
			}
			if err := p.file(path.Join(s.At, e.Name), e); err != nil {
				return fmt.Errorf("%s: %w", filepath.Join(s.Handle.Path(), e.Name), err)
			}
			return nil
		})
	}
	if errors.Is(err, fs.ErrPermission) {
		return fault.Invalid("%w; make it readable, or leave it out with --exclude", err)
	}
	return err
}

var errResized = errors.New("it changed size while it was read; try again when nothing is writing to it, or leave it out with --exclude")

func (p packer) file(name string, e files.Entry) error {
	if e.Size > maxFile {
		return fault.Invalid("it has %s, and a file can have at most %s", text.Size(e.Size), text.Size(maxFile))
	}
	f, err := e.Open()
	if err != nil {
		return err
	}
	defer f.Close()
	return p.add(name, e, f)
}

// add writes one entry. A file's content must have exactly its size.
func (p packer) add(name string, e files.Entry, content io.Reader) error {
	// Every time is the same, and late enough for a zip file, which starts in 1980.
	header := tar.Header{Name: name, Mode: int64(e.Mode.Perm()), ModTime: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC), Format: tar.FormatGNU}
	if !e.Time.IsZero() {
		// Only PAX has fractions of a second. tar2ext4 garbles a time before 1970.
		header.ModTime, header.Format = time.Unix(max(e.Time.Unix(), 0), int64(e.Time.Nanosecond())), tar.FormatPAX
	}
	switch e.Mode.Type() {
	case fs.ModeDir:
		header.Typeflag = tar.TypeDir
	case fs.ModeSymlink:
		header.Typeflag, header.Linkname = tar.TypeSymlink, e.Link
	default:
		header.Typeflag, header.Size = tar.TypeReg, e.Size
	}
	if err := p.ctx.Err(); err != nil {
		return err
	}
	if err := p.tar.WriteHeader(&header); err != nil || header.Typeflag != tar.TypeReg {
		return err
	}
	n, err := io.CopyBuffer(p.tar, interruptible{p.ctx, content}, p.buffer)
	if errors.Is(err, tar.ErrWriteTooLong) || err == nil && n != e.Size {
		return errResized
	}
	return err
}
