package agent

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"example.com/cordon/internal/sandbox/vm/disk/frame"
	"example.com/cordon/internal/sandbox/vm/wire"
)

// maxBundle is the largest file that is searched for the run's CA.
const maxBundle = 4 << 20

// A saver writes the root as a tar, less what the run itself put there.
type saver struct {
	job          *wire.Job
	image, upper string            // the layers, each ending in a slash
	planted      map[string][]byte // what was written before the command; nil for a folder
	anchors      []fs.FileInfo     // those files that hold only the CA

	w      *bufio.Writer
	unsaid []member             // planted folders above, which are saved only if something in them is
	first  map[[2]uint64]string // the name of each file that has several, by device and inode
}

// newSaver notes what the tunnel has written. It is called before the command.
func newSaver(job *wire.Job, hidden string) (*saver, error) {
	s := &saver{
		job: job, image: hidden + lowerDir + "/", upper: hidden + scratchDir + "/upper/",
		planted: map[string][]byte{}, first: map[[2]uint64]string{},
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
	if err := s.folder(""); err != nil {
		return err
	}
	_, _ = s.w.Write(make([]byte, 2*tarBlock)) // Flush has the error
	return s.w.Flush()
}

func (s *saver) folder(prefix string) error {
	entries, err := os.ReadDir("./" + prefix)
	for _, entry := range entries {
		if err == nil {
			err = s.entry(prefix + entry.Name())
		}
	}
	return err
}

func (s *saver) entry(name string) error {
	from := name
	switch {
	case name == "in" || name == "task" || name == "out" || name == "lost+found" || name == "work" && s.job.Work:
		return nil
	case name == "etc/hosts" || name == "etc/hostname" || name == "etc/resolv.conf" || name == "etc/mtab" || s.planted[name] != nil && s.untouched(name):
		if from = s.image + name; !exists(from) {
			return nil
		}
	}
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
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		return s.descend(m)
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

func (s *saver) descend(m member) error {
	m.kind = tarFolder
	if _, planted := s.planted[m.name]; planted && !exists(s.image+m.name) {
		s.unsaid = append(s.unsaid, m)
		defer func() { s.unsaid = s.unsaid[:max(0, len(s.unsaid)-1)] }()
	} else if err := s.write(m, nil); err != nil {
		return err
	}
	switch m.name {
	case "proc", "sys", "dev", "tmp":
		return nil
	}
	return s.folder(m.name + "/")
}

func (s *saver) file(m member, from string, stat *unix.Stat_t, mayHaveCA bool) error {
	id := [2]uint64{stat.Dev, stat.Ino}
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
