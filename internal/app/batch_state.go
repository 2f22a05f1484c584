package app

import (
	"fmt"
	"sync/atomic"

	"example.com/cordon/internal/engine"
)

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
