package frame

import (
	"bytes"
	"encoding/binary"
	"io/fs"
	"os"
	"slices"
	"strings"
)

// A Salvage has a Writer leave out an entry that it cannot take, with a note, so that the others come back.
type Salvage struct {
	Limit int64                  // the most content that the host accepts
	Admit func(fs.FileInfo) bool // whether there is room for a file that is within Limit
	Times bool                   // whether each file has a Time
}

// Salvage applies s from now on. It must come before any entry, and after the command's streams.
func (w *Writer) Salvage(s Salvage) { w.salvage = &s }

// Failed returns err, the error in reading the named entry. A Writer that salvages notes it instead.
func (w *Writer) Failed(section, name string, err error) error {
	if err == nil || w.salvage == nil || name == "" {
		return err
	}
	return w.Add(Record{Kind: Unreadable, Section: section, Name: name}, nil) // which fails too, if the fault is the disk's
}

// Tree writes what the folder dir holds as a section. It follows no link in it.
func (w *Writer) Tree(section, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return w.folder(root, section, "")
}

// Names lists a folder in the order of the disk. Unlike ReadDir, it does not fail for one bad entry.
func Names(dir *os.Root) ([]string, error) {
	f, err := dir.Open(".")
	if err != nil {
		return nil, err
	}
	defer f.Close()
	names, err := f.Readdirnames(0)
	slices.Sort(names)
	return names, err
}

func (w *Writer) folder(dir *os.Root, section, prefix string) error {
	names, err := Names(dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := w.Entry(dir, name, section, prefix); err != nil {
			return err
		}
	}
	return nil
}

// Entry writes an entry of dir with all that it holds. Its name in the section
// starts with prefix, which is empty or ends in a slash.
func (w *Writer) Entry(dir *os.Root, name, section, prefix string) error {
	r := Record{Section: section, Name: prefix + name}
	if !Fits(r.Name) {
		return w.Add(Record{Kind: TooDeep, Section: section, Name: strings.TrimSuffix(prefix, "/")}, nil)
	}
	return w.Failed(section, r.Name, w.entry(dir, name, r))
}

func (w *Writer) entry(dir *os.Root, name string, r Record) error {
	info, err := dir.Lstat(name)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		sub, err := dir.OpenRoot(name)
		if err != nil {
			return err
		}
		defer sub.Close()
		r.Kind = Folder
		if err := w.Add(r, nil); err != nil {
			return err
		}
		return w.folder(sub, r.Section, r.Name+"/")
	case info.Mode().Type()&^fs.ModeSymlink != 0:
		r.Kind = Special
	case w.salvage != nil && (info.Size() > w.salvage.Limit-w.used || info.Mode().IsRegular() && !w.salvage.Admit(info)):
		r.Kind = NoRoom
	case info.Mode().IsRegular():
		return w.file(dir, name, info, r)
	default:
		target, err := dir.Readlink(name)
		if err != nil {
			return err
		}
		r.Kind, r.Size = Link, int64(len(target))
		return w.Add(r, strings.NewReader(target))
	}
	return w.Add(r, nil)
}

func (w *Writer) file(dir *os.Root, name string, info fs.FileInfo, r Record) error {
	f, err := dir.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	if info.Mode()&(fs.ModeSetuid|fs.ModeSetgid) != 0 {
		if err := w.Add(Record{Kind: SetID, Section: r.Section, Name: r.Name}, nil); err != nil {
			return err
		}
	}
	r.Kind, r.Size = File, info.Size()
	if info.Mode()&0o111 != 0 {
		r.Kind = Executable
	}
	if err := w.Add(r, f); err != nil || w.salvage == nil || !w.salvage.Times {
		return err
	}
	written := binary.LittleEndian.AppendUint64(nil, uint64(info.ModTime().UnixNano()))
	return w.Add(Record{Kind: Time, Section: r.Section, Size: timeSize}, bytes.NewReader(written))
}
