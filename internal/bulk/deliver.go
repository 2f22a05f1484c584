package bulk

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"example.com/cordon/internal/fault"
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
	root, err := os.OpenRoot(o.Dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	d := delivery{root: root, next: map[string]int{}}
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
	if d.renamed != nil {
		o.Filter.notice("nothing in %s was overwritten: %s", o.Dir, Some(d.renamed))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot deliver the result to %s: %w", o.Dir, err)
	}
	return v, nil
}

type delivery struct {
	root    *os.Root
	next    map[string]int // the last number tried, by name
	renamed []string
}

// tree copies what h holds to top, and returns the name that top got.
func (d *delivery) tree(ctx context.Context, f Filter, h Handle, top string) (string, error) {
	info, err := os.Stat(h.Path())
	if err == nil && info.IsDir() && top != "." {
		top, err = d.place(top, Entry{Mode: fs.ModeDir}, false)
	}
	if err != nil {
		return "", err
	}
	folders := map[string]string{".": top} // where each one went
	err = f.Walk(ctx, h, func(e Entry) (err error) {
		if e.Name == "." {
			top, err = d.place(top, e, false)
			return err
		}
		name, err := d.place(path.Join(folders[path.Dir(e.Name)], portable(path.Base(e.Name))), e, true)
		if e.Mode.IsDir() {
			folders[e.Name] = name
		}
		return err
	})
	return top, err
}

// portable mends a name that this system would take for a device or a path, such as NUL on Windows.
func portable(name string) string {
	if _, err := filepath.Localize(name); err == nil || filepath.Separator == '/' {
		return name
	}
	return "_" + strings.NewReplacer(`\`, "_", ":", "_").Replace(name)
}

// place creates e under the first free form of want. If merge, a folder that is already there will do.
func (d *delivery) place(want string, e Entry, merge bool) (string, error) {
	for name := want; ; {
		err := d.create(name, e)
		if !errors.Is(err, fs.ErrExist) {
			if err == nil && name != want {
				d.renamed = append(d.renamed, fmt.Sprintf("the new %s is %s", want, name))
			}
			return name, err
		}
		if info, err := d.root.Lstat(name); err == nil && merge && info.IsDir() && e.Mode.IsDir() {
			return name, nil
		}
		d.next[want]++
		ext := path.Ext(want)
		if ext == path.Base(want) {
			ext = ""
		}
		name = fmt.Sprintf("%s.%d%s", strings.TrimSuffix(want, ext), d.next[want], ext)
	}
}

func (d *delivery) create(name string, e Entry) error {
	switch e.Mode.Type() {
	case fs.ModeDir:
		return d.root.Mkdir(name, 0o755)
	case fs.ModeSymlink:
		return d.root.Symlink(filepath.FromSlash(e.Link), name)
	}
	from, err := e.Open()
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := d.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, e.Mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(to, from)
	if err = errors.Join(err, to.Close()); err != nil {
		_ = d.root.Remove(name) // half a file is worse than none
	}
	return err
}
