package worktree

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/store"
)

// Apply writes the changes of a run, which is named as for Load, to the
// folder that they were made for, and then forgets them. It writes all or none.
// It first settles an apply that was interrupted, and tells notice.
func (s *Store) Apply(ctx context.Context, runID string, notice func(string, ...any)) (Summary, error) {
	lock, err := s.lock()
	if err != nil {
		return Summary{}, err
	}
	defer lock.Close()
	if err := s.settle(orSilence(notice)); err != nil {
		return Summary{}, err
	}
	c, err := s.Load(runID)
	if err != nil {
		return Summary{}, err
	}
	return s.applyAndClose(ctx, c)
}

// applyAndClose needs the store to be locked and settled, and leaves it so.
func (s *Store) applyAndClose(ctx context.Context, c *Changes) (_ Summary, err error) {
	if len(c.Changes) > 0 {
		err = s.apply(ctx, c)
	}
	c.Close()
	if errors.Is(err, errChanged) {
		since := "the run began"
		if c.sandbox != "" {
			since = "it was copied to the sandbox, or last applied"
		}
		err = fmt.Errorf("%w since %s; undo that, or merge with: cordon changes %s | git apply --reject", err, since, c.Run)
	}
	if err != nil {
		err = fmt.Errorf("cannot apply %s to %s: %w", c.owner(), c.Dir, err)
	}
	return c.Summary(), errors.Join(err, s.settle(orSilence(nil)))
}

// apply leaves a journal for settle, which undoes the work if it is not done.
func (s *Store) apply(ctx context.Context, c *Changes) error {
	root, err := os.OpenRoot(string(c.Dir))
	if err != nil {
		return err
	}
	defer root.Close()
	j, err := s.prepare(ctx, root, c)
	if err != nil {
		return err
	}
	for i := range j.Moves {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := j.do(root, i); err != nil {
			return err
		}
	}
	if err := checkLinks(root, c.Changes); err != nil {
		return err
	}
	if err := j.sync(root); err != nil {
		return err
	}
	return s.advance(moving, done)
}

// prepare does all that needs space, and changes nothing of the user's.
func (s *Store) prepare(ctx context.Context, root *os.Root, c *Changes) (*journal, error) {
	changes := c.Changes
	if c.sandbox != "" { // the folder may have some already, from a branch or a fork of it
		changes = slices.DeleteFunc(slices.Clone(changes), func(ch change) bool { return holds(string(c.Dir), []change{ch}) })
	}
	moves, err := plan(root, &files.Speller{Tree: root}, changes)
	if err != nil {
		return nil, err
	}
	j := &journal{Version: version, Run: c.Run, Sandbox: c.sandbox, Dir: c.Dir, Slots: store.TempPrefix + strings.ToLower(rand.Text()[:12]), Moves: moves}
	if err := s.begin(j); err != nil {
		return nil, err
	}
	if err := root.Mkdir(j.Slots, 0o700); err != nil {
		return nil, err
	}
	for i, m := range moves {
		if m.In {
			if err := errors.Join(ctx.Err(), c.fill(root, j.slot(i), m)); err != nil {
				return nil, fmt.Errorf("%s: %w", m.Path, err)
			}
		}
	}
	times, err := c.times(time.Now())
	if err != nil {
		return nil, err
	}
	for i, m := range moves {
		if m.In && (m.Is.Mode == modeFile || m.Is.Mode == modeProgram) {
			_ = root.Chtimes(j.slot(i), time.Time{}, times[m.Path]) // the file matters more than its time
		}
	}
	if err := errors.Join(syncFolder(root, j.Slots), syncFolder(root, ".")); err != nil {
		return nil, err
	}
	return j, s.advance(idle, moving)
}

// plan checks the changes against the folder, and orders the moves: old files
// out, emptied folders that are in the way out, then new folders and files in.
func plan(root *os.Root, names *files.Speller, changes []change) ([]move, error) {
	var out, emptied, in []move
	var stale []string
	leaving, made := map[string]bool{}, map[string]bool{}
	for _, ch := range changes {
		leaving[string(ch.Path)] = ch.Old.present()
	}
	spellings := newRespeller(root, names, changes, leaving)
	for _, ch := range changes {
		name := string(ch.Path)
		free, err := spellings.check(ch)
		if err != nil {
			return nil, err
		}
		if free != "" {
			leaving[free] = true // what seems to be there
		}
		missing, err := missingFolders(root, name, leaving)
		if err != nil {
			return nil, err
		}
		var now state
		if len(missing) == 0 && free == "" {
			if now, err = stateOf(root, name); err != nil {
				return nil, err
			}
		}
		switch {
		case now.Mode == modeFolder && !ch.Old.present():
			if err := checkEmpty(root, name, leaving); err != nil {
				return nil, err
			}
			emptied = append(emptied, move{Path: ch.Path, Is: now})
		case now != ch.Old:
			stale = append(stale, name)
		case now.present():
			out = append(out, move{Path: ch.Path, Is: now})
		}
		if ch.New.present() {
			for _, dir := range missing {
				if !made[dir] {
					made[dir] = true
					in = append(in, move{Path: rawPath(dir), Is: state{Mode: modeFolder}, In: true})
				}
			}
			in = append(in, move{Path: ch.Path, Is: ch.New, In: true, replaces: ch.Old.Mode == modeFile || ch.Old.Mode == modeProgram})
		}
	}
	if stale != nil {
		return nil, errStale(stale...)
	}
	return slices.Concat(out, emptied, spellings.moves, in), nil
}

