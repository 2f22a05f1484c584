package worktree

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"example.com/cordon/internal/store"
)

// A journal lists the renames that make up an apply. Each is between a path in
// the folder and a slot of its own, so the slot shows whether it has happened.
type journal struct {
	Version int     `json:"version"`
	Run     string  `json:"run"`
	Dir     rawPath `json:"dir"`
	Slots   string  `json:"slots"` // a folder in Dir, to be on the same filesystem
	Moves   []move  `json:"moves"`
	Sandbox rawPath `json:"sandbox,omitempty"` // the folder of a Lasting, whose name is then Run
}

type move struct {
	Path rawPath `json:"path"`
	Is   state   `json:"is"`
	In   bool    `json:"in,omitempty"` // from the slot to Path

	replaces bool // a file
}

// A phase is the journal's file name. Changing it is a rename, which needs no space.
type phase string

const (
	idle   phase = "apply.idle"   // no move is in effect
	moving phase = "apply.moving" // some may be
	done   phase = "apply.done"   // all are
)

func (s *Store) journal(p phase) string { return filepath.Join(s.dir, string(p)) }

func (s *Store) begin(j *journal) error {
	return store.Write(s.journal(idle), 0o600, func(f *os.File) error { return json.NewEncoder(f).Encode(j) })
}

func (s *Store) advance(from, to phase) error {
	root, err := os.OpenRoot(s.dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return errors.Join(root.Rename(string(from), string(to)), syncFolder(root, "."))
}

// settle ends the apply in the journal, if any: it undoes one that is not done, and clears up.
func (s *Store) settle(notice func(string, ...any)) error {
	for _, p := range []phase{idle, moving, done} {
		var j journal
		err := store.ReadJSON(s.journal(p), &j)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err == nil && (!strings.HasPrefix(j.Slots, store.TempPrefix) || filepath.Base(j.Slots) != j.Slots) {
			err = errors.New("it is not a journal that this Cordon can read")
		}
		if err != nil {
			return fmt.Errorf("%s: %w", s.journal(p), err)
		}
		whose := owner(j.Run, j.Sandbox)
		if _, err := os.Lstat(filepath.Join(string(j.Dir), j.Slots)); p == moving && absent(err) {
			return errors.Join(os.Remove(s.journal(p)),
				fmt.Errorf("cannot roll back the interrupted apply of %s: %s is gone from %s; compare the folder with cordon changes %s", whose, j.Slots, j.Dir, j.Run))
		}
		if err := s.end(&j, p); err != nil {
			return fmt.Errorf("the apply of %s to %s is unfinished, with any files that it replaced in %s: %w; mend that and run cordon apply again", whose, j.Dir, j.Slots, err)
		}
		if p == done {
			notice("finished the interrupted apply of %s to %s", whose, j.Dir)
		} else {
			notice("rolled back the interrupted apply of %s to %s", whose, j.Dir)
		}
	}
	return nil
}

func (s *Store) end(j *journal, p phase) error {
	if p == done && j.Sandbox != "" {
		if err := advanceBaseline(string(j.Sandbox)); err != nil {
			return err
		}
	} else if p == done {
		if err := os.Remove(s.archive(j.Run)); err != nil && !absent(err) {
			return err
		}
	}
	root, err := os.OpenRoot(string(j.Dir))
	if absent(err) {
		return os.Remove(s.journal(p))
	} else if err != nil {
		return err
	}
	defer root.Close()
	if p == moving {
		if err := j.undo(root); err != nil {
			return err
		}
		if err := s.advance(moving, idle); err != nil {
			return err
		}
		p = idle
	}
	if err := root.RemoveAll(j.Slots); err != nil {
		return err
	}
	if p == done {
		j.removeEmptied(root)
	}
	return os.Remove(s.journal(p))
}

func (j *journal) slot(i int) string { return j.Slots + "/" + strconv.Itoa(i) }

// do makes a move. It checks again what plan did, for the folder may have
// changed since, and the filesystem may take two of the paths for one.
func (j *journal) do(root *os.Root, i int) error {
	m, name := j.Moves[i], string(j.Moves[i].Path)
	if m.In {
		return place(root, j.slot(i), name)
	}
	if _, err := missingFolders(root, name, nil); err != nil {
		return err
	}
	if err := root.Rename(name, j.slot(i)); err != nil {
		return err
	}
	switch moved, err := stateOf(root, j.slot(i)); {
	case err != nil:
		return err
	case moved != m.Is:
		return errStale(name)
	case moved.Mode == modeFolder:
		return checkEmpty(root, j.slot(i), nil)
	}
	return nil
}

// place moves what is in slot to name, through no link and over nothing.
func place(root *os.Root, slot, name string) error {
	if _, err := missingFolders(root, name, nil); err != nil {
		return err
	}
	if _, err := root.Lstat(name); err == nil {
		return fmt.Errorf("%s is in the way, or a name that this filesystem takes for it", name)
	} else if !absent(err) {
		return err
	}
	return root.Rename(slot, name)
}

// undo reverses the moves that have happened. It can be interrupted and run
// again. What the user has changed since stays, and may stop it.
func (j *journal) undo(root *os.Root) error {
	for i, m := range slices.Backward(j.Moves) {
		_, err := root.Lstat(j.slot(i))
		switch {
		case err == nil && !m.In:
			err = place(root, j.slot(i), string(m.Path))
		case absent(err) && m.In:
			err = takeBack(root, m, j.slot(i))
		case absent(err):
			err = nil
		}
		if err != nil {
			return err
		}
	}
	return j.sync(root)
}

func takeBack(root *os.Root, m move, slot string) error {
	name := string(m.Path)
	now, err := stateOf(root, name)
	if runtime.GOOS == "windows" && now.Mode == modeFile && m.Is.Mode == modeProgram {
		now.Mode = modeProgram // it has no such bit
	}
	_, blocked := missingFolders(root, name, nil)
	if blocked == nil && now.Mode == modeFolder {
		blocked = checkEmpty(root, name, nil)
	}
	if err == nil && blocked == nil && now == m.Is {
		return root.Rename(name, slot)
	}
	return err
}

// removeEmptied removes the folders that deletions left empty, as git does.
func (j *journal) removeEmptied(root *os.Root) {
	for _, m := range j.Moves {
		for dir := path.Dir(string(m.Path)); !m.In && dir != "."; dir = path.Dir(dir) {
			missing, err := missingFolders(root, dir+"/", nil)
			if err != nil || missing != nil || root.Remove(dir) != nil {
				break
			}
		}
	}
}

// sync makes the moves durable.
func (j *journal) sync(root *os.Root) error {
	dirs := map[string]bool{j.Slots: true}
	for _, m := range j.Moves {
		dirs[path.Dir(string(m.Path))] = true
	}
	for dir := range dirs {
		if missing, blocked := missingFolders(root, dir+"/", nil); blocked == nil && missing == nil {
			if err := syncFolder(root, dir); err != nil {
				return err
			}
		}
	}
	return nil
}

func syncFolder(root *os.Root, dir string) error {
	if runtime.GOOS == "windows" { // it cannot sync a folder
		return nil
	}
	f, err := root.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
