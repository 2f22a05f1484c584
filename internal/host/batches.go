package host

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"example.com/cordon/internal/store"
)

// BatchDays is how long the state of a batch that ended with failed steps is kept, to retry them.
const BatchDays = 7

// endMark is an empty file in the state of such a batch. Its time is when the batch ended.
func endMark(dir string) string { return filepath.Join(dir, "ended") }

// EndBatch starts those days for the state in dir, which the caller has locked.
func (*Host) EndBatch(dir string) error { return os.WriteFile(endMark(dir), nil, 0o600) }

// ReopenBatch undoes any EndBatch.
func (*Host) ReopenBatch(dir string) error { return os.RemoveAll(endMark(dir)) }

// ExpireBatches removes the state of batches whose days are over, unless it is in use.
func (h *Host) ExpireBatches() (err error) {
	expired := func(dir string) bool {
		mark, err := os.Stat(endMark(dir))
		return err == nil && time.Since(mark.ModTime()) > BatchDays*24*time.Hour
	}
	impatient, cancel := context.WithCancel(context.Background())
	cancel()
	entries, _ := os.ReadDir(h.Batches()) // absent until the first batch
	for _, entry := range entries {
		dir := filepath.Join(h.Batches(), entry.Name())
		if !expired(dir) {
			continue
		}
		if lock, busy := store.LockContext(impatient, nil, dir, "a batch"); busy == nil {
			if expired(dir) {
				err = errors.Join(err, os.RemoveAll(dir))
			}
			err = errors.Join(err, lock.Remove())
		}
	}
	return err
}
