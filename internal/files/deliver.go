package files

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/filename"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/value"
)

// An Out is the folder that the caller named for a result's files. Nothing is
// written outside it or through a link in it, and nothing in it is replaced: a
// new file whose name is taken gets a number, with a notice.
type Out struct {
	Dir    string
	Filter Filter
}

// Check makes the folder, so that a run is not wasted on one that cannot be written.
func (o Out) Check() error {
	err := os.MkdirAll(o.Dir, 0o777)
	if err == nil {
		var trial string
		if trial, err = os.MkdirTemp(o.Dir, ".cordon-"); err == nil {
			return os.Remove(trial)
		}
	}
	return fault.Invalid("cannot write to the output folder: %w", err)
}

// Deliver copies out the files and folders of a result, and returns the result
// with their new paths. A result that is one dir becomes the folder's content.
func (o Out) Deliver(ctx context.Context, t *value.Type, v value.Value) (value.Value, error) {
	if !In(t) {
		return v, nil
	}
	if o.Filter.Inline {
		return o.Filter.pack(ctx, t, v)
	}
	root, err := os.OpenRoot(o.Dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	d := delivery{root: root}
	done := map[string]string{}
	v, err = Rename(ctx, t, v, func(_ value.Kind, _, handle string) (string, error) {
		if done[handle] != "" {
			return done[handle], nil
		}
		top := filepath.Base(Handle(handle).Path())
		if t.Kind == value.Dir {
			top = "."
		}
		name, err := d.tree(ctx, o.Filter, Handle(handle), top)
		done[handle] = filepath.Join(o.Dir, name)
		return done[handle], err
	})
	if d.repositories != nil {
		o.Filter.notice("warning: %s now has %s, whose hooks and settings git would run on this machine, even for a shell's prompt", o.Dir, Some(d.repositories))
	}
	if d.renamed != nil {
		o.Filter.notice("nothing in %s was overwritten: %s", o.Dir, Some(d.renamed))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot deliver the result to %s: %w", o.Dir, err)
	}
	return v, nil
}

type delivery struct {
	root                  *os.Root
	names                 Namer
	renamed, repositories []string
}

// tree copies what h holds to top, and returns the name that top got.
func (d *delivery) tree(ctx context.Context, f Filter, h Handle, top string) (string, error) {
	info, err := os.Stat(h.Path())
	if err == nil && info.IsDir() && top != "." {
		top, err = d.place(ctx, ".", top, Entry{Mode: fs.ModeDir}, false)
	}
	if err != nil {
		return "", err
	}
	folders := map[string]string{".": top} // where each one went
	err = f.Walk(ctx, h, func(e Entry) (err error) {
		if e.Name == "." {
			top, err = d.place(ctx, ".", top, e, false)
			return err
		}
		name, err := d.place(ctx, folders[path.Dir(e.Name)], path.Base(e.Name), e, true)
		if e.Mode.IsDir() {
			folders[e.Name] = name
		}
		return err
	})
	return top, err
}

// place creates e in dir, under the first free form of want. If merge, a folder that is already there will do.
func (d *delivery) place(ctx context.Context, dir, want string, e Entry, merge bool) (string, error) {
	var staged string
	if e.Mode.IsRegular() { // half a file is worse than none, even after kill -9
		staged = path.Join(dir, store.TempPrefix+rand.Text())
		defer func() { _ = d.root.Remove(staged) }()
		if err := d.stage(ctx, staged, e); err != nil {
			return "", fmt.Errorf("%s: %w", path.Join(dir, want), err)
		}
		_ = d.root.Chtimes(staged, e.Time, e.Time) // the file matters more than its time, which if zero changes nothing
	}
	// Git obeys what is in such a folder, so none that exists is added to.
	repository := filename.IsGit(want)
	merge = merge && !repository
	name, err := d.names.Place(dir, want, func(name string) error {
		name = path.Join(dir, name)
		err := d.create(name, e, staged)
		if merge && e.Mode.IsDir() && errors.Is(err, fs.ErrExist) {
			if info, _ := d.root.Lstat(name); info != nil && info.IsDir() {
				return nil
			}
		}
		return err
	})
	if err == nil && name == want && repository {
		d.repositories = append(d.repositories, path.Join(dir, name))
	}
	if err == nil && name != want {
		d.renamed = append(d.renamed, fmt.Sprintf("the new %s is %s", path.Join(dir, want), path.Join(dir, name)))
	}
	return path.Join(dir, name), err
}

// create makes e, which if it is a file has been staged. It never replaces anything.
func (d *delivery) create(name string, e Entry, staged string) error {
	switch e.Mode.Type() {
	case fs.ModeDir:
		return d.root.Mkdir(name, 0o755)
	case fs.ModeSymlink:
		return d.root.Symlink(filepath.FromSlash(e.Link), name)
	}
	if err := d.root.Link(staged, name); err == nil || errors.Is(err, fs.ErrExist) {
		return err
	}
	// Some filesystems have no hard links. There the name is an empty file for a moment.
	claim, err := d.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, e.Mode)
	if err != nil {
		return err
	}
	claim.Close()
	if err = d.root.Rename(staged, name); err != nil {
		_ = d.root.Remove(name)
	}
	return err
}

// stage copies a file to a name that says it is unfinished.
func (d *delivery) stage(ctx context.Context, staged string, e Entry) error {
	from, err := e.Open()
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := d.root.OpenFile(staged, os.O_WRONLY|os.O_CREATE|os.O_EXCL, e.Mode)
	if err != nil {
		return err
	}
	for n := int64(1); n > 0 && err == nil; { // in pieces that the kernel copies, so that Ctrl-C is heard
		n, err = io.Copy(to, io.LimitReader(from, 16<<20))
		err = errors.Join(err, ctx.Err())
	}
	return errors.Join(err, to.Close())
}
