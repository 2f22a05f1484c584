package rows

import (
	"os"
	"path/filepath"
	"testing"
)

func TestTableSurvivesReopeningAndDropsTornRecords(t *testing.T) {
	path := filepath.Join(t.TempDir(), "t")
	table, err := OpenTable(path)
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range []int{2, 0, 4, 3} {
		if err := table.Put(row, []byte{'=', byte('0' + row)}); err != nil {
			t.Fatal(err)
		}
	}
	table.Close()
	// An interrupted batch must resume under a later release, so this layout is fixed.
	index, _ := os.ReadFile(path + ".index")
	if want := "\x02\x00\x00\x00\x00\x00\x00\x00\x02\x00\x00\x00"; len(index) != 5*entrySize || string(index[:12]) != want {
		t.Errorf("index is %q", index)
	}
	if err := os.WriteFile(path+".data", []byte("=2=0=X="), 0o600); err != nil {
		t.Fatal(err)
	}
	if table, err = OpenTable(path); err != nil {
		t.Fatal(err)
	}
	defer table.Close()
	for row, want := range []string{"=0", "", "=2", "", "", ""} {
		if got, err := table.Get(row); string(got) != want || err != nil {
			t.Errorf("row %d: got %q, %v", row, got, err)
		}
	}
}
