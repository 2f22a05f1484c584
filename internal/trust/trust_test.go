package trust

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
)

var now = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// analysis has a fixed shape, so that the golden record tests only this package.
func analysis(name, function string) *flow.Analysis {
	spec := contract.Spec{Format: contract.Format, Name: name, Functions: map[string]contract.Function{function: {}}}
	return &flow.Analysis{Contract: must(contract.New(spec)), Shape: digest.Of(nil)}
}

func refused(t *testing.T, err error, want string) {
	t.Helper()
	if !errors.Is(err, fault.ErrRefused) || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want a refusal with %q", err, want)
	}
}

// endorse endorses an unsigned contract.
func (s *Store) endorse(a *flow.Analysis, c Choice, at time.Time) error {
	return errOf(s.Endorse(a, nil, c, at))
}

func errOf[T any](_ T, err error) error { return err }

func TestLifecycle(t *testing.T) {
	s, a, update, other := Open(t.TempDir()), analysis("ship", "f"), analysis("ship", "g"), analysis("other", "f")
	refused(t, errOf(s.Check(a, nil)), "not endorsed; review")
	if errOf(os.Stat(s.dir)) == nil {
		t.Error("a refusal wrote to the store")
	}
	must(0, s.endorse(a, Choice{}, now))
	refused(t, errOf(s.Check(other, nil)), "not endorsed; review")
	refused(t, errOf(s.Check(update, nil)), "code or limits differ")
	update.Shape = digest.Of([]byte("wider"))
	refused(t, errOf(s.Check(update, nil)), "exposure differ")
	must(0, errors.Join(s.endorse(update, Choice{}, now.Add(-time.Hour)), s.endorse(other, Choice{}, now)))
	if all := must(s.List()); len(all) != 3 || all[0].Name != "other" || all[1].Shape != update.Shape {
		t.Errorf("listed %v", all)
	}
	hex := a.Contract.Identity().Hex()
	for _, which := range []string{"", "sha256:", hex[:7], "shop"} {
		if _, err := s.Revoke(which, now); !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("revoking %q: %v", which, err)
		}
	}
	if s.endorse(a, Choice{}, time.Time{}) == nil || errOf(s.Revoke("ship", time.Time{})) == nil {
		t.Error("accepted the zero time")
	}
	for i, which := range []string{hex[:8], "sha256:" + hex, "ship"} {
		proof := must(s.Check(a, nil))
		must(0, s.endorse(a, Choice{}, now.Add(time.Minute)))
		must(0, proof.Recheck())
		if revoked := must(s.Revoke(which, now)); len(revoked) != max(i, 1) || must(s.IsEndorsed(a)) || !must(s.IsEndorsed(other)) {
			t.Errorf("%q revoked %v", which, revoked)
		}
		refused(t, proof.Recheck(), "revoked it on 2026-01-02")
		must(0, s.endorse(a, Choice{}, now))
	}
	proof := must(s.Check(a, nil))
	must(0, os.RemoveAll(s.dir))
	refused(t, proof.Recheck(), "not endorsed")
}

func TestRecord(t *testing.T) {
	s, a, other := Open(t.TempDir()), analysis("ship", "f"), analysis("other", "f")
	must(0, errors.Join(s.endorse(a, Choice{}, now.In(time.FixedZone("", 3600))), s.endorse(other, Choice{}, now)))
	path, proof, golden := s.path(a.Contract.Identity()), must(s.Check(a, nil)), string(must(os.ReadFile("testdata/endorsement.json")))
	if got := string(must(os.ReadFile(path))); got != golden {
		t.Fatalf("the record changed: %s", got)
	}
	const advice = "delete that file, then endorse"
	for _, c := range [][3]string{
		{golden, "", advice}, {"}", "", "unexpected EOF"}, {"}", "}{}", advice}, {"{", `{"terms":1,`, advice}, {": 1,", ": 0,", advice},
		{a.Contract.Identity().Hex(), other.Contract.Identity().Hex(), advice}, {a.Shape.Hex(), "", advice}, {`"ship"`, `""`, advice},
		{`"2026-01-02T03:04:05Z"`, "null", advice}, {`"version": 1`, `"terms":1,"version":2`, "later release of Cordon; use that release"},
		{"{", `{"expires":1,`, `unknown key "expires"`}, {"{", `{"under":"x",`, advice},
		{`"2026-01-02T03:04:05Z"`, `"0001-01-01T00:00:00Z"`, advice}, {"{", `{"name":"ship",`, advice}, {`"name"`, `"Name"`, advice},
	} {
		must(0, os.WriteFile(path, []byte(strings.Replace(golden, c[0], c[1], 1)), 0o600))
		all, damage := s.List()
		endorsed, err := s.IsEndorsed(a)
		for _, err := range []error{damage, err, proof.Recheck(), errOf(s.Check(a, nil)), s.endorse(a, Choice{}, now)} {
			refused(t, err, c[2])
		}
		if endorsed || len(all) != 1 || !must(s.IsEndorsed(other)) {
			t.Errorf("%q: endorsed %v, listed %v", c, endorsed, all)
		}
	}
	must(0, errors.Join(os.Remove(path), s.endorse(a, Choice{}, now), proof.Recheck()))
}

