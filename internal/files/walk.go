package files

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.com/cordon/internal/filename"
	"example.com/cordon/internal/text"
)

// An Entry is a file, folder or link in a walk.
type Entry struct {
	// Name is slash-separated, within the folder walked. For a lone file it is ".".
	Name string
	// Mode is 0o644 or 0o755 for a file, fs.ModeDir|0o755 or fs.ModeSymlink|0o777.
	Mode fs.FileMode
	Size int64  // of a file
	Link string // the target of a link, which stays inside
	// Time is when it was modified, or zero unless the Filter keeps times.
	Time time.Time
	// Open opens a file, during the visit.
	Open func() (*os.File, error)
}

// Walk visits what h holds, in sorted order with each folder before its
// content, and without the folder itself. It follows no link. Devices, sockets,
// pipes and links that lead out are left out with a notice, and so is whatever
// f does not let in of the caller's own files. visit may return fs.SkipDir.
func (f Filter) Walk(ctx context.Context, h Handle, visit func(Entry) error) error {
	info, err := os.Stat(h.Path())
	if err != nil {
		return err
	}
	if info.Mode().IsRegular() {
		return visit(Entry{Name: ".", Mode: fileMode(info), Size: info.Size(), Time: f.timeOf(info), Open: func() (*os.File, error) { return os.Open(h.Path()) }})
	}
	root, err := os.OpenRoot(h.Path())
	if err != nil {
		return err
	}
	defer root.Close()
	f.Exclude = throughLinks(f.Exclude)
	w := walker{Filter: f, ctx: ctx, top: h, visit: visit, left: map[string][]string{}}
	defer w.report()
	if full := filepath.ToSlash(h.Path()); secretShaped(full) && matchesAbove(f.Include, h.Path()) {
		return w.folder(root, ".", included)
	}
	return w.folder(root, ".", ordinary)
}

type walker struct {
	Filter
	ctx   context.Context
	top   Handle
	visit func(Entry) error
	left  map[string][]string // by reason
	// withheld are the secret folders on the way here. They are visited only once something in them is.
	withheld []string
}

// A standing is what the lint makes of a path.
type standing int

const (
	secret   standing = iota // it is, or is in, something secret-shaped
	ordinary                 // it is not
	included                 // it is, and the caller let that in
)

const (
	leftSecret  = "that look like secrets (--include lets one in)"
	leftLink    = "that are links leading out of it"
	leftSpecial = "that are devices, pipes or sockets"
)

// folder walks the open folder at prefix.
func (w *walker) folder(dir *os.Root, prefix string, within standing) error {
	names, err := sortedNames(dir, ".")
	if err != nil {
		return fmt.Errorf("%s: %w", filepath.Join(w.top.Path(), prefix), err)
	}
	for _, base := range names {
		if err := w.ctx.Err(); err != nil {
			return err
		}
		if err := w.entry(dir, base, path.Join(prefix, base), within); err != nil {
			return err
		}
	}
	return nil
}

// sortedNames keeps only names: ReadDir in a Root would also stat every entry, and hold all that.
func sortedNames(tree Tree, dir string) ([]string, error) {
	f, err := tree.Open(dir)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	names, err := f.Readdirnames(0)
	slices.Sort(names)
	return names, err
}

// judge gives the standing of name, from that of its folder.
func (w *walker) judge(name string, within standing) standing {
	// The top's own name counts, for a pair such as .config/gcloud.
	if !w.top.IsGiven() || within == included || within == ordinary && !secretShaped(filepath.Base(w.top.Path())+"/"+name) {
		return within
	}
	if matches(w.Include, w.top.Path(), name) {
		return included
	}
	return secret
}

// show visits e, after the folders that were withheld on the way to it.
func (w *walker) show(e Entry) error {
	for ; len(w.withheld) > 0; w.withheld = w.withheld[1:] {
		if err := w.visit(Entry{Name: w.withheld[0], Mode: fs.ModeDir | 0o755}); err != nil {
			return err
		}
	}
	return w.visit(e)
}

