package agent

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"example.com/cordon/internal/sandbox/vm/disk/frame"
	"example.com/cordon/internal/sandbox/vm/wire"
)

// maxBundle is the largest file that is searched for the run's CA.
const maxBundle = 4 << 20

// A saver writes the root, or its changes to the image, as a tar, less what the run itself put there.
type saver struct {
	job                    *wire.Job
	image, skeleton, upper string            // the layers, each ending in a slash
	planted                map[string][]byte // what was written before the command; nil for a folder
	anchors                []fs.FileInfo     // those files that hold only the CA

	w       *bufio.Writer
	written int                  // members, so far
	unsaid  []member             // planted folders above, which are saved only if something in them is
	first   map[[2]uint64]string // the name of each file that has several, by device and inode
	linked  map[string]bool      // all such names that are written
	moved   bool                 // whether one of them is the image's file, in a folder that was moved
}

// newSaver notes what the tunnel has written. It is called before the command.
func newSaver(job *wire.Job, hidden string) (*saver, error) {
	s := &saver{
		job: job, image: hidden + lowerDir + "/", skeleton: hidden + skeleton + "/", upper: hidden + scratchDir + "/upper/",
		planted: map[string][]byte{}, first: map[[2]uint64]string{}, linked: map[string]bool{},
	}
	return s, fs.WalkDir(os.DirFS(s.upper), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			s.planted[name] = nil
			return err
		}
		s.planted[name], err = os.ReadFile(s.upper + name)
		return err
	})
}

// untouched reports whether name is a file that the command left as it was planted.
func (s *saver) untouched(name string) bool {
	planted := s.planted[name]
	if info, err := os.Lstat("/" + name); planted == nil || err != nil || !info.Mode().IsRegular() || info.Size() != int64(len(planted)) {
		return false
	}
	now, err := os.ReadFile("/" + name)
	return err == nil && bytes.Equal(now, planted)
}

