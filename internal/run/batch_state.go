package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/rows"
)

// stateDir keeps what the steps have finished, until the output is written and no step has failed.
func (b *Batch) stateDir() string { return filepath.Join(b.Host.Batches(), b.key.Hex()) }

func (b *Batch) filesDir() string { return filepath.Join(b.stateDir(), "files") }

func (b *Batch) continues() bool { return b.Resume || b.RetryFailed }

// checkState finds out, with the state locked, whether there is any to continue from or to lose.
func (b *Batch) checkState(ctx context.Context) error {
	const same = "this function, these rows and these routes (and, if it uses them, this pseudonym key and these stores)"
	_, err := os.Stat(b.stateDir())
	switch absent := errors.Is(err, fs.ErrNotExist); {
	case absent && b.RetryFailed:
		return fault.Invalid("there is nothing to retry: no step has failed in the last %d days in a batch with %s", host.BatchDays, same)
	case absent && b.Resume:
		return fault.Invalid("there is nothing to resume: no interrupted batch has %s", same)
	case absent || b.continues():
		return nil
	}
	b.say.Notice("this batch was run before, and starting over discards its progress and sends every row again; --resume continues it, and --retry-failed also repeats what failed")
	b.flush()
	if b.StartOver != nil && !b.StartOver(ctx, "Start over?") {
		return fault.Refused("nothing was sent, and the batch's progress is kept")
	}
	return nil
}

// openState opens the steps' results, which the caller has locked.
func (b *Batch) openState(ctx context.Context) (err error) {
	dir := b.stateDir()
	if b.continues() {
		err = b.Host.ReopenBatch(dir)
	} else {
		err = os.RemoveAll(dir)
	}
	if err != nil {
		return err
	}
	if err := os.MkdirAll(b.filesDir(), 0o700); err != nil {
		return err
	}
	saved := func(name any) (engine.Table, error) {
		t, err := b.table(dir, name)
		return savedTable{t, &b.saver}, err
	}
	for i := range b.engine.Steps {
		if b.engine.Steps[i].Results, err = saved(i); err != nil {
			return err
		}
	}
	out, err := filepath.Abs(b.plan.Out)
	if err != nil {
		return err
	}
	if b.delivered, err = b.table(dir, "delivered-"+digest.Of([]byte(out)).Hex()); err != nil {
		return err
	}
	if b.engine.Finished, err = saved("finished"); err != nil || !b.RetryFailed {
		return err
	}
	return b.forgetFailures(ctx)
}

// forgetFailures also forgets where the rows that will change were delivered, whatever the output folder.
func (b *Batch) forgetFailures(ctx context.Context) error {
	names, _ := fs.Glob(os.DirFS(b.stateDir()), "delivered-*.index")
	var deliveries []*rows.Table
	for _, name := range names {
		t, err := b.table(b.stateDir(), strings.TrimSuffix(name, ".index"))
		if err != nil {
			return err
		}
		deliveries = append(deliveries, t)
	}
	return b.engine.ForgetFailures(ctx, func(row int) (err error) {
		for _, t := range deliveries {
			err = cmp.Or(err, t.Put(row, nil))
		}
		return err
	})
}

func (b *Batch) makesFiles() bool {
	return slices.ContainsFunc(b.plan.Function.Steps, func(n *contract.Node) bool { return files.In(n.Type) })
}

func (b *Batch) table(dir string, name any) (*rows.Table, error) {
	t, err := rows.OpenTable(filepath.Join(dir, fmt.Sprint(name)))
	if err == nil {
		b.tables = append(b.tables, t)
	}
	return t, err
}

func (b *Batch) closeTables() {
	for _, t := range b.tables {
		t.Close()
	}
	b.tables = nil
}

// A saver guards the tables that a batch resumes from. Once one record is lost
// it saves no more: a later step would take that row for one that had failed.
type saver struct{ lost atomic.Pointer[error] }

func (s *saver) err() error {
	if lost := s.lost.Load(); lost != nil {
		return fmt.Errorf("cannot save the batch's results: %w", *lost)
	}
	return nil
}

type savedTable struct {
	engine.Table
	*saver
}

func (t savedTable) Put(row int, record []byte) error {
	if t.lost.Load() == nil {
		if err := t.Table.Put(row, record); err != nil {
			t.lost.CompareAndSwap(nil, new(err))
		}
	}
	return t.err()
}
