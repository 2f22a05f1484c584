package worktree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"example.com/cordon/internal/filename"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/gitobject"
)

// checkCommits holds the new commits up to tip, which are meant for the folder
// dir, to the rules for changed files and to more. It also returns the files that they write.
func checkCommits(ctx context.Context, dir string, known, offered *gitobject.Store, tip gitobject.ID, more func(gitobject.Change) error) (*gitobject.History, []string, error) {
	links, written := map[string]bool{}, map[string]bool{}
	h, err := gitobject.Check(ctx, known, offered, tip, func(ch gitobject.Change) error {
		switch {
		case ch.Mode == "":
		case !writable(ch.Path):
			return errors.New("the name is reserved, or this system cannot hold it")
		case ch.Mode == gitobject.Link && !linkAllowed(ch.Path, ch.Target):
			return errLinkLeaves
		case ch.Mode == gitobject.Link:
			links[ch.Path] = true
			fallthrough
		case ch.Mode != gitobject.Folder:
			written[ch.Path] = true
		}
		return more(ch)
	})
	if err != nil {
		return nil, nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(links)) {
		if err := cmp.Or(follow(h, dir, name, false), follow(h, dir, name, true)); err != nil {
			return nil, nil, fmt.Errorf("%.200q: %w", name, err)
		}
	}
	return h, slices.Sorted(maps.Keys(written)), nil
}

var errLinkLeaves = errors.New("it is a link that leads out of the folder, or into a git folder")

// follow is checkLinks for a path as it would be, were the last commit of h checked out in dir,
// on a filesystem that folds case or on one that does not.
func follow(h *gitobject.History, dir, name string, folds bool) (err error) {
	has := func(name string) bool {
		is, err := h.Mode(name)
		return is != "" || err != nil
	}
	for at, links := ".", 0; name != "" && links < maxLinks; {
		var part, target string
		part, name, _ = strings.Cut(name, "/")
		next := path.Join(at, part)
		if folds && next != "." {
			if next, err = h.Respell(next); err != nil {
				return err
			}
		}
		is, err := h.Mode(next)
		switch {
		case err != nil:
			return err
		case isGitDir(filepath.Join(dir, next)), is == gitobject.Folder && has(next+"/HEAD") && has(next+"/objects") && has(next+"/refs"):
			return errLinkLeaves
		case is == gitobject.Link:
			content, err := h.Content(next)
			if target = string(content); err != nil {
				return err
			}
		case is == "":
			target, _ = os.Readlink(filepath.Join(dir, next)) // or it is no link
		}
		if target = filepath.ToSlash(target); target == "" {
			at = next
		} else if name, links = target+"/"+name, links+1; !linkAllowed(next, target) {
			return errLinkLeaves
		}
	}
	return nil
}

// rules returns the rules of sift that depend on what was copied. A commit that breaks one is refused.
func (c *Stage) rules() func(gitobject.Change) error {
	spell := func(name string) string { return name }
	if c.history.foldsCase {
		spell = filename.Fold
	}
	scopes, left := maps.Clone(c.folders), map[string]bool{}
	for name := range c.left {
		left[spell(name)] = true
	}
	return func(ch gitobject.Change) error {
		if left[spell(ch.Path)] {
			return errors.New("it was left out of the copy")
		}
		if ch.Mode == "" {
			return nil
		}
		parent, base, folder := scopes[path.Dir(ch.Path)], path.Base(ch.Path), ch.Mode == gitobject.Folder
		e := files.Entry{Name: ch.Path}
		if folder {
			if e.Mode = fs.ModeDir; scopes[ch.Path] == nil {
				scopes[ch.Path] = new(parent.child(base))
			}
		}
		if ch.Added && parent.ignores(base, folder) && !c.included(e) {
			return errors.New("git ignores it (--include lets it come back)")
		}
		return nil
	}
}
