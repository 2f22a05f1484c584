package app

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"example.com/cordon/internal/rows"
)

func TestNothingIsSavedAfterARecordIsLost(t *testing.T) {
	var s saver
	open := func() (savedTable, *rows.Table) {
		table, err := rows.OpenTable(filepath.Join(t.TempDir(), "0"))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { table.Close() })
		return savedTable{table, &s}, table
	}
	first, broken := open()
	later, _ := open()
	if err := errors.Join(later.Put(0, []byte("=1")), s.err(), broken.Close()); err != nil {
		t.Fatal(err)
	}
	for _, err := range []error{first.Put(1, []byte("=2")), later.Put(1, []byte("-")), s.err()} {
		if !errors.Is(err, os.ErrClosed) {
			t.Errorf("got %v", err)
		}
	}
	kept, _ := later.Get(0)
	if refused, _ := later.Get(1); string(kept) != "=1" || refused != nil {
		t.Errorf("the table has %q and %q", kept, refused)
	}
}
