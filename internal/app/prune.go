package app

import (
	"context"
	"path/filepath"

	"example.com/cordon/internal/store"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/worktree"
)

// PruneOptions say what Prune removes beyond the scratch files of killed runs.
type PruneOptions struct {
	Cache, Changes bool
}

// Prune frees disk space, and says what it removed.
func (a *App) Prune(_ context.Context, opts PruneOptions) error {
	runs, err := a.Sweep()
	if err != nil {
		return err
	}
	a.log.notice("removed the scratch files of %s", text.Count(runs, "killed run"))
	if _, err := store.Sweep(filepath.Join(a.home, "data", "packing")); err != nil {
		return err
	}
	if opts.Changes {
		runs, err := worktree.Open(a.home).Prune()
		if err != nil {
			return err
		}
		a.log.notice("removed the unapplied changes of %s", text.Count(runs, "run"))
	}
	if !opts.Cache {
		return nil
	}
	freed, err := a.cache.Empty()
	a.log.notice("removed %s from the cache", text.Size(freed))
	return err
}
