package agent

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"example.com/cordon/internal/sandbox/vm/disk/frame"
	"example.com/cordon/internal/sandbox/vm/wire"
)

// A comparison finds what changed in a working copy. It looks only where the
// overlay was written to, and itself writes nothing to the scratch disk.
type comparison struct {
	out     *frame.Writer
	deleted *bufio.Writer
	ignored func(folder string) bool // whether the host would drop a new folder; may be nil
	tip     string                   // the commit that comes back
	unsaid  []string                 // the folders above, which go on the disk only if something in them does
	a, b    [64 << 10]byte
}

func (w *workingCopy) collect(out *frame.Writer, ignored func(string) bool) error {
	c := &comparison{out: out, ignored: ignored, deleted: bufio.NewWriter(out.Stream(frame.Deleted)), tip: w.tip()}
	return errors.Join(c.folder(*w, "", false), c.deleted.Flush())
}

// folder compares one folder. If it was moved, itself or with one above it,
// even what was never written may differ from what was there before.
func (c *comparison) folder(w workingCopy, prefix string, moved bool) error {
	now, err1 := list(w.now)
	before, err2 := list(w.before)
	written, err3 := list(w.written)
	if err := errors.Join(err1, err2, err3); err != nil {
		return err
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(now)), maps.Keys(before))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		is, listed := now[name]
		was := before[name]
		if name == wire.Git && isFolder(written[name]) {
			if err := c.noteRefs(w.written, prefix); err != nil {
				return err
			}
		}
		if strings.EqualFold(name, wire.Git) || is != nil && was != nil && written[name] == nil && !moved {
			continue
		}
		if !frame.Fits(prefix + name) {
			if err := c.out.Add(frame.Record{Kind: frame.TooDeep, Section: frame.Work, Name: strings.TrimSuffix(prefix, "/")}, nil); err != nil {
				return err
			}
			continue
		}
		if listed && is == nil { // it is not gone
			if err := c.out.Failed(frame.Work, prefix+name, wrap("read", prefix+name, unix.EIO)); err != nil {
				return err
			}
			continue
		}
		if was == nil && isFolder(is) && c.ignored != nil && c.ignored(prefix+name) {
			continue
		}
		if isLeaf(was) && !isLeaf(is) {
			_, _ = c.deleted.WriteString(prefix + name + "\x00") // Flush has the error
		}
		// A folder that is now a file has only deletions, so the order on the disk holds.
		if isFolder(is) || isFolder(was) {
			err := c.descend(w, prefix, name, [3]fs.DirEntry{is, was, written[name]}, moved)
			if err := c.out.Failed(frame.Work, prefix+name, err); err != nil {
				return err
			}
		}
		if is == nil || is.IsDir() || c.same(w, is, was) {
			continue
		}
		for _, dir := range c.unsaid {
			if err := c.out.Add(frame.Record{Kind: frame.Folder, Section: frame.Work, Name: dir}, nil); err != nil {
				return err
			}
		}
		c.unsaid = nil
		if err := c.out.Entry(w.now, name, frame.Work, prefix); err != nil {
			return err
		}
	}
	return nil
}

func (c *comparison) descend(w workingCopy, prefix, name string, entries [3]fs.DirEntry, moved bool) error {
	for i, layer := range []**os.Root{&w.now, &w.before, &w.written} {
		if !isFolder(entries[i]) {
			*layer = nil
			continue
		}
		sub, err := (*layer).OpenRoot(name)
		if err != nil {
			return err
		}
		defer sub.Close()
		*layer = sub
	}
	c.unsaid = append(c.unsaid, prefix+name)
	err := c.folder(w, prefix+name+"/", moved || w.written == nil || redirected(w.written))
	c.unsaid = c.unsaid[:max(0, len(c.unsaid)-1)]
	return err
}

// noteRefs names the refs that were written in the .git of dir, but for a branch that is checked out at the top.
func (c *comparison) noteRefs(dir *os.Root, prefix string) error {
	return fs.WalkDir(dir.FS(), wire.Git+"/refs", func(name string, e fs.DirEntry, _ error) error { // there may be none
		name = prefix + strings.TrimPrefix(name, wire.Git+"/")
		if e == nil || !e.Type().IsRegular() || !frame.Fits(name) || strings.Contains(strings.ToLower(name+"/"), "/"+wire.Git+"/") {
			return nil
		}
		if c.tip != "" && prefix == "" && strings.HasPrefix(name, "refs/heads/") && resolve(dir, name) == c.tip {
			return nil
		}
		return c.out.Add(frame.Record{Kind: frame.Ref, Section: frame.Work, Name: name}, nil)
	})
}

// redirected reports whether a folder of the upper layer may have been renamed.
func redirected(dir *os.Root) bool {
	f, err := dir.Open(".")
	if err != nil {
		return true
	}
	defer f.Close()
	_, err = unix.Fgetxattr(int(f.Fd()), "trusted.overlay.redirect", nil)
	return !errors.Is(err, unix.ENODATA)
}

// list has nil for an entry that cannot be examined, such as a mount whose server has ended.
func list(dir *os.Root) (map[string]fs.DirEntry, error) {
	byName := map[string]fs.DirEntry{}
	if dir == nil {
		return byName, nil
	}
	names, err := frame.Names(dir)
	for _, name := range names {
		info, _ := dir.Lstat(name)
		byName[name] = fs.FileInfoToDirEntry(info)
	}
	return byName, err
}

func isFolder(e fs.DirEntry) bool { return e != nil && e.IsDir() }
func isLeaf(e fs.DirEntry) bool   { return e != nil && e.Type()&^fs.ModeSymlink == 0 }

// same reports whether a file or link is certainly as it was.
func (c *comparison) same(w workingCopy, is, was fs.DirEntry) bool {
	if !isLeaf(was) || is.Type() != was.Type() {
		return false
	}
	if is.Type() == fs.ModeSymlink {
		a, errA := w.now.Readlink(is.Name())
		b, errB := w.before.Readlink(is.Name())
		return errA == nil && errB == nil && a == b
	}
	infoA, errA := is.Info()
	infoB, errB := was.Info()
	if errA != nil || errB != nil || infoA.Size() != infoB.Size() || (infoA.Mode()&0o111 == 0) != (infoB.Mode()&0o111 == 0) {
		return false
	}
	a, errA := w.now.Open(is.Name())
	if errA != nil {
		return false
	}
	defer a.Close()
	b, errB := w.before.Open(is.Name())
	if errB != nil {
		return false
	}
	defer b.Close()
	for left := infoA.Size(); errA == nil && errB == nil; {
		if left == 0 {
			return true
		}
		n := min(left, int64(len(c.a)))
		_, errA = io.ReadFull(a, c.a[:n])
		_, errB = io.ReadFull(b, c.b[:n])
		if left -= n; !bytes.Equal(c.a[:n], c.b[:n]) {
			return false
		}
	}
	return false
}
