package release

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/cordon/internal/fault"
)

var now = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func golden(t *testing.T, name, path string, replace ...string) {
	t.Helper()
	got := strings.NewReplacer(replace...).Replace(string(must(os.ReadFile(path))))
	if want, _ := os.ReadFile(filepath.Join("testdata", name)); got != string(want) {
		t.Errorf("%s changed:\n%s", name, got)
	}
}

func holding(dir string, contents ...string) *Folder {
	o := must(claim(dir, "run-1", now))
	for _, content := range contents {
		must(o.Hold("out/"+content, func(w io.Writer) error {
			_, err := io.WriteString(w, content)
			return err
		}))
	}
	return o
}

func TestPublishThenReleaseByHand(t *testing.T) {
	home, o := t.TempDir(), holding(t.TempDir(), "clean", "private", "swapped", "clean")
	must(0, os.WriteFile(o.Path("000003"), []byte("SWAPPED"), 0o600))
	must(o.publish(screened, []byte(safe(o.Files[0], o.Files[2], o.Files[3]))))
	golden(t, "report.json", filepath.Join(o.Dir, reportFile))
	golden(t, "audit.json", o.AuditPath())
	released := must(os.ReadDir(filepath.Join(o.Dir, ReleasedDir)))
	if info := must(released[0].Info()); len(released) != 1 || info.Mode() != 0o644 || !info.ModTime().Equal(now) {
		t.Errorf("released %v: %v, %v", released, info.Mode(), info.ModTime())
	}
	held := must(os.ReadDir(o.Path("")))
	for _, entry := range held {
		if len(held) != 3 || must(entry.Info()).Mode() != 0o600 {
			t.Errorf("%v of %v", entry, held)
		}
	}
	if _, err := claim(o.Dir, "run-2", now); !errors.Is(err, fault.ErrInvalid) {
		t.Errorf("a second run got the folder: %v", err)
	}

	must(0, o.Record(home))
	for _, run := range []string{"", "run-1", o.Dir} {
		o = must(Find(home, run))
	}
	if path := must(o.ReleaseByHand(home, must(o.Held("out/private")), now)); string(must(os.ReadFile(path))) != "private" {
		t.Errorf("%s has other bytes", path)
	}
	golden(t, "record.json", recordPath(home, "run-1"), o.Dir, "OUT")
	if _, err := o.ReleaseByHand(home, must(o.Held("000003")), now); err == nil {
		t.Error("released bytes that the audit does not name")
	}
	must(0, os.WriteFile(recordPath(home, "run-1"), nil, 0o600))
	if _, err := o.ReleaseByHand(home, must(o.Held("000002")), now); err == nil {
		t.Error("released off the record")
	}
	audit := bytes.Replace(must(os.ReadFile(o.AuditPath())), []byte("000002"), []byte("../../x"), 1)
	must(0, os.WriteFile(o.AuditPath(), audit, 0o600))
	if _, err := Find(home, o.Dir); !errors.Is(err, fault.ErrInvalid) {
		t.Errorf("an audit that names a path: %v", err)
	}
}

