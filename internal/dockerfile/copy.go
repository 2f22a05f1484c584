package dockerfile

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"example.com/cordon/internal/fault"
)

// Limits on one COPY, which are those of an image.
const (
	maxEntries = 1 << 20
	maxPath    = 4095
)

// runsOwn are the top folders that a VM replaces with its own.
var runsOwn = []string{"in", "out", "task", "proc", "sys", "dev"}

// A copying makes the layer of a COPY or, with nothing to copy, of a WORKDIR.
type copying struct {
	*builder
	from     []found
	to       string
	toFolder bool   // whether to is spelt as one
	owner    string // USER[:GROUP], or "" for root
	mode     *int64 // in place of each file's own

	uid, gid int
	entries  map[string]entry // by path in the image, with no link in it
	visited  int
	changed  bool
}

// An entry is one member of the layer.
type entry struct {
	*tar.Header
	from string // the source of a file's content
}

func (b *builder) copy(s *step, words []string) (func(context.Context) error, error) {
	flags, err := b.variables.expand(s.flags["--chown"], s.flags["--chmod"])
	if err != nil {
		return nil, err
	}
	to := words[len(words)-1]
	c := &copying{builder: b, to: within(s.settings.Dir, to), toFolder: strings.HasSuffix(to, "/") || path.Base(to) == ".", owner: flags[0]}
	if s.flags["--chmod"] != "" {
		mode, err := strconv.ParseUint(flags[1], 8, 12)
		if err != nil {
			return nil, fault.Invalid("--chmod=%.40s is not supported: write an octal mode, such as 755", flags[1])
		}
		c.mode = new(int64(mode))
	}
	for _, typed := range words[:len(words)-1] {
		all, err := b.source.find(typed)
		if err != nil {
			return nil, err
		}
		if c.from = append(c.from, all...); len(c.from) > maxMatches {
			return nil, fault.Invalid("it has more than the limit of %d sources", maxMatches)
		}
	}
	if c.from == nil {
		b.Events.Notice("warning: %s: COPY matches no file", s.where)
		return nil, nil
	}
	return c.do, nil
}

func (c *copying) do(ctx context.Context) (err error) {
	c.entries = map[string]entry{}
	defer clear(c.entries)
	if c.uid, c.gid, err = c.findOwner(ctx, c.owner); err != nil {
		return err
	}
	to, there, err := c.resolve(ctx, c.to)
	if err != nil {
		return err
	}
	into := c.toFolder || isFolder(there)
	if !into && len(c.from) > 1 {
		return fault.Invalid("with several sources, the destination must be a folder: end it with /")
	}
	if into {
		err = c.makeFolder(ctx, to)
	}
	for _, f := range c.from {
		switch {
		case err != nil:
		case f.kind.IsDir():
			err = c.addContents(ctx, f.real, to)
		case into:
			err = c.add(ctx, f.real, path.Join(to, path.Base(f.name)))
		default:
			err = c.add(ctx, f.real, to)
		}
	}
	if err != nil || !c.changed {
		return err
	}
	if c.from != nil && c.entries["/tmp"].Header != nil {
		c.Events.Notice("warning: what is copied to /tmp lasts only until the end of the next RUN")
	}
	return c.draft.Add(ctx, c.write)
}

func isFolder(h *tar.Header) bool { return h != nil && h.Typeflag == tar.TypeDir }

// lstat describes what the image will have at name, or returns nil.
func (c *copying) lstat(ctx context.Context, name string) (*tar.Header, error) {
	if e, ok := c.entries[name]; ok {
		return e.Header, nil
	}
	if len(name) > maxPath {
		return nil, fault.Invalid("the path %.100q… is too long", name)
	}
	return c.draft.Lstat(ctx, name)
}

// resolve follows the image's links, so that the layer names only real folders.
func (c *copying) resolve(ctx context.Context, name string) (string, *tar.Header, error) {
	name, err := follow(name, func(name string) (string, error) {
		h, err := c.lstat(ctx, name)
		if h == nil {
			return "", err
		}
		return h.Linkname, nil
	})
	if err != nil {
		return "", nil, err
	}
	h, err := c.lstat(ctx, name)
	return name, h, err
}

