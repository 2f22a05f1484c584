// Package worktree lets a guest work on a copy of a folder, keeps what it
// changed, and later shows those changes or writes them to the folder.
package worktree

import (
	"context"
	"errors"

	"example.com/cordon/internal/bulk"
)

// A Stage is the copy of a folder that a guest starts from.
type Stage struct {
	Dir string // the copy
}

// Copy stages in the folder into what the guest may see of dir.
func Copy(ctx context.Context, dir string, filter bulk.Filter, into string) (*Stage, error) {
	return nil, errors.ErrUnsupported
}

// A Store keeps the changes of runs.
type Store struct{ dir string }

// Open returns the store in home.
func Open(home string) *Store { return &Store{dir: home} }

// A Summary counts the changes of a run.
type Summary struct {
	Run                      string
	Added, Modified, Deleted int
	Active                   []string
}

// Empty reports whether nothing changed.
func (s Summary) Empty() bool { return s.Added+s.Modified+s.Deleted == 0 }

func (s Summary) String() string { return "" }

// Save keeps what a guest changed.
func (s *Store) Save(ctx context.Context, runID string, c *Stage, changed string, deleted []string, notice func(string, ...any)) (Summary, error) {
	return Summary{}, errors.ErrUnsupported
}

// Prune forgets all kept changes, and counts the runs.
func (s *Store) Prune() (int, error) { return 0, errors.ErrUnsupported }