// fails requires an error that says want.
func fails(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestClaim(t *testing.T) {
	for _, name := range []string{HeldDir, ReleasedDir, reportFile, byHandDir} {
		dir := t.TempDir()
		must(0, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
		_, err := claim(dir, "run-1", now)
		fails(t, err, name+" is already there")
	}
	dir := t.TempDir()
	_, err := claim(filepath.Join(dir, "missing"), "run-1", now)
	fails(t, err, "cannot write to the output folder")

	var group sync.WaitGroup
	var winners atomic.Int64
	for range 10 {
		group.Go(func() {
			if _, err := claim(dir, "run-1", now); err != nil {
				fails(t, err, "held is already there")
			} else {
				winners.Add(1)
			}
		})
	}
	group.Wait()
	if winners.Load() != 1 {
		t.Errorf("%d runs got the folder", winners.Load())
	}
}

func TestHoldKeepsAWholeNewFileOrNone(t *testing.T) {
	o := holding(t.TempDir())
	half := func(w io.Writer) error {
		must(io.WriteString(w, "half"))
		return io.ErrUnexpectedEOF
	}
	if _, err := o.Hold("a", half); !errors.Is(err, io.ErrUnexpectedEOF) || len(o.Files)+len(must(os.ReadDir(o.Path("")))) != 0 {
		t.Errorf("holds %v: %v", o.Files, err)
	}
	must(0, os.WriteFile(o.Path("000001"), []byte("there"), 0o600))
	if _, err := o.Hold("a", half); !errors.Is(err, os.ErrExist) || string(must(os.ReadFile(o.Path("000001")))) != "there" {
		t.Errorf("overwrote a file: %v", err)
	}
}

func TestAFailedPublishLosesNothing(t *testing.T) {
	for want, spoil := range map[string]func(*Folder){
		ReleasedDir: func(o *Folder) { must(0, os.Mkdir(filepath.Join(o.Dir, ReleasedDir), 0o700)) },
		reportFile:  func(o *Folder) { must(0, os.Mkdir(filepath.Join(o.Dir, reportFile), 0o700)) },
		"year":      func(o *Folder) { o.Time = now.AddDate(10_000, 0, 0) },
	} {
		o := holding(t.TempDir(), "clean")
		spoil(o)
		_, err := o.publish(screened, []byte(safe(o.Files...)))
		fails(t, err, want)
		if _, err := os.Stat(o.Path("000001")); err != nil {
			t.Errorf("%s: %v", want, err)
		}
	}
}

func TestAFileThatCannotBeCopiedIsHeld(t *testing.T) {
	o := holding(t.TempDir(), "gone", "unreadable", "blocked")
	must(0, errors.Join(os.Remove(o.Path("000001")), os.Remove(o.Path("000002")),
		os.Mkdir(o.Path("000002"), 0o700), os.Mkdir(o.Path("000003.checked"), 0o700)))
	if released := must(o.publish(screened, []byte(safe(o.Files...)))); len(released) != 0 {
		t.Errorf("released %v", released)
	}
	for i, want := range []string{"open " + o.Path("000001"), "read " + o.Path("000002"), "open " + o.Path("000003.checked")} {
		if !strings.Contains(o.Files[i].Held, want) {
			t.Errorf("held because %q, want %q", o.Files[i].Held, want)
		}
	}
}

func TestTenRunsAtOnceReleaseFive(t *testing.T) {
	var group sync.WaitGroup
	var released atomic.Int64
	home := t.TempDir()
	for i := range 10 {
		o := holding(t.TempDir(), fmt.Sprint(i))
		group.Go(func() {
			p := screened
			p.Debited = must(Debit(home, DefaultLabel, DefaultRuns, now)) > 0
			released.Add(int64(len(must(o.publish(p, []byte(safe(o.Files...)))))))
		})
	}
	group.Wait()
	if released.Load() != 5 {
		t.Errorf("released %d", released.Load())
	}
}

func TestLedgerDays(t *testing.T) {
	home := t.TempDir()
	for i, c := range []struct {
		label string
		at    time.Time
		want  int
	}{
		{"a", now, 1}, {"a", now.In(time.FixedZone("", 23*3600)), 2}, {"a", now, 0}, {"b", now, 1},
		{"a", now.AddDate(0, 0, -1), 0}, {"a", now.AddDate(0, 0, 1), 1},
	} {
		if got := must(Debit(home, c.label, 2, c.at)); got != c.want {
			t.Errorf("debit %d is run %d, want %d", i, got, c.want)
		}
	}
	golden(t, "ledger.json", filepath.Join(home, "ledger.json"))
}

func TestAnUnusableLedgerDenies(t *testing.T) {
	denies := func(what, home string) {
		sound := what == "unwritable" || what == "unlockable" // deleting that would only lose its count
		if n, err := Debit(home, "a", 5, now); n != 0 || !errors.Is(err, fault.ErrRefused) || sound == strings.Contains(err.Error(), "delete it") {
			t.Errorf("%q: run %d, %v", what, n, err)
		}
	}
	sound := must(os.ReadFile("testdata/ledger.json"))
	with := func(old, changed string) string { return strings.Replace(string(sound), old, changed, 1) }
	for _, content := range []string{"", "{}", "null", string(sound[:40]), with(`"a": 1`, `"a": -1`), with(`"a": 1`, `"a": null`), with(`"a": 1`, `"a": 5, "a": 1`),
		with(`"version": 1`, `"version": 2`), with("2026-01-03", "0"), with("runs", "ran"),
		with(`"version": 1`, `"version": 0`), with("{\n    \"a\": 1\n  }", "null")} {
		home := t.TempDir()
		must(0, os.WriteFile(filepath.Join(home, "ledger.json"), []byte(content), 0o600))
		denies(content, home)
	}
	unreadable, unwritable := t.TempDir(), t.TempDir()
	must(0, os.Mkdir(filepath.Join(unreadable, "ledger.json"), 0o700))
	denies("unreadable", unreadable)
	// A link can be read but is never replaced, even by root.
	must(0, os.WriteFile(filepath.Join(unwritable, "target"), sound, 0o600))
	must(0, os.Symlink("target", filepath.Join(unwritable, "ledger.json")))
	denies("unwritable", unwritable)
	unlockable := t.TempDir()
	must(0, os.Symlink("missing/lock", filepath.Join(unlockable, "ledger.json.lock")))
	denies("unlockable", unlockable)
}

func TestABadLabelIsRefused(t *testing.T) {
	for _, label := range []string{"", "a b", "\xff", strings.Repeat("a", 41)} {
		if n, err := Debit(t.TempDir(), label, 5, now); n != 0 || !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("%q: run %d, %v", label, n, err)
		}
	}
}