// makeFolder puts dir and the folders above it in the layer: as the image has them, or else new.
func (c *copying) makeFolder(ctx context.Context, dir string) error {
	if dir == "/" || isFolder(c.entries[dir].Header) {
		return nil
	}
	switch h, err := c.lstat(ctx, dir); {
	case err != nil:
		return err
	case h == nil:
		return c.put(ctx, dir, entry{Header: &tar.Header{Typeflag: tar.TypeDir, Mode: 0o755, ModTime: time.Unix(0, 0)}})
	case !isFolder(h):
		return fault.Invalid("the image's %.200q is not a folder", dir)
	default:
		c.entries[dir] = entry{Header: h}
		return c.makeFolder(ctx, path.Dir(dir))
	}
}

// put adds something new to the layer.
func (c *copying) put(ctx context.Context, name string, e entry) error {
	if top, _, _ := strings.Cut(name[1:], "/"); slices.Contains(runsOwn, top) {
		return fault.Invalid("/%s belongs to the VM, and an image cannot keep files there: choose another folder", top)
	}
	if strings.HasPrefix(path.Base(name), ".wh.") {
		return fault.Invalid("an image cannot hold %.200q: a name that starts with .wh. marks a deletion", name)
	}
	e.Uid, e.Gid = c.uid, c.gid
	c.entries[name], c.changed = e, true
	return c.makeFolder(ctx, path.Dir(name))
}

func (c *copying) addContents(ctx context.Context, from, to string) error {
	listing, err := c.source.list(from)
	if err == nil {
		err = c.makeFolder(ctx, to)
	}
	for _, name := range slices.Sorted(maps.Keys(listing)) {
		if err == nil {
			err = c.add(ctx, path.Join(from, name), path.Join(to, name))
		}
	}
	return err
}

// add copies a file, a folder, or a link as a link.
func (c *copying) add(ctx context.Context, from, to string) error {
	if c.visited++; c.visited > maxEntries {
		return fault.Invalid("it copies more than the limit of about a million files")
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	info, err := c.source.root.Lstat(local(from))
	if err != nil {
		return err
	}
	there, err := c.lstat(ctx, to)
	if err != nil {
		return err
	}
	h := &tar.Header{Mode: c.modeOf(info.Mode()), ModTime: info.ModTime().Truncate(time.Second)}
	switch info.Mode().Type() {
	case 0:
		h.Typeflag = tar.TypeReg
	case fs.ModeDir:
		h.Typeflag = tar.TypeDir
		to, there, err = c.resolve(ctx, to)
	case fs.ModeSymlink:
		h.Linkname, err = c.source.root.Readlink(local(from))
		h.Typeflag, h.Mode, h.Linkname = tar.TypeSymlink, 0o777, filepath.ToSlash(h.Linkname)
	default:
		c.Events.Notice("warning: %s is left out: it is not a file, a folder or a link", from[1:])
		return nil
	}
	if err == nil && there != nil && isFolder(there) != isFolder(h) {
		return fault.Invalid("%.200q cannot replace the image's %.200q: only one of them is a folder", from[1:], to)
	}
	if err == nil && to != "/" {
		err = c.put(ctx, to, entry{h, from})
	}
	if err != nil || !isFolder(h) {
		return err
	}
	return c.addContents(ctx, from, to)
}

func (c *copying) modeOf(own fs.FileMode) int64 {
	if c.mode != nil {
		return *c.mode
	}
	if runtime.GOOS == "windows" { // which cannot say what is a program
		return 0o755
	}
	mode := int64(own.Perm())
	for flag, bit := range map[fs.FileMode]int64{fs.ModeSetuid: 0o4000, fs.ModeSetgid: 0o2000, fs.ModeSticky: 0o1000} {
		if own&flag != 0 {
			mode |= bit
		}
	}
	return mode
}

func (c *copying) write(w *tar.Writer) (err error) {
	for _, name := range slices.Sorted(maps.Keys(c.entries)) {
		e := c.entries[name]
		if e.Name = name[1:]; e.Typeflag == tar.TypeReg {
			err = c.writeFile(w, e)
		} else {
			err = w.WriteHeader(e.Header)
		}
		if err != nil {
			return fmt.Errorf("%.200q: %w", name, err)
		}
	}
	return nil
}

func (c *copying) writeFile(w *tar.Writer, e entry) error {
	f, info, err := openRegular(c.source.root, local(e.from))
	if err != nil {
		return err
	}
	defer f.Close()
	e.Size = info.Size()
	if err := w.WriteHeader(e.Header); err != nil {
		return err
	}
	if _, err = io.CopyN(w, f, e.Size); errors.Is(err, io.EOF) {
		return fmt.Errorf("%s changed while it was read", f.Name())
	}
	return err
}
