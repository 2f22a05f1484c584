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
	"example.com/cordon/internal/store"
)

// The folder of a Lasting has these. No file is changed in place, so forks can share them.
const (
	copyName     = "copy"
	stageName    = "stage.json"
	appliedName  = "applied.zip"
	nextName     = "applied.next.zip"
	shownName    = "shown.zip"
	unshownName  = "unshown.zip" // only during an apply or a branch
	branchedName = "branched.json"
)

// A Lasting is the working copy of a sandbox, kept in a folder of its own.
// Each Report that it is given is against the copy as it was first made.
type Lasting struct {
	store     *Store
	name, dir string
	stage     *Stage
	lock      io.Closer
}

// Lasting locks and opens the working copy that Keep or Fork left in dir, for the sandbox name.
func (s *Store) Lasting(name, dir string) (*Lasting, error) {
	dir, err := filepath.Abs(dir) // for the journal
	if err != nil {
		return nil, err
	}
	l := &Lasting{store: s, name: name, dir: dir}
	if l.stage, err = readStage(dir); err != nil { // first, since a lock would make the folder
		return nil, fmt.Errorf("cannot read the working copy of sandbox %s in %s: %w", name, dir, err)
	}
	if l.lock, err = store.Lock(l.path("stage"), "the changes of sandbox "+name); err != nil {
		return nil, err
	}
	return l, nil
}

// Close releases the lock.
func (l *Lasting) Close() { l.lock.Close() }

func (l *Lasting) path(name string) string { return filepath.Join(l.dir, name) }

// Ignores reports whether nothing in a new folder, at this slash-separated path, could come back.
func (l *Lasting) Ignores(folder string) bool {
	if !filepath.IsLocal(folder) || folder != path.Clean(folder) {
		return false
	}
	c, at := l.stage, "."
	parent := c.folders[at]
	for base := range strings.SplitSeq(folder, "/") {
		switch at = path.Join(at, base); {
		case c.folders[at] != nil:
			parent = c.folders[at]
		case parent.ignores(base, true) && !c.included(files.Entry{Name: at, Mode: fs.ModeDir}), !writable(at), c.left[at]:
			return true
		default:
			parent = new(parent.child(base))
		}
	}
	return false
}

// recover settles an interrupted apply, so that the baseline is true.
func (l *Lasting) recover(notice func(string, ...any)) error {
	if err := l.store.Recover(notice); err != nil {
		return err
	}
	return l.settleBaseline()
}

// read returns what r has beyond the baseline, and also stores that in the archive name, unless that is "".
func (l *Lasting) read(ctx context.Context, r Report, name string, notice func(string, ...any)) (m *manifest, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("cannot read the changes of sandbox %s: %w", l.name, err)
		}
	}()
	if err := l.recover(notice); err != nil {
		return nil, err
	}
	applied, err := l.open(appliedName)
	if err != nil {
		return nil, err
	}
	defer applied.Close()
	from, err := l.stage.open(r)
	if err != nil {
		return nil, err
	}
	defer from.close()
	from.archives = []*Changes{applied}
	total, err := l.stage.compare(ctx, r, from, notice)
	if err != nil {
		return nil, err
	}
	m = l.manifest(beyond(applied.Changes, total))
	m.commits = l.stage.takeCommits(ctx, r.Git, m.Changes)
	defer os.RemoveAll(m.commits.dir)
	if err := ctx.Err(); err != nil || name == "" { // which takeCommits takes for a refusal
		return m, err
	}
	return m, l.write(name, m, from)
}

// Review stores the changes in r as those that the user has been shown, and opens them.
func (l *Lasting) Review(ctx context.Context, r Report, notice func(string, ...any)) (*Changes, error) {
	notice = orSilence(notice)
	m, err := l.read(ctx, r, shownName, notice)
	if err != nil {
		return nil, err
	}
	if m.commits.Refusal != "" {
		notice("warning: the sandbox's commits cannot come back, only its files: %s", m.commits.Refusal)
	}
	return l.open(shownName)
}

