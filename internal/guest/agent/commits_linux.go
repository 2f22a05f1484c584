package agent

import (
	"io/fs"
	"os"
	"path"
	"strings"

	"example.com/cordon/internal/sandbox/vm/disk/frame"
	"example.com/cordon/internal/sandbox/vm/wire"
)

// collectCommits writes the commit that is checked out and the new files of
// .git/objects, if that commit is another than at first. The host judges them.
func (w *workingCopy) collectCommits(out *frame.Writer) error {
	tip := w.tip()
	if tip == "" || tip == resolve(w.before, "HEAD") {
		return nil
	}
	if err := out.Add(frame.Record{Kind: frame.File, Section: frame.Commits, Name: "HEAD", Size: int64(len(tip))}, strings.NewReader(tip)); err != nil {
		return err
	}
	return out.Failed(frame.Commits, "objects", w.newObjects(out, "objects"))
}

func (w *workingCopy) newObjects(out *frame.Writer, name string) error {
	if err := out.Add(frame.Record{Kind: frame.Folder, Section: frame.Commits, Name: name}, nil); err != nil {
		return err
	}
	dir, err := w.now.OpenRoot(wire.Git + "/" + name + "/.") // so that a pipe fails, and does not block
	if err != nil {
		return err
	}
	defer dir.Close()
	names, err := frame.Names(dir)
	for _, base := range names {
		if err != nil {
			break
		}
		// An object's name tells its content, so one that was there is the same, even if git touched it.
		if _, lacked := w.before.Lstat(path.Join(wire.Git, name, base)); name != "objects" && lacked != nil {
			err = out.Entry(dir, base, frame.Commits, name+"/")
		} else if name == "objects" && (len(base) == 2 || base == "pack") {
			err = w.newObjects(out, name+"/"+base)
		}
	}
	return err
}

// tip returns the commit that is checked out, or "" if the copy had no repository at its top.
func (w *workingCopy) tip() string {
	if _, err := w.before.Lstat(wire.Git); err != nil {
		return ""
	}
	return resolve(w.now, "HEAD")
}

// resolve returns what a ref names in the repository at dir, or "". The image may have no git.
func resolve(dir *os.Root, ref string) string {
	const maxLinks, maxID = 5, 64
	for range maxLinks {
		value := strings.TrimSpace(readGit(dir, ref))
		if next, ok := strings.CutPrefix(value, "ref: "); ok {
			ref = next
			continue
		}
		if value == "" {
			before, _, found := strings.Cut(readGit(dir, "packed-refs"), " "+ref+"\n")
			if found {
				value = before[strings.LastIndexByte(before, '\n')+1:]
			}
		}
		return value[:min(len(value), maxID)]
	}
	return ""
}

// readGit returns a file in the .git of dir, or "" if it is not a plain one of a likely size.
func readGit(dir *os.Root, name string) string {
	name = wire.Git + "/" + name
	if info, err := dir.Lstat(name); err != nil || !info.Mode().IsRegular() || info.Size() > 32<<20 {
		return ""
	}
	data, _ := fs.ReadFile(dir.FS(), name)
	return string(data)
}