func (w *walker) descend(dir *os.Root, name string, info fs.FileInfo, is standing) error {
	if is == secret {
		w.withheld = append(w.withheld, name)
		defer func() { w.withheld = w.withheld[:max(0, len(w.withheld)-1)] }()
	} else if err := w.show(Entry{Name: name, Mode: fs.ModeDir | 0o755, Time: w.timeOf(info)}); err != nil {
		return err
	}
	sub, err := dir.OpenRoot(path.Base(name))
	if err != nil {
		return fmt.Errorf("%s: %w", filepath.Join(w.top.Path(), name), err)
	}
	defer sub.Close()
	return w.folder(sub, name, is)
}

func (w *walker) entry(dir *os.Root, base, name string, within standing) error {
	if w.top.IsGiven() && matches(w.Exclude, w.top.Path(), name) {
		return nil
	}
	info, err := dir.Lstat(base)
	if err != nil {
		return fmt.Errorf("%s: %w", filepath.Join(w.top.Path(), name), err)
	}
	is := w.judge(name, within)
	if is == secret && (!info.IsDir() || len(w.Include) == 0) {
		w.left[leftSecret] = append(w.left[leftSecret], name)
		return nil
	}
	switch {
	case info.Mode().IsRegular():
		return w.show(Entry{Name: name, Mode: fileMode(info), Size: info.Size(), Time: w.timeOf(info), Open: func() (*os.File, error) { return dir.Open(base) }})
	case info.IsDir():
		if err := w.descend(dir, name, info, is); err != fs.SkipDir { //nolint:errorlint // as in fs.WalkDir
			return err
		}
		return nil
	case info.Mode().Type() != fs.ModeSymlink:
		w.left[leftSpecial] = append(w.left[leftSpecial], name)
		return nil
	}
	target, err := dir.Readlink(base)
	if err != nil {
		return err
	}
	if target = filepath.ToSlash(target); !LinkStaysInside(name, target) {
		w.left[leftLink] = append(w.left[leftLink], name)
		return nil
	}
	return w.show(Entry{Name: name, Mode: fs.ModeSymlink | 0o777, Link: target, Time: w.timeOf(info)})
}

func (w *walker) report() {
	where := "the output"
	if w.top.IsGiven() {
		where = w.top.Path()
	}
	for _, reason := range []string{leftSecret, leftLink, leftSpecial} {
		if names := w.left[reason]; names != nil {
			w.notice("left out of %s, paths %s: %s", where, reason, Some(names))
		}
	}
}

// Some lists the first few of names, and counts the rest.
func Some(names []string) string {
	const most = 10
	if len(names) > most {
		names = append(names[:most:most], fmt.Sprint(len(names)-most, " more"))
	}
	return text.List(names)
}

func (f Filter) timeOf(info fs.FileInfo) time.Time {
	if !f.Times {
		return time.Time{}
	}
	return info.ModTime()
}

func fileMode(info fs.FileInfo) fs.FileMode {
	if info.Mode()&0o111 != 0 {
		return 0o755
	}
	return 0o644
}

// LinkStaysInside reports whether a link at name, whose folders are all real,
// cannot lead out of the tree, whatever other such links it goes through. It
// may climb only at its start: after a link, ".." could be anywhere.
func LinkStaysInside(name, target string) bool {
	parts := slices.DeleteFunc(strings.Split(target, "/"), func(part string) bool { return part == "" || part == "." })
	up := 0
	for up < len(parts) && parts[up] == ".." {
		up++
	}
	return target != "" && !path.IsAbs(target) && filepath.VolumeName(target) == "" && !strings.ContainsAny(target, "\\\x00") &&
		up <= strings.Count(name, "/") && !slices.ContainsFunc(parts[up:], func(part string) bool { return part == ".." || !filename.Host.Holds(part) })
}
