package app

import (
	"context"

	"example.com/cordon/internal/text"
)

// PruneOptions say what Prune removes beyond the scratch files of killed runs.
type PruneOptions struct {
	Cache bool
}

// Prune frees disk space, and says what it removed.
func (a *App) Prune(_ context.Context, opts PruneOptions) error {
	runs, err := a.Sweep()
	if err != nil {
		return err
	}
	a.log.notice("removed the scratch files of %s", text.Count(runs, "killed run"))
	if !opts.Cache {
		return nil
	}
	freed, err := a.cache.Empty()
	a.log.notice("removed %s from the cache", text.Size(freed))
	return err
}