// choose opens the changes to write: those of an outstanding Review, or else those in r.
// has says whether some changes have what the caller writes, which is called what.
func (l *Lasting) choose(ctx context.Context, r Report, what string, has func(*manifest) bool, notice func(string, ...any)) (*Changes, error) {
	if err := l.recover(notice); err != nil { // which may end a Review
		return nil, err
	}
	if !exists(l.path(shownName)) {
		if _, err := l.read(ctx, r, unshownName, notice); err != nil {
			return nil, err
		}
		return l.open(unshownName)
	}
	now, err := l.read(ctx, r, "", notice)
	if err != nil {
		return nil, err
	}
	shown, err := l.open(shownName)
	switch {
	case err != nil:
		return nil, err
	case !has(shown.manifest) && has(now):
		shown.Close()
		return nil, fault.Refused("sandbox %s had no %s when you last looked, and has some now: look again with cordon changes %[1]s", l.name, what)
	case has(shown.manifest) && (!slices.Equal(shown.Changes, now.Changes) || shown.commits.Tip != now.commits.Tip):
		notice("sandbox %s has changed since you looked, so this takes only what you were shown; cordon changes %[1]s shows the rest", l.name)
	}
	return shown, nil
}

// Apply writes the changes of an outstanding Review, or else those in r, as
// Store.Apply does. Later changes count from them.
func (l *Lasting) Apply(ctx context.Context, r Report, notice func(string, ...any)) (Summary, error) {
	notice = orSilence(notice)
	defer os.Remove(l.path(unshownName))
	c, err := l.choose(ctx, r, "changed files", func(m *manifest) bool { return len(m.Changes) > 0 }, notice)
	if err != nil {
		return Summary{}, err
	}
	defer c.Close()
	if len(c.Changes) == 0 {
		c.Close()
		if c.commits.Count == 0 { // or the Review still holds for Branch
			err = removeFrom(l.dir, shownName)
		}
		return c.Summary(), err
	}
	lock, err := l.store.lock()
	if err != nil {
		return Summary{}, err
	}
	defer lock.Close()
	if err := l.store.settle(notice); err != nil {
		return Summary{}, err
	}
	if err := l.prepareBaseline(c); err != nil {
		return Summary{}, fmt.Errorf("cannot apply %s to %s: %w", c.owner(), c.Dir, err)
	}
	summary, err := l.store.applyAndClose(ctx, c)
	if !exists(l.store.journal(done)) { // or settle still needs it
		err = errors.Join(err, removeFrom(l.dir, nextName))
	}
	return summary, err
}

// branched is what the branches of a Lasting have.
type branched struct {
	Version int      `json:"version"`
	Tips    []string `json:"tips"`  // as in commits
	Files   []change `json:"files"` // without their old states
}

func (l *Lasting) branched() (*branched, error) {
	b := &branched{Version: version}
	if err := store.ReadJSON(l.path(branchedName), b); err != nil && !absent(err) {
		return nil, fmt.Errorf("cannot read %s: %w", l.path(branchedName), err)
	}
	return b, nil
}

func (b *branched) files() map[change]bool {
	has := map[change]bool{}
	for _, ch := range b.Files {
		has[ch] = true
	}
	return has
}

// add counts the tip of m, and those of its changes that the tip has.
func (b *branched) add(m *manifest) {
	if !slices.Contains(b.Tips, m.commits.Tip) {
		b.Tips = append(b.Tips, m.commits.Tip)
	}
	has, lacks := b.files(), setOf(m.commits.Uncommitted)
	for _, ch := range m.Changes {
		if ch.Old = (state{}); !lacks[string(ch.Path)] && !has[ch] {
			b.Files = append(b.Files, ch)
		}
	}
}

