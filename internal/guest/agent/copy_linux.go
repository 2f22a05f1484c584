package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"example.com/cordon/internal/sandbox/vm/disk/frame"
	"example.com/cordon/internal/sandbox/vm/wire"
)

// This file moves files in and out of a lasting machine, while it runs.

// send writes frames to the host, as for an output disk.
func (s *sandbox) send(job *wire.Job, to io.Writer, fill func(*frame.Writer) error) error {
	out := frame.NewWriter(to, job.OutSize)
	out.Salvage(frame.Salvage{Limit: job.Salvage, Admit: roomFor(s.hidden + scratchDir), Times: true})
	if err := fill(out); err != nil && !errors.Is(err, frame.ErrFull) { // which the End tells of
		return err
	}
	return out.Close(frame.End{})
}

func (s *sandbox) changes(job *wire.Job, files stdio) error {
	ignored := func(folder string) bool {
		var verdict [1]byte
		if _, err := io.WriteString(files.err, folder); err == nil {
			_, _ = io.ReadFull(files.in, verdict[:]) // or the next frame fails too
		}
		return verdict[0] != 0
	}
	return s.send(job, files.out, func(out *frame.Writer) error {
		return errors.Join(s.work.collect(out, ignored), s.work.collectCommits(out))
	})
}

func (s *sandbox) get(job *wire.Job, to io.Writer) error {
	source, err := filepath.EvalSymlinks(s.own.locate(job.Command[0]))
	if err != nil {
		return err
	}
	info, err := os.Stat(source)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return s.send(job, to, func(out *frame.Writer) error { return out.Tree(frame.Out, source) })
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a file or a folder", source)
	}
	f, err := os.Open(source)
	if err != nil {
		return err
	}
	defer f.Close()
	record := frame.Record{Kind: frame.File, Section: frame.Lone, Name: path.Base(source), Size: info.Size()}
	if info.Mode()&0o111 != 0 {
		record.Kind = frame.Executable
	}
	return s.send(job, to, func(out *frame.Writer) error { return out.Add(record, f) })
}

// put writes the one entry of frames at target or, if that is a folder, as name in it. It replaces files.
func (c *command) put(target, name string, frames io.Reader) error {
	target = c.locate(target)
	if info, err := os.Stat(target); err == nil && info.IsDir() || strings.HasSuffix(target, "/") {
		target = path.Join(target, name)
	}
	if err := c.makeFolder(path.Dir(target)); err != nil {
		return err
	}
	for r := frame.NewStreamReader(frames); ; {
		record, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if _, rest, _ := strings.Cut(record.Name, "/"); err == nil {
			err = c.place(path.Join(target, rest), record.Kind, r)
		}
		if err != nil {
			return err
		}
	}
}

// place makes one entry, for the user.
func (a account) place(name string, kind frame.Kind, content io.Reader) error {
	switch kind {
	case frame.Folder:
		return a.makeFolder(name)
	case frame.Link:
		return a.replace(name, os.ModeSymlink, content)
	case frame.Executable:
		return a.replace(name, 0o755, content)
	}
	return a.replace(name, 0o644, content)
}

// temporary starts the name of what is still being written.
const temporary = ".cordon-"

// replace makes a file or a link, for the user. One that it replaces stays whole until the new one is.
func (a account) replace(name string, mode os.FileMode, content io.Reader) error {
	f, err := os.CreateTemp(folderOf(name), temporary)
	if err != nil {
		return wrap("write", name, errors.Unwrap(err))
	}
	defer os.Remove(f.Name())
	own := func() error { return os.Lchown(f.Name(), int(a.uid), int(a.gid)) }
	if mode == os.ModeSymlink {
		target, problem := io.ReadAll(content)
		err = cmp.Or(problem, os.Remove(f.Name()), os.Symlink(string(target), f.Name()), own())
	} else {
		err = cmp.Or(pass(f, content), own(), f.Chmod(mode)) // in this order, since a new owner clears setuid
	}
	if err := cmp.Or(err, f.Close()); err != nil {
		return err
	}
	return wrap("write", name, unix.Rename(f.Name(), name))
}

// folderOf is path.Dir for an absolute name that may have ".." after a link.
func folderOf(name string) string { return name[:max(strings.LastIndex(name, "/"), 1)] }
