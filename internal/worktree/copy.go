// Package worktree lets a guest work on a copy of a folder, keeps what it
// changed, and later shows those changes or writes them to the folder.
//
// The folder and the guest's changes are both untrusted, so git is never run.
package worktree

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/value"
)

// A Stage is the copy of a folder that a guest starts from. Save compares with
// it, so Dir must stay as it is until then.
type Stage struct {
	Dir string

	source  string
	include []string          // patterns for ignored paths that count all the same
	typed   []string          // the same, as paths from the working folder of Copy
	files   map[string]state  // files and links, without digests
	folders map[string]*scope // "." too
	left    map[string]bool   // the topmost paths that the source has and the copy lacks
	history *repository       // the one at the top, if the guest gets its history
	lasting bool              // what does not come back stays in a sandbox
}

// Copy stages in the folder into what a guest may see of dir: all that is not
// ignored or stopped by filter, and for each repository a new .git that has its
// history and nothing else. The result needs no more filtering.
func Copy(ctx context.Context, dir string, filter files.Filter, into string) (*Stage, error) {
	if err := filter.Check(); err != nil {
		return nil, err
	}
	filter.Anywhere = true // the caller named it
	handle, err := filter.Admit(value.Dir, "", dir)
	if err != nil {
		return nil, err
	}
	source := files.Handle(handle).Path()
	if isGitDir(source) || underGit(filepath.ToSlash(source)) {
		return nil, fault.Invalid("%s is git's own folder: give a work tree instead", dir)
	}
	if err := os.MkdirAll(into, 0o755); err != nil {
		return nil, err
	}
	c := copier{
		Stage:  &Stage{Dir: into, source: source, include: filter.Include, files: map[string]state{}, folders: map[string]*scope{}, left: map[string]bool{}},
		filter: filter, folderTimes: map[string]time.Time{},
		notice: orSilence(filter.Notice),
	}
	for _, pattern := range c.include {
		typed, err := filepath.Abs(pattern)
		if err != nil {
			return nil, err
		}
		c.typed = append(c.typed, typed)
	}
	if err := c.run(ctx); errors.Is(err, fs.ErrPermission) {
		return nil, fault.Invalid("cannot copy %s: %w; make it readable, or leave it out with --exclude", dir, err)
	} else if err != nil {
		return nil, fmt.Errorf("cannot copy %s: %w", dir, err)
	}
	return c.Stage, nil
}

func orSilence(notice func(string, ...any)) func(string, ...any) {
	if notice == nil {
		return func(string, ...any) {}
	}
	return notice
}

type copier struct {
	*Stage
	filter files.Filter
	notice func(string, ...any)
	self   fs.FileInfo // of Dir, which may lie in the source
	user   *user
	global []rule   // the user's excludes
	tops   []string // the folders whose .git the filter let through

	folderTimes map[string]time.Time
	differences []string // between git in the guest and on the host
}

func (c *copier) run(ctx context.Context) (err error) {
	if c.self, err = os.Stat(c.Dir); err != nil {
		return err
	}
	top, gitDir := repositoryAbove(c.source), ""
	if top != "" {
		gitDir, _, _ = gitDirs(top) // or it has none
	}
	if c.user, err = readUser(gitDir); err != nil {
		return err
	}
	c.global = parseRules("", c.user.excludes)
	above, err := c.scopeAbove(top)
	if err != nil {
		return err
	}
	if err := c.enter(".", above); err != nil {
		return err
	}
	if err := c.filter.Walk(ctx, files.Given(c.source), c.visit); err != nil {
		return err
	}
	for _, name := range c.tops {
		if err := c.repository(ctx, name); err != nil {
			return err
		}
	}
	if slices.Sort(c.differences); c.tops != nil && c.differences != nil {
		c.notice("git in the guest differs: %s", strings.Join(slices.Compact(c.differences), "; "))
	}
	for name, modified := range c.folderTimes { // now that nothing more is added to them
		if err := os.Chtimes(filepath.Join(c.Dir, name), modified, modified); err != nil {
			return err
		}
	}
	if s := c.folders["."]; s.repo != nil && s.prefix != "" {
		c.notice("%s is only part of a repository, so git in the guest has one commit in place of the history", c.source)
		return snapshot(ctx, c.Dir)
	}
	return nil
}

