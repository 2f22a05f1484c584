package worktree

import (
	"os"
	"slices"
)

// Recover finishes or rolls back an apply that was interrupted, and tells notice.
// It waits for one that is under way. If there is none, it writes nothing.
func (s *Store) Recover(notice func(string, ...any)) error {
	if entries, _ := os.ReadDir(s.dir); !slices.ContainsFunc(entries, isJournal) {
		return nil
	}
	lock, err := s.lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	return s.settle(orSilence(notice))
}

func isJournal(entry os.DirEntry) bool {
	return slices.Contains([]phase{idle, moving, done}, phase(entry.Name()))
}
