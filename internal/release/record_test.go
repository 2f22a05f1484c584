package release

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// recorded makes a run that holds one file, and that Find can find.
func recorded(t *testing.T, home, runID string) *Folder {
	o := holding(t.TempDir(), "a")
	o.RunID = runID
	must(0, o.SaveAudit())
	must(0, o.Record(home))
	return o
}

func TestFind(t *testing.T) {
	home := t.TempDir()
	_, err := Find(home, "")
	fails(t, err, "no run has been behind")

	first, last := recorded(t, home, "20260101"), recorded(t, home, "20260102")
	must(Debit(home, DefaultLabel, 1, now))
	t.Chdir(filepath.Dir(first.Dir))
	for run, want := range map[string]*Folder{"": last, first.RunID: first, first.Dir: first, filepath.Base(first.Dir): first} {
		if o, err := Find(home, run); err != nil || o.RunID != want.RunID {
			t.Errorf("%q: found %+v, %v", run, o, err)
		}
	}
	must(0, os.RemoveAll(last.Dir))
	for _, run := range []string{"unknown", "../ledger", last.RunID} {
		_, err := Find(home, run)
		fails(t, err, "there is no ")
	}
}

func TestFindByLastOrTheStartOfAnID(t *testing.T) {
	home := t.TempDir()
	first, last := recorded(t, home, "2026-a1"), recorded(t, home, "2026-b1")
	t.Chdir(first.Dir) // which "" does not name
	for run, want := range map[string]*Folder{"": last, "last": last, "2026-a": first} {
		if o, err := Find(home, run); err != nil || o.RunID != want.RunID {
			t.Errorf("%q: found %+v, %v", run, o, err)
		}
	}
	_, err := Find(home, "2026")
	fails(t, err, "ambiguous")

	t.Chdir(t.TempDir())
	must(0, os.Rename(first.Dir, "2026"))
	if o, err := Find(home, "2026"); err != nil || o.RunID != first.RunID {
		t.Errorf("a folder of that name: found %+v, %v", o, err)
	}
}

func TestFindRefusesWhatCordonDidNotWrite(t *testing.T) {
	const audit, record = "audit", "record"
	for _, c := range []struct{ file, old, changed, want string }{
		{record, "{", "", "cannot use the record"},
		{record, `"version": 1`, `"version": 2`, "version 2, from a later release"},
		{audit, `"version": 1`, `"version": 2`, "it has version 2"},
		{audit, "{", "", "not a JSON object"},
		{audit, "run-1", "run-2", "it is that of another run"},
		{audit, "run-1", "../run-1", "it is damaged"},
		{audit, "sha256:", "sha256:../", "it is damaged"},
		{audit, `"000001"`, `"0", "extension": "1"`, "it is damaged"},
	} {
		home := t.TempDir()
		path := map[string]string{audit: recorded(t, home, "run-1").AuditPath(), record: recordPath(home, "run-1")}[c.file]
		must(0, os.WriteFile(path, []byte(strings.Replace(string(must(os.ReadFile(path))), c.old, c.changed, 1)), 0o600))
		_, err := Find(home, "run-1")
		fails(t, err, c.want)
	}
}

func TestARecordNeedsItsLockAndAWholePath(t *testing.T) {
	home, o := t.TempDir(), holding(t.TempDir())
	must(0, os.Mkdir(filepath.Join(home, "releases"), 0o700))
	must(0, os.Symlink("missing/lock", filepath.Join(home, "releases", "all.lock")))
	fails(t, o.Record(home), "cannot lock")

	t.Chdir(o.Dir)
	must(0, os.RemoveAll(o.Dir))
	o.Dir = "."
	fails(t, o.Record(t.TempDir()), "getwd")
}

func TestHeld(t *testing.T) {
	o := &Folder{Audit: Audit{Files: []File{
		{Name: "1", Origin: "first"},
		{Name: "2", Origin: "doc"},
		{Name: "3", Origin: "doc", RebuiltFrom: "2"},
		{Name: "4", Origin: "1", Released: "out"},
	}}}
	for name, want := range map[string]string{"1": "1", "first": "1", "2": "2", "doc": "3"} {
		if f, err := o.Held(name); f.Name != want {
			t.Errorf("%s: got %+v, %v", name, f, err)
		}
	}
	for name, want := range map[string]string{"4": "was released already", "5": "holds nothing named"} {
		_, err := o.Held(name)
		fails(t, err, want)
	}
}

func TestOnlyAnOriginalBehindQuarantineIsHostile(t *testing.T) {
	quarantined := Audit{Quarantined: true}
	if !quarantined.Hostile(File{}) || quarantined.Hostile(File{RebuiltFrom: "1"}) || (Audit{Screened: true}).Hostile(File{}) {
		t.Error("Hostile picks the wrong files")
	}
}
