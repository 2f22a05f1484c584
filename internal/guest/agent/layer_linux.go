package agent

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// This file finds how the root differs from the image. It asks the overlay's
// upper folder only where to look, and reads everything from the root itself.

// whiteout starts the name of a member that deletes the rest of that name.
const whiteout = ".wh."

// A level is how a folder of the root stands to the image.
type level struct {
	whole  bool // all that is in it must be written
	merged bool // the layer lies on a folder of this name in the image
}

// enter returns the level of the folder name, which is in one at l.
func (s *saver) enter(l level, name string) level {
	// What is in a folder that was moved is still under its old name in the image.
	_, err := unix.Lgetxattr(s.upper+name, "trusted.overlay.redirect", nil)
	l.whole = l.whole || !errors.Is(err, unix.ENODATA) && !errors.Is(err, unix.ENOENT)
	if info, err := os.Lstat(s.image + name); errors.Is(err, unix.ENOENT) || err == nil && !info.IsDir() {
		l.merged = false
	}
	return l
}

// inherited reports whether the root is known to have name straight from the image.
func (s *saver) inherited(name string) bool {
	absent := func(path string) bool { return errors.Is(unix.Lstat(path, new(unix.Stat_t)), unix.ENOENT) }
	return absent(s.upper+name) && absent(s.skeleton+name)
}

// hide deletes all that the image has in a folder, but for the names in kept.
func (s *saver) hide(prefix string, kept map[string]bool) error {
	entries, err := os.ReadDir(s.image + prefix)
	for _, entry := range entries {
		if err == nil && !kept[prefix+entry.Name()] {
			err = s.write(member{name: prefix + whiteout + entry.Name(), kind: tarFile}, nil)
		}
	}
	return err
}

// relink writes the other names of the image's files that moved with their
// folder, so that they stay one file. Only a search of the root finds them.
func (s *saver) relink() error {
	return filepath.WalkDir(".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (s.leftOut(name) || isEmptied(name)):
			return fs.SkipDir
		case !entry.Type().IsRegular() || s.linked[name] || !s.inherited(name) || strings.HasPrefix(entry.Name(), whiteout):
			return nil
		}
		var stat unix.Stat_t
		if err := unix.Lstat(name, &stat); err != nil {
			return wrap("read", "/"+name, err)
		}
		if first, ok := s.first[[2]uint64{stat.Dev, stat.Ino}]; ok {
			return s.write(member{name: name, kind: tarHardLink, link: first, mode: stat.Mode, uid: stat.Uid, gid: stat.Gid, time: stat.Mtim.Sec}, nil)
		}
		return nil
	})
}