// scopeAbove returns the rules that the folders above the source, up to the work tree top, lay on it.
func (c *copier) scopeAbove(top string) (scope, error) {
	alone := scope{rules: [][]rule{c.global}}
	if top == "" || top == c.source {
		return alone, nil
	}
	rest, err := filepath.Rel(top, c.source)
	if err != nil {
		return alone, err
	}
	s := alone
	for base := range strings.SplitSeq(filepath.ToSlash(rest), "/") {
		if s, err = s.read(top, c.global); err != nil {
			return alone, err
		}
		if s.ignores(base, true) {
			return alone, nil // the repository has nothing to do with it
		}
		s, top = s.child(base), filepath.Join(top, base)
	}
	return s, nil
}

// enter reads a folder's rules, and counts all in it as left out until it is copied.
func (c *copier) enter(name string, s scope) error {
	dir := filepath.Join(c.source, name)
	s, err := s.read(dir, c.global)
	if err != nil {
		return err
	}
	c.folders[name] = &s
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		c.left[path.Join(name, entry.Name())] = true
	}
	return err
}

func (c *copier) visit(e files.Entry) error {
	parent, base := c.folders[path.Dir(e.Name)], path.Base(e.Name)
	if base == ".git" && parent != nil && parent.repo != nil {
		c.tops = append(c.tops, path.Dir(e.Name))
	}
	if parent == nil || !c.wanted(e, parent) {
		return skip(e)
	}
	delete(c.left, e.Name)
	to := filepath.Join(c.Dir, e.Name)
	switch e.Mode.Type() {
	case fs.ModeDir:
		c.folderTimes[e.Name] = e.Time
		return errors.Join(os.Mkdir(to, 0o755), c.enter(e.Name, parent.child(base)))
	case fs.ModeSymlink:
		c.files[e.Name] = state{Mode: modeLink}
		return os.Symlink(filepath.FromSlash(e.Link), to)
	default:
		c.files[e.Name] = state{Mode: modeOf(e.Mode)}
		if base == ".gitattributes" {
			if data, _ := readPlain(c.source, e.Name, maxSettings); hasFilter(data) { // copyFile has the error
				c.differences = append(c.differences, filtered)
			}
		}
		return copyFile(e, c.source, c.Dir)
	}
}

func (c *copier) wanted(e files.Entry, parent *scope) bool {
	base := path.Base(e.Name)
	if !writable(e.Name) || parent.ignores(base, e.Mode.IsDir()) && !c.included(e) {
		return false
	}
	if !e.Mode.IsDir() {
		return true
	}
	dir := filepath.Join(c.source, e.Name)
	if isGitDir(dir) && !parent.tracks(base) {
		c.notice("left out %s, which is a git folder under another name", dir)
		return false
	}
	info, err := os.Stat(dir)
	return err != nil || !os.SameFile(info, c.self)
}

// included reports whether --include names e, a folder above it, or a path in it.
func (c *Stage) included(e files.Entry) bool {
	inside := func(pattern string) bool {
		return strings.HasPrefix(path.Clean(filepath.ToSlash(pattern)), e.Name+"/") ||
			strings.HasPrefix(pattern, filepath.Join(c.source, e.Name)+string(filepath.Separator))
	}
	// Without a folder, Covers does not depend on where this process works.
	return files.Covers(c.include, "", e.Name) || files.Covers(c.typed, c.source, e.Name) ||
		e.Mode.IsDir() && (slices.ContainsFunc(c.include, inside) || slices.ContainsFunc(c.typed, inside))
}

func skip(e files.Entry) error {
	if e.Mode.IsDir() {
		return fs.SkipDir
	}
	return nil
}

// copyFile copies e, of a walk of the folder source, to the same place in the folder into.
func copyFile(e files.Entry, source, into string) error {
	from, err := e.Open()
	if err != nil {
		return fmt.Errorf("%s: %w", filepath.Join(source, e.Name), err)
	}
	defer from.Close()
	to := filepath.Join(into, e.Name)
	f, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, e.Mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, from)
	return errors.Join(err, f.Chmod(e.Mode), f.Close(), os.Chtimes(to, e.Time, e.Time)) // a zero time changes nothing
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}
