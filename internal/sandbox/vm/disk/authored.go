package disk

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/sandbox/vm/disk/frame"
)

// authored adds an author's tar as the folder at. Each entry is written afresh,
// and none can land outside that folder or replace another.
func (p packer) authored(at string, data []byte) error {
	if err := p.add(at, folder, nil); err != nil {
		return err
	}
	rest := bytes.NewReader(data)
	r := tar.NewReader(rest)
	seen := tree{".": true}
	for room := int64(len(data)); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fault.Invalid("the task's files are not a valid tar: %w", err)
		}
		name, e, err := seen.admit(header)
		if room -= e.Size; err == nil && (room < 0 || e.Size > int64(rest.Len())) {
			err = errors.New("is sparse or cut short")
		}
		if err != nil {
			return fault.Invalid("in the task's files, %.80q %w", header.Name, err)
		}
		if err := p.add(path.Join(at, name), e, r); err != nil {
			return err
		}
	}
}

// A tree says of each path so far whether it is a folder.
type tree map[string]bool

func (t tree) admit(header *tar.Header) (name string, e files.Entry, err error) {
	name = strings.TrimPrefix(strings.TrimSuffix(header.Name, "/"), "./")
	switch {
	case name == "." && header.Typeflag == tar.TypeDir:
		return name, folder, nil
	case !plain(name):
		return "", e, errors.New("is not a plain relative path")
	case header.Typeflag == tar.TypeDir:
		e = folder
	case header.Typeflag == tar.TypeReg && header.Mode&0o111 != 0:
		e = files.Entry{Mode: 0o755, Size: header.Size}
	case header.Typeflag == tar.TypeReg:
		e = files.Entry{Mode: 0o644, Size: header.Size}
	case header.Typeflag == tar.TypeSymlink && len(header.Linkname) <= frame.MaxPath && files.LinkStaysInside(name, header.Linkname):
		e = files.Entry{Mode: fs.ModeSymlink | 0o777, Link: header.Linkname}
	default:
		return "", e, errors.New("is not a file, a folder or a link that stays inside")
	}
	if isFolder, taken := t[name]; taken && (!isFolder || !e.Mode.IsDir()) {
		return "", e, errors.New("is there twice")
	}
	t[name] = e.Mode.IsDir()
	for above := path.Dir(name); !t[above]; above = path.Dir(above) {
		if _, taken := t[above]; taken {
			return "", e, errors.New("is beneath a file or link")
		}
		t[above] = true
	}
	if len(t) > frame.MaxEntries {
		return "", e, errors.New("is one entry too many")
	}
	return name, e, nil
}

// plain reports whether name is relative, clean, and within the limits of a path.
func plain(name string) bool {
	return frame.Fits(name) && !slices.ContainsFunc(strings.Split(name, "/"), func(part string) bool { return !frame.IsName(part) })
}
