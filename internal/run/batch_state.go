package run

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/rows"
)

// stateDir keeps what the steps have finished, until the output is written.
func (b *Batch) stateDir() string { return filepath.Join(b.Host.Batches(), b.key.Hex()) }

func (b *Batch) filesDir() string { return filepath.Join(b.stateDir(), "files") }

// openState opens the steps' results, which the caller has locked.
func (b *Batch) openState() (err error) {
	dir := b.stateDir()
	_, err = os.Stat(dir)
	switch absent := errors.Is(err, fs.ErrNotExist); {
	case absent && b.Resume:
		return fault.Invalid("there is nothing to resume: no interrupted batch has this function, these rows and these routes (and, if it uses them, this pseudonym key and these stores)")
	case !absent && !b.Resume:
		b.say.Notice("starting over, though this batch was interrupted before; --resume would have continued it")
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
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
	b.engine.Finished, err = saved("finished")
	return err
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