func TestConcurrentWriters(t *testing.T) {
	home := t.TempDir()
	must(0, Open(home).endorse(analysis("shared", "f"), Choice{}, now))
	var wg sync.WaitGroup
	var revocations atomic.Int64
	for i := range 8 {
		wg.Go(func() {
			revoked, _ := Open(home).Revoke("shared", now)
			revocations.Add(int64(len(revoked)))
			if err := Open(home).endorse(analysis(fmt.Sprint("c", i), "f"), Choice{}, now); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if all := must(Open(home).List()); len(all) != 9 || revocations.Load() != 1 {
		t.Errorf("%d records and %d revocations", len(all), revocations.Load())
	}
}

func TestTermsBindAPreparedFunction(t *testing.T) {
	s, a := Open(t.TempDir()), analysis("ship", "f")
	must(0, s.endorse(a, Choice{}, now))
	before := must(s.Check(a, nil))
	must(0, s.endorse(a, Choice{Screen: true}, now))
	refused(t, before.Recheck(), "terms of the endorsement have changed")
	if after := must(s.Check(a, nil)); !after.Terms().Screen || after.Recheck() != nil {
		t.Errorf("the terms are %+v", after.Terms())
	}
}

func TestRevokeSuggestsAnotherName(t *testing.T) {
	s := pinned(t, version("1"), Choice{})
	must(s.Revoke("test", now))
	for which, want := range map[string]string{"tent": `"tent" (did you mean "test"?); see`, "test": `"test"; see`} {
		if _, err := s.Revoke(which, now); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestOtherFilesAreNoRecords(t *testing.T) {
	s := pinned(t, version("1"), Choice{})
	for _, name := range []string{".json", "notes.json", version("1").Contract.Identity().Hex()} {
		must(0, os.WriteFile(filepath.Join(s.dir, name), nil, 0o600))
	}
	if all, damage := s.List(); len(all) != 1 || damage != nil {
		t.Errorf("listed %v, %v", all, damage)
	}
}

func TestUnusableStore(t *testing.T) {
	s, a := Open(t.TempDir()), analysis("ship", "f")
	identity := a.Contract.Identity()
	unsaved := func(err error, want string) {
		t.Helper()
		if endorsed, _ := s.IsEndorsed(a); endorsed || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("endorsed is %v after %v, want %q", endorsed, err, want)
		}
	}
	must(0, os.WriteFile(s.dir, nil, 0o600))
	refused(t, errOf(s.List()), "cannot read the endorsements")
	unsaved(s.endorse(a, Choice{}, now), "mkdir")
	must(0, errors.Join(os.Remove(s.dir), os.MkdirAll(s.contractPath(identity), 0o700)))
	unsaved(s.endorse(a, Choice{}, now), "not saved")
	must(0, os.Remove(s.contractPath(identity)))
	unsaved(s.endorse(a, Choice{}, now.AddDate(10_000, 0, 0)), "not saved") // JSON has no such year
	must(0, os.Mkdir(s.path(identity), 0o700))
	refused(t, errOf(s.Check(a, nil)), errOf(os.ReadFile(s.path(identity))).Error())
}