// Branch makes a branch of the commits of an outstanding Review, or else of those
// in r, as Store.Branch does. The baseline stays, as the user's checkout does.
func (l *Lasting) Branch(ctx context.Context, r Report, branch string, notice func(string, ...any)) (Branch, error) {
	if err := checkBranchName(branch); err != nil {
		return Branch{}, err
	}
	record, err := l.branched()
	if err != nil {
		return Branch{}, err
	}
	notice = orSilence(notice)
	defer os.Remove(l.path(unshownName))
	c, err := l.choose(ctx, r, "commits", func(m *manifest) bool { return m.commits.Count > 0 }, notice)
	if err != nil {
		return Branch{}, err
	}
	b, err := c.branchAndClose(ctx, branch, notice)
	if err != nil {
		return b, err
	}
	record.add(c.manifest)
	return b, errors.Join(store.WriteJSON(l.path(branchedName), 0o600, record), removeFrom(l.dir, shownName))
}

// HandOver keeps the changes in r as those of a run, so that they outlast the sandbox,
// unless all are applied or in a branch. It refuses if there are commits that cannot come back.
func (l *Lasting) HandOver(ctx context.Context, r Report, runID string) (kept bool, err error) {
	defer os.Remove(l.path(unshownName))
	left, err := l.pending(ctx, r)
	if err != nil || left.Empty() && left.Commits == 0 {
		return false, err
	}
	lock, err := l.store.lock()
	if err != nil {
		return false, err
	}
	defer lock.Close()
	if err := store.Rename(l.path(unshownName), l.store.archive(runID)); err != nil {
		return false, err
	}
	return true, l.store.finish(&manifest{Run: runID, Dir: rawPath(l.stage.source)})
}

// pending summarises what r has that is neither applied nor in a branch. Commits that
// cannot come back would be lost too, so it returns their refusal with the summary.
func (l *Lasting) pending(ctx context.Context, r Report) (Summary, error) {
	record, err := l.branched()
	if err != nil {
		return Summary{}, err
	}
	m, err := l.read(ctx, r, unshownName, orSilence(nil))
	if err != nil {
		return Summary{}, err
	}
	if slices.Contains(record.Tips, m.commits.Tip) {
		record.add(m)
		m.commits.Count = 0
	}
	safe := record.files()
	m.Changes = slices.DeleteFunc(m.Changes, func(ch change) bool { return safe[change{Path: ch.Path, New: ch.New}] })
	if m.commits.Refusal != "" {
		err = fault.Refused("sandbox %s has commits that cannot come back: %s", l.name, m.commits.Refusal)
	}
	return m.Summary(), err
}

// Fork makes in dir, on the same filesystem, an independent Lasting that knows
// what was applied or made a branch, and has shown nothing.
func (l *Lasting) Fork(dir string) error {
	if err := l.recover(orSilence(nil)); err != nil {
		return err
	}
	if err := store.MkdirAll(dir); err != nil {
		return err
	}
	if err := linkTree(l.stage.Dir, filepath.Join(dir, copyName)); err != nil {
		return fmt.Errorf("cannot fork the working copy of sandbox %s: %w", l.name, err)
	}
	for _, name := range []string{appliedName, branchedName, stageName} { // it opens only once it has the last
		if err := os.Link(l.path(name), filepath.Join(dir, name)); err != nil && (name == stageName || !absent(err)) {
			return err
		}
	}
	return removeFrom(dir, shownName) // which also syncs dir
}

// linkTree makes the folder to like from, with hard links to its files.
func linkTree(from, to string) error {
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	entries, err := os.ReadDir(from)
	if err = errors.Join(err, os.Mkdir(to, info.Mode().Perm())); err != nil {
		return err
	}
	for _, entry := range entries {
		old, name := filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())
		switch entry.Type() {
		case fs.ModeDir:
			err = linkTree(old, name)
		case fs.ModeSymlink: // some systems would link to its target
			if old, err = os.Readlink(old); err == nil {
				err = os.Symlink(old, name)
			}
		default:
			err = os.Link(old, name)
		}
		if err != nil {
			return err
		}
	}
	return os.Chtimes(to, time.Time{}, info.ModTime())
}