func (s *saver) save(out *frame.Writer) error {
	// The layers are reached through /proc, which the command may have unmounted.
	if err := mountNew(mount{at: "/proc", kind: "proc", flags: inert}); err != nil {
		return err
	}
	for name, content := range s.planted {
		if info, err := os.Stat("/" + name); err == nil && bytes.Equal(content, s.job.Tunnel) && s.untouched(name) {
			s.anchors = append(s.anchors, info)
		}
	}
	// This view has nothing mounted in it, by the agent or by the command.
	view, err := unix.OpenTree(unix.AT_FDCWD, "/", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err == nil {
		err = unix.Fchdir(view)
	}
	if err != nil {
		return wrap("bind", "/", err)
	}
	s.w = bufio.NewWriterSize(out.Stream(frame.Root), 256<<10)
	err = s.folder("", level{whole: !s.job.SaveLayer, merged: s.job.SaveLayer})
	if err == nil && s.moved {
		err = s.relink()
	}
	if err != nil {
		return err
	}
	_, _ = s.w.Write(make([]byte, 2*tarBlock)) // Flush has the error
	return s.w.Flush()
}

// leftOut reports whether name is the run's, and no part of an image.
func (s *saver) leftOut(name string) bool {
	return name == "in" || name == "task" || name == "out" || name == "lost+found" || name == "work" && s.job.Work
}

// isEmptied reports whether a folder is saved without what is in it.
func isEmptied(name string) bool {
	return name == "proc" || name == "sys" || name == "dev" || name == "tmp"
}

// borrowed reports whether name is a file that the run put in place of the image's.
func (s *saver) borrowed(name string) bool {
	return name == "etc/hosts" || name == "etc/hostname" || name == "etc/resolv.conf" || name == "etc/mtab" || s.planted[name] != nil && s.untouched(name)
}

func (s *saver) folder(prefix string, l level) (err error) {
	var entries []fs.DirEntry
	if !isEmptied(strings.TrimSuffix(prefix, "/")) {
		if entries, err = os.ReadDir("./" + prefix); err != nil {
			return err
		}
	}
	kept := map[string]bool{}
	for _, entry := range entries {
		before := s.written
		switch name := prefix + entry.Name(); {
		case s.leftOut(name):
		case s.borrowed(name) && l.merged, !l.whole && s.inherited(name):
			kept[name] = true
		case !s.borrowed(name):
			err = s.entry(name, name, l)
			kept[name] = s.written > before
		case exists(s.image + name):
			err = s.entry(name, s.image+name, l)
		}
		if err != nil {
			return err
		}
	}
	if !l.merged {
		return nil
	}
	return s.hide(prefix, kept)
}

func (s *saver) entry(name, from string, l level) error {
	var stat unix.Stat_t
	if err := unix.Lstat(from, &stat); err != nil {
		return wrap("read", "/"+name, err)
	}
	m := member{name: name, mode: stat.Mode, uid: stat.Uid, gid: stat.Gid, time: stat.Mtim.Sec}
	// Tools that rebuild the system's roots copy the CA, or link to it, in /etc.
	mayHaveCA := len(s.job.Tunnel) > 0 && strings.HasPrefix(from, "etc/") && exists(s.upper+name)
	var err error
	if m.attributes, err = attributes(from); err != nil {
		return err
	}
	kind := stat.Mode & unix.S_IFMT
	if strings.HasPrefix(filepath.Base(name), whiteout) { // as a member, it would delete another
		if kind == unix.S_IFDIR {
			return s.folder(name+"/", s.enter(l, name))
		}
		return nil
	}
	switch kind {
	case unix.S_IFDIR:
		return s.descend(m, s.enter(l, name))
	case unix.S_IFREG:
		return s.file(m, from, &stat, mayHaveCA)
	case unix.S_IFIFO:
		m.kind = tarPipe
	case unix.S_IFLNK:
		m.kind = tarSymlink
		if m.link, err = os.Readlink(from); err != nil || mayHaveCA && s.leadsToCA(name) {
			return err
		}
	default: // a socket or a device, which an image does not keep
		return nil
	}
	return s.write(m, nil)
}

func (s *saver) descend(m member, l level) error {
	m.kind = tarFolder
	if _, planted := s.planted[m.name]; planted && !exists(s.image+m.name) {
		s.unsaid = append(s.unsaid, m)
		defer func() { s.unsaid = s.unsaid[:max(0, len(s.unsaid)-1)] }()
	} else if err := s.write(m, nil); err != nil {
		return err
	}
	return s.folder(m.name+"/", l)
}

func (s *saver) file(m member, from string, stat *unix.Stat_t, mayHaveCA bool) error {
	id := [2]uint64{stat.Dev, stat.Ino}
	if stat.Nlink > 1 {
		s.linked[m.name] = true
		s.moved = s.moved || s.job.SaveLayer && s.inherited(m.name)
	}
	if first, ok := s.first[id]; ok {
		m.kind, m.link = tarHardLink, first
		return s.write(m, nil)
	}
	f, err := os.Open(from)
	if err != nil {
		return err
	}
	defer f.Close()
	m.kind, m.size = tarFile, stat.Size
	var content io.Reader = f
	if mayHaveCA && m.size > 0 && m.size <= maxBundle {
		roots, err := io.ReadAll(f)
		if roots = bytes.ReplaceAll(roots, s.job.Tunnel, nil); err != nil || len(roots) == 0 {
			return err
		}
		m.size, content = int64(len(roots)), bytes.NewReader(roots)
	}
	if stat.Nlink > 1 {
		s.first[id] = m.name
	}
	return s.write(m, content)
}

func (s *saver) leadsToCA(link string) bool {
	target, err := os.Stat("/" + link)
	for _, anchor := range s.anchors {
		if err == nil && os.SameFile(anchor, target) {
			return true
		}
	}
	return false
}

func (s *saver) write(m member, content io.Reader) (err error) {
	for _, above := range s.unsaid {
		err = errors.Join(err, above.write(s.w, nil))
	}
	s.unsaid = nil
	s.written++
	return errors.Join(err, m.write(s.w, content))
}

func exists(path string) bool { return unix.Lstat(path, new(unix.Stat_t)) == nil }

// attributes returns the extended attributes of a file, such as its capabilities.
func attributes(path string) (found [][2]string, err error) {
	size, err := unix.Llistxattr(path, nil)
	if err != nil || size == 0 {
		return nil, wrap("list the attributes of", path, err)
	}
	buf := make([]byte, 64<<10) // the most that Linux allows of the list, or of a value
	if size, err = unix.Llistxattr(path, buf); err != nil {
		return nil, wrap("list the attributes of", path, err)
	}
	for name := range strings.SplitSeq(string(buf[:size]), "\x00") {
		if name == "" || strings.Contains(name, "=") { // a tar cannot hold such a name
			continue
		}
		if size, err = unix.Lgetxattr(path, name, buf); err != nil {
			return nil, wrap("read "+name+" of", path, err)
		}
		found = append(found, [2]string{name, string(buf[:size])})
	}
	return found, nil
}
