package worktree

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"example.com/cordon/internal/files"
)

// Save keeps what a guest did to c, and ends the run runID. The folder
// changed holds its new and changed files, and deleted lists the slash-separated
// files and folders that it removed. If it left another commit checked out, the
// folder git has the ID of that in HEAD, and the new files of .git/objects in objects.
// None of these is trusted. To keep the work of a run that was cancelled, pass a
// context that is not.
func (s *Store) Save(ctx context.Context, runID string, c *Stage, changed, git string, deleted []string, notice func(string, ...any)) (Summary, error) {
	if err := checkRunID(runID); err != nil {
		return Summary{}, err
	}
	m, err := s.save(ctx, runID, c, Report{changed, git, deleted}, orSilence(notice))
	if err != nil {
		return Summary{}, fmt.Errorf("cannot keep the changes to %s: %w", c.source, err)
	}
	return m.Summary(), nil
}

// A Report is what a guest did to a Stage, in the terms of Store.Save.
type Report struct {
	Changed, Git string
	Deleted      []string
}

func (s *Store) save(ctx context.Context, runID string, c *Stage, r Report, notice func(string, ...any)) (*manifest, error) {
	from, err := c.open(r)
	if err != nil {
		return nil, err
	}
	defer from.close()
	m := &manifest{Version: version, Run: runID, Dir: rawPath(c.source)}
	if m.Changes, err = c.compare(ctx, r, from, notice); err != nil {
		return nil, err
	}
	m.commits = c.takeCommits(ctx, r.Git, m.Changes)
	if err = s.keep(m, from); err != nil && m.commits.Count > 0 {
		m.commits = commits{Refusal: "they could not be stored"}
	}
	m.commits.tell(runID, notice)
	return m, err
}

func (c *Stage) open(r Report) (from contents, err error) {
	if from.before, err = os.OpenRoot(c.Dir); err != nil {
		return from, err
	}
	if from.after, err = os.OpenRoot(r.Changed); err != nil {
		from.before.Close()
	}
	return from, err
}

// compare returns the changes from the copy to what r reports, sorted by path.
func (c *Stage) compare(ctx context.Context, r Report, from contents, notice func(string, ...any)) (changes []change, err error) {
	written, removed, err := c.sift(ctx, r.Changed, r.Deleted, notice)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Concat(slices.Collect(maps.Keys(written)), removed) {
		ch := change{Path: rawPath(name)}
		var errOld, errNew error
		if c.files[name].present() {
			if ch.Old, errOld = stateOf(from.before, name); errOld == nil && !ch.Old.hasContent() {
				errOld = fmt.Errorf("the copy has lost %s", name)
			}
		}
		if written[name] {
			ch.New, errNew = stateOf(from.after, name)
		}
		if err := errors.Join(errOld, errNew, ctx.Err()); err != nil {
			return nil, err
		}
		if ch.Old != ch.New {
			changes = append(changes, ch)
		}
	}
	slices.SortFunc(changes, byPath)
	return changes, nil
}

func byPath(a, b change) int { return strings.Compare(string(a.Path), string(b.Path)) }

// sift returns the files and links that count as written, and those of the copy that are gone.
func (c *Stage) sift(ctx context.Context, changed string, deleted []string, notice func(string, ...any)) (written map[string]bool, removed []string, err error) {
	written = map[string]bool{}
	gone := map[string]bool{}
	for _, name := range deleted {
		gone[name] = true
	}
	scopes := maps.Clone(c.folders)
	var ignored, clashes, unfit []string
	err = files.Filter{Notice: notice}.Walk(ctx, files.Made(changed), func(e files.Entry) error {
		parent, base, folder := scopes[path.Dir(e.Name)], path.Base(e.Name), e.Mode.IsDir()
		copied := folder && c.folders[e.Name] != nil || !folder && c.files[e.Name].present()
		if !copied && (c.folders[e.Name] != nil || c.files[e.Name].present()) {
			gone[e.Name] = true // a file took a folder's place, or a folder a file's
		}
		switch {
		case base == ".git":
		case !copied && parent.ignores(base, folder) && !c.included(e):
			ignored = append(ignored, e.Name)
		case !writable(e.Name), e.Mode.Type() == fs.ModeSymlink && !linkAllowed(e.Name, e.Link):
			unfit = append(unfit, e.Name)
		case c.left[e.Name]:
			clashes = append(clashes, e.Name)
		case !folder:
			written[e.Name] = true
			return nil
		case !copied:
			scopes[e.Name] = new(parent.child(base))
			return nil
		default:
			return nil
		}
		return skip(e)
	})
	verb := "dropped"
	if c.lasting {
		verb = "only the sandbox has"
	} else if ignored != nil {
		notice("warning: dropped new files that git ignores (--include %s keeps that one): %s", ignored[0], files.Some(ignored))
	}
	if clashes != nil {
		notice("%s changes to paths that were left out of the copy: %s", verb, files.Some(clashes))
	}
	if unfit != nil {
		notice("%s changes whose name or target is reserved, as .git is: %s", verb, files.Some(unfit))
	}
	for name := range c.files {
		if !written[name] && files.AtOrAbove(name, func(at string) bool { return gone[at] }) {
			removed = append(removed, name)
		}
	}
	return written, removed, err
}