var errChanged = errors.New("changed here")

func errStale(names ...string) error { return fault.Refused("%s %w", files.Some(names), errChanged) }

// missingFolders lists the folders above name that will have to be made,
// outermost first. It refuses a path through a link or file that is not leaving.
func missingFolders(root *os.Root, name string, leaving map[string]bool) (missing []string, err error) {
	for i, c := range []byte(name) {
		if c != '/' {
			continue
		}
		dir := name[:i]
		if missing == nil && !leaving[dir] {
			switch info, err := root.Lstat(dir); {
			case absent(err):
			case err != nil:
				return nil, err
			case info.Mode().Type() == fs.ModeDir:
				continue
			default:
				return nil, fault.Refused("%s would be reached through %s, which is a link or a file here; move that away", name, dir)
			}
		}
		missing = append(missing, dir)
	}
	return missing, nil
}

// checkEmpty refuses a folder that holds any file that is not leaving.
func checkEmpty(root *os.Root, dir string, leaving map[string]bool) error {
	f, err := root.Open(dir)
	if err != nil {
		return err
	}
	entries, err := f.ReadDir(0)
	f.Close()
	for _, entry := range entries {
		switch name := path.Join(dir, entry.Name()); {
		case err != nil || leaving[name]:
		case entry.IsDir() && !underGit(name):
			err = checkEmpty(root, name, leaving)
		default:
			err = fault.Refused("a file would replace the folder that holds %s, which the guest did not see; move that away", name)
		}
	}
	return err
}

// fill makes in slot what m moves in. A file keeps the permissions of the one that it replaces.
func (c *Changes) fill(root *os.Root, slot string, m move) error {
	perm := fs.FileMode(0o666)
	switch m.Is.Mode {
	case modeFolder:
		return root.Mkdir(slot, 0o777)
	case modeLink:
		var target strings.Builder
		if err := c.copyContent(&target, m.Is); err != nil {
			return err
		}
		if !linkAllowed(string(m.Path), target.String()) {
			return fault.Refused("it is a link that leads out of the folder, or into .git")
		}
		return root.Symlink(filepath.FromSlash(target.String()), slot)
	case modeProgram:
		perm = 0o777
	}
	f, err := root.OpenFile(slot, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	if old, problem := root.Lstat(string(m.Path)); m.replaces && problem == nil {
		kept := old.Mode().Perm()
		if modeOf(kept) != m.Is.Mode {
			kept = kept&0o666 | kept&0o444>>2&perm
		}
		err = f.Chmod(kept)
	}
	return errors.Join(err, c.copyContent(f, m.Is), f.Sync(), f.Close())
}

// checkLinks follows the new links where they stand, since one whose own target
// stays inside may still leave, or enter .git, through a link that was there before.
func checkLinks(root *os.Root, changes []change) error {
	for _, ch := range changes {
		if ch.New.Mode != modeLink {
			continue
		}
		if _, err := root.Stat(string(ch.Path)); err != nil && !absent(err) && !loops(root, string(ch.Path)) {
			return fault.Refused("the link %s does not stay in the folder: %w", ch.Path, err)
		}
		if entersGit(root, string(ch.Path)) {
			return fault.Refused("the link %s leads into git's own folder", ch.Path)
		}
	}
	return nil
}

const maxLinks = 64 // more than any system follows

// entersGit follows a path that stays in root, and reports whether it comes to
// .git or to a git folder under another name. Its end need not exist.
func entersGit(root *os.Root, name string) bool {
	for at, links := ".", 0; name != "" && links < maxLinks; {
		var part string
		part, name, _ = strings.Cut(name, "/")
		next := path.Join(at, part)
		if underGit(part) || isGitDir(filepath.Join(root.Name(), next)) {
			return true
		}
		if target, err := root.Readlink(next); err == nil {
			name, links = filepath.ToSlash(target)+"/"+name, links+1
		} else {
			at = next
		}
	}
	return false
}

// loops asks the system, because a Root gives up on a chain of links sooner than it does.
func loops(root *os.Root, name string) bool {
	_, err := os.Stat(filepath.Join(root.Name(), name))
	return errors.Is(err, syscall.ELOOP)
}
