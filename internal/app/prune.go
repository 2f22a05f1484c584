package app

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"example.com/cordon/internal/store"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/worktree"
)

// PruneOptions say what Prune removes beyond what killed commands left.
type PruneOptions struct {
	Cache, Changes, Batches bool
}

// Prune frees disk space, and says what it removed.
func (a *App) Prune(_ context.Context, opts PruneOptions) (err error) {
	runs, stuck := a.Sweep()
	a.log.notice("removed the scratch files of %s", text.Count(runs, "killed run"))
	unfinished := a.pruneUnfinished() // whatever stops those, the rest may free the space for them
	defer func() { err = errors.Join(stuck, unfinished, err) }()
	if opts.Changes {
		runs, err := worktree.Open(a.home).Prune()
		if err != nil {
			return err
		}
		a.log.notice("removed the unapplied changes of %s", text.Count(runs, "run"))
	}
	if opts.Batches {
		if err := a.pruneBatches(); err != nil {
			return err
		}
	}
	shrink := a.cache.Trim
	if opts.Cache {
		shrink = a.cache.Empty
	}
	freed, err := shrink()
	if opts.Cache || freed > 0 {
		a.log.notice("removed %s from the cache", text.Size(freed))
	}
	return err
}

// pruneUnfinished clears up after commands that were killed while they changed a store.
func (a *App) pruneUnfinished() error {
	_, err := store.Sweep(filepath.Join(a.home, "data", "packing"))
	return errors.Join(err, store.Tidy(a.home, 2), store.Tidy(a.cache.Dir(), 1), a.images().Tidy(), a.Changes().Recover(a.log.notice))
}

// pruneBatches forgets interrupted batches. It waits for any that is running.
func (a *App) pruneBatches() error {
	entries, _ := os.ReadDir(a.batchesDir()) // absent until the first batch
	count := 0
	for _, entry := range entries {
		name, isLock := strings.CutSuffix(entry.Name(), ".lock")
		if !entry.IsDir() && !isLock {
			continue
		}
		dir := filepath.Join(a.batchesDir(), name)
		lock, err := store.Lock(dir, "a batch")
		if err != nil {
			return err
		}
		if err := errors.Join(os.RemoveAll(dir), lock.Remove()); err != nil {
			return err
		}
		if entry.IsDir() {
			count++
		}
	}
	a.log.notice("removed the saved rows of %s", text.Count(count, "interrupted run"))
	return nil
}
