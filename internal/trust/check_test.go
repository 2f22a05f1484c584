package trust

import (
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"example.com/cordon/internal/contract"
)

// settledProof returns a proof whose next Recheck takes the short way.
func settledProof(tb testing.TB) (*Store, *Endorsed) {
	s, a := Open(tb.TempDir()), version("1")
	must(0, s.endorse(a, Choice{}, now))
	proof, old := must(s.Check(a, nil)), time.Now().Add(-time.Hour)
	if must(0, errors.Join(os.Chtimes(proof.path, old, old), proof.Recheck())); proof.seen.Load() == nil {
		tb.Fatal("an old record was not remembered")
	}
	return s, proof
}

func TestRecheckSeesEveryChange(t *testing.T) {
	for want, change := range map[string]func(*Store, string) error{
		"you revoked it": func(s *Store, _ string) error { return errOf(s.Revoke("test", now)) },
		"have changed":   func(s *Store, _ string) error { return s.endorse(version("1"), Choice{Screen: true}, now) },
		"review it":      func(s *Store, _ string) error { return os.Rename(s.dir, s.dir+".old") },
		"is damaged":     func(_ *Store, path string) error { return os.WriteFile(path, zeros(path), 0o600) },
	} {
		s, proof := settledProof(t)
		must(0, change(s, proof.path))
		refused(t, proof.Recheck(), want)
		refused(t, proof.Recheck(), want)
	}
}

// zeros returns damage of the same size as the file.
func zeros(path string) []byte { return make([]byte, must(os.Stat(path)).Size()) }

func TestRecheckSeesChangesThatKeepTheTime(t *testing.T) {
	for _, change := range []func(path string) error{
		func(path string) error { return os.Truncate(path, 1) },
		func(path string) error {
			return errors.Join(os.WriteFile(path, zeros(path), 0o600), os.Chmod(path, 0o400))
		},
		func(path string) error {
			return errors.Join(os.WriteFile(path+".new", zeros(path), 0o600), os.Rename(path+".new", path))
		},
	} {
		_, proof := settledProof(t)
		then := must(os.Stat(proof.path)).ModTime()
		must(0, errors.Join(proof.Recheck(), change(proof.path), os.Chtimes(proof.path, then, then)))
		refused(t, proof.Recheck(), "is damaged")
	}
	// Until its time is past, a record can change and look just the same.
	_, proof := settledProof(t)
	soon := time.Now().Add(time.Hour)
	must(0, errors.Join(os.Chtimes(proof.path, soon, soon), proof.Recheck()))
	must(0, errors.Join(os.WriteFile(proof.path, zeros(proof.path), 0o600), os.Chtimes(proof.path, soon, soon)))
	refused(t, proof.Recheck(), "is damaged")
}

func TestSettled(t *testing.T) {
	for modified, wait := range map[time.Time]time.Duration{now: 3 * time.Second, now.Add(1): 100 * time.Millisecond} {
		if settled(modified, modified.Add(wait)) || !settled(modified, modified.Add(wait+1)) {
			t.Errorf("%v does not settle just after %v", modified, wait)
		}
	}
}

func TestRecheckReadsOnlyIfItMust(t *testing.T) {
	s, proof := settledProof(t)
	if proof.store = Open(t.TempDir()); proof.Recheck() != nil {
		t.Error("an unchanged record was read again")
	}
	// So it looks to Recheck if the record appears between its stat and its read.
	if proof.store, proof.path = s, proof.path+".absent"; proof.Recheck() != nil {
		t.Error("a record in force was refused")
	}
}

func TestOnlyTheCallersOwnContractNeedsNoRecord(t *testing.T) {
	refused(t, (*Endorsed)(nil).Recheck(), "not endorsed")
	refused(t, new(Endorsed).Recheck(), "not endorsed")
	if err := must(Open(t.TempDir()).Own(contract.OpenFile())).Recheck(); err != nil {
		t.Error(err)
	}
}

func TestCheckReadsOnlyItsOwnRecord(t *testing.T) {
	s, proof := settledProof(t)
	cost := func() float64 { return testing.AllocsPerRun(10, func() { must(s.Check(proof.Analysis(), nil)) }) }
	alone := cost()
	for i := range 10 {
		must(0, s.endorse(analysis(fmt.Sprint("c", i), "f"), Choice{}, now))
	}
	if among := cost(); among > 2*alone {
		t.Errorf("%v allocations among other records, and %v alone", among, alone)
	}
}

func BenchmarkRecheck(b *testing.B) {
	_, proof := settledProof(b)
	for b.Loop() {
		must(0, proof.Recheck())
	}
}
