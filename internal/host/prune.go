package host

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"example.com/cordon/internal/lasting"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/text"
)

// PruneOptions say what Prune removes beyond what killed commands left.
type PruneOptions struct {
	Cache, Changes, Batches bool
}

// Prune frees disk space, and says what it removed.
func (h *Host) Prune(ctx context.Context, opts PruneOptions) (err error) {
	runs, stuck := h.Sweep()
	h.Events.Notice("removed the scratch files of %s", text.Count(runs, "killed run"))
	unfinished := errors.Join(h.pruneUnfinished(), h.ExpireBatches()) // whatever stops those, the rest may free the space for them
	defer func() { err = errors.Join(stuck, unfinished, err) }()
	if opts.Changes {
		runs, err := h.Changes.Prune()
		if err != nil {
			return err
		}
		h.Events.Notice("removed the unapplied changes of %s", text.Count(runs, "run"))
	}
	if opts.Batches {
		if err := h.pruneBatches(); err != nil {
			return err
		}
	}
	expired, damage := h.Stores.Prune(ctx)
	if unfinished = errors.Join(unfinished, damage); expired > 0 {
		h.Events.Notice("removed %s from stores", text.Count(expired, "expired value"))
	}
	shrink := h.Cache.Trim
	if opts.Cache {
		shrink = h.Cache.Empty
	}
	freed, err := shrink()
	if opts.Cache || freed > 0 {
		h.Events.Notice("removed %s from the cache", text.Size(freed))
	}
	return err
}

// pruneUnfinished clears up after commands that were killed while they changed a store.
func (h *Host) pruneUnfinished() error {
	_, err := store.Sweep(filepath.Join(h.Home, "data", "packing"))
	return errors.Join(err, store.Tidy(h.Home, 2), store.Tidy(h.Cache.Dir(), 1), h.Images(h.Events).Tidy(), lasting.Tidy(h.Home), h.Changes.Recover(h.Events.Notice))
}

// pruneBatches forgets interrupted batches, and those kept for a retry. It waits for any that is running.
func (h *Host) pruneBatches() error {
	entries, _ := os.ReadDir(h.Batches()) // absent until the first batch
	count := 0
	for _, entry := range entries {
		name, isLock := strings.CutSuffix(entry.Name(), ".lock")
		if !entry.IsDir() && !isLock {
			continue
		}
		dir := filepath.Join(h.Batches(), name)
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
	h.Events.Notice("removed the saved rows of %s", text.Count(count, "interrupted run"))
	return nil
}

// Sweep removes the VMs and scratch files of runs that were killed, and counts those runs.
func (h *Host) Sweep() (int, error) {
	var stuck error
	if h.Platform != nil {
		stuck = h.Platform.Sweep(h)
	}
	runs, err := store.Sweep(h.Scratch())
	return runs, errors.Join(stuck, err)
}
