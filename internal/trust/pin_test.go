package trust

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"example.com/cordon/internal/contract"
	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/value"
)

type edit func(*contract.Spec)

// version returns one contract with the given code, after edits.
func version(code string, edits ...edit) *flow.Analysis {
	reads := []ct.Arg{{Path: "zip", Type: ct.String}}
	spec := ct.Spec(ct.Of(value.Record, "zip", ct.String, "name", ct.String), ct.Arg{},
		ct.Step{Name: "a", Services: "geo", Args: reads, Result: ct.String}, ct.Step{Name: "b", Services: "tax", Args: reads},
		ct.Step{Name: "c"}, ct.Step{Name: "d"})
	task("a", func(t *contract.Task) { t.Wasm = digest.Of([]byte(code)) })(&spec)
	for _, e := range edits {
		e(&spec)
	}
	return must(flow.Analyze(must(contract.New(spec))))
}

func task(name string, change func(*contract.Task)) edit {
	return func(s *contract.Spec) {
		t := s.Tasks[name]
		change(&t)
		s.Tasks[name] = t
	}
}

func vm(name string, tier policy.Tier, image string) edit {
	return task(name, func(t *contract.Task) {
		t.Kind, t.Wasm, t.Command, t.CPUs, t.Disk, t.Tier, t.Image = contract.VM, "", []string{"true"}, 1, 1<<30, tier, image
	})
}

func bReads(path string) edit {
	return func(s *contract.Spec) { s.Functions["f"].Steps["b"].Args["a"] = contract.Arg{Path: path} }
}

func takes(d time.Duration) edit { return task("a", func(t *contract.Task) { t.Limits.Timeout = d }) }

func pinned(t *testing.T, a *flow.Analysis, c Choice) *Store {
	s := Open(t.TempDir())
	c.Pin = true
	must(0, s.Endorse(a, c, now))
	return s
}

func TestPinKeepsToItsTerms(t *testing.T) {
	more := task("b", func(t *contract.Task) { t.Limits.Memory++ })
	secret := func(s *contract.Spec) {
		s.Services["geo"] = contract.Service{URL: ct.URL("geo"), Secrets: []string{"KEY"}}
	}
	roomy := Choice{MaxTime: time.Hour, MaxMemory: 1 << 30}
	for _, c := range []struct {
		choice        Choice
		before, after []edit
		refusal       string
	}{
		{},
		{after: []edit{takes(time.Millisecond)}},
		{choice: roomy, after: []edit{takes(time.Minute), more}},
		{before: []edit{secret, bReads("a")}},
		{before: []edit{vm("c", 0, "")}, after: []edit{vm("c", 2, "")}},
		{after: []edit{bReads("name")}, refusal: "f: tax.example now also gets name"},
		{after: []edit{takes(2 * time.Second)}, refusal: "may take 6s, and your --max-time is 5s"},
		{after: []edit{more}, refusal: "268435457 bytes of memory, and your --max-memory is 256 MiB"},
		{after: []edit{bReads("a")}, refusal: "new relay in f, from https://geo.example to https://tax.example"},
		{after: []edit{secret}, refusal: "new secret, KEY for https://geo.example"},
		{choice: roomy, after: []edit{vm("c", 2, "")}, refusal: "new kind of task, vm"},
		{before: []edit{vm("c", 2, ""), vm("d", 2, "")}, after: []edit{vm("c", 2, ""), vm("d", 0, "")}, refusal: "--min-tier is 2"},
		{before: []edit{vm("c", 2, ""), vm("d", 0, "")}, after: []edit{vm("c", 0, "")}, refusal: "no longer treated as that of tier 2"},
		{before: []edit{vm("c", 0, "")}, after: []edit{vm("c", 0, string(digest.Of(nil)))}, refusal: "new image"},
		{after: []edit{func(s *contract.Spec) { s.Name = "other" }}, refusal: "not endorsed; review"},
	} {
		s, update := pinned(t, version("1", c.before...), c.choice), version("2", c.after...)
		if want := c.refusal == ""; s.Admits(update) != want || len(must(s.List())) != 1 {
			t.Errorf("%q: Admits is not %v, or wrote", c.refusal, want)
		}
		if _, err := s.Check(update); c.refusal != "" {
			refused(t, err, c.refusal)
		} else if err != nil {
			t.Error(err)
		}
		if must(s.IsEndorsed(update)) != (c.refusal == "") {
			t.Errorf("%q: the record is wrong", c.refusal)
		}
	}
	refused(t, Open(t.TempDir()).Endorse(version("1"), Choice{MaxTime: time.Second}, now), "--max-time is 1s")
}

func TestUpdatesInheritTheTerms(t *testing.T) {
	s := pinned(t, version("1"), Choice{Screen: true, MaxTime: time.Minute})
	small, large := must(s.Check(version("2", takes(time.Millisecond)))), must(s.Check(version("3", takes(50*time.Second))))
	if want := must(s.Check(version("1"))).Terms(); !want.Screen || !reflect.DeepEqual(small.Terms(), want) || !reflect.DeepEqual(large.Terms(), want) {
		t.Errorf("got %v and %v, want %v", small.Terms(), large.Terms(), want)
	}
	refused(t, errOf(s.Check(version("4", takes(time.Minute)))), "--max-time is 1m0s")
	// A new pin replaces the old one, so its tighter terms hold.
	must(0, s.Endorse(version("5"), Choice{Pin: true}, now.Add(-time.Hour)))
	refused(t, errOf(s.Check(version("6", takes(2*time.Second)))), "--max-time is 5s")
}

func TestRevokingEndsThePin(t *testing.T) {
	for code, left := range map[string]int{"1": 0, "2": 1, "never called": 2} {
		s := pinned(t, version("1"), Choice{})
		must(s.Check(version("2")))
		must(s.RevokeContract(version(code), now))
		if active := slices.DeleteFunc(must(s.List()), func(e Endorsement) bool { return !e.Active() }); len(active) != left {
			t.Errorf("revoking %s left %v", code, active)
		}
		refused(t, errOf(s.Check(version("3"))), "not endorsed")
		must(0, s.Endorse(version("4"), Choice{Pin: true}, now.Add(time.Hour)))
		must(s.Check(version("3")))
		refused(t, errOf(s.Check(version(code))), "you revoked it")
	}
}

func TestDamage(t *testing.T) {
	s, identity := pinned(t, version("1"), Choice{}), version("1").Contract.Identity()
	// The kept contract only words a refusal, so a swapped one admits nothing.
	must(0, os.WriteFile(s.contractPath(identity), version("2", bReads("name")).Contract.Encoded(), 0o600))
	refused(t, errOf(s.Check(version("2", bReads("name")))), "exposure differ")
	must(0, os.WriteFile(s.path(digest.Of(nil)), []byte("{"), 0o600))
	refused(t, errOf(s.Check(version("2"))), "could hide a revocation")
	must(s.Check(version("1")))
}

func TestEveryChangeIsRecordedFirst(t *testing.T) {
	s := Open(t.TempDir())
	var events []Event
	var failure error
	s.Record = func(event Event, _ Endorsement) error {
		if failure == nil {
			events = append(events, event)
		}
		return failure
	}
	for _, change := range []func() error{
		func() error { return s.Endorse(version("1"), Choice{Pin: true}, now) },
		func() error { return errOf(s.Check(version("2"))) },
		func() error { return errOf(s.Revoke("test", now)) },
	} {
		before := must(s.List())
		if failure = errors.New("full"); !errors.Is(change(), failure) || !reflect.DeepEqual(must(s.List()), before) {
			t.Errorf("after %v, a change outlived its hook's failure", events)
		}
		failure = nil
		must(0, change())
	}
	if got := fmt.Sprint(events); got != "[endorse auto-endorse unpin revoke revoke]" {
		t.Errorf("recorded %s", got)
	}
}

func TestConcurrentCallersAdmitOnce(t *testing.T) {
	s, update := pinned(t, version("1"), Choice{}), version("2")
	admitted := make(chan digest.Digest, 8)
	var wg sync.WaitGroup
	for range cap(admitted) {
		wg.Go(func() {
			if pin, ok := must(s.Check(update)).Admitted(); ok {
				admitted <- pin
			}
		})
	}
	if wg.Wait(); len(admitted) != 1 || <-admitted != version("1").Contract.Identity() {
		t.Error("not admitted exactly once, by the pin")
	}
}

func TestPinnedRecord(t *testing.T) {
	a := version("1", bReads("a"), vm("c", 2, string(digest.Of(nil))), func(s *contract.Spec) {
		s.Services["geo"] = contract.Service{URL: ct.URL("geo"), Secrets: []string{"KEY"}}
	})
	s := pinned(t, a, Choice{Screen: true})
	if got := must(os.ReadFile(s.path(a.Contract.Identity()))); string(got) != string(must(os.ReadFile("testdata/pinned.json"))) {
		t.Errorf("the record changed:\n%s", got)
	}
}

// settledProof returns a proof whose next Recheck takes the short way.
func settledProof(tb testing.TB) (*Store, *Endorsed) {
	s, a := Open(tb.TempDir()), version("1")
	must(0, s.Endorse(a, Choice{}, now))
	proof, old := must(s.Check(a)), time.Now().Add(-time.Hour)
	if must(0, errors.Join(os.Chtimes(proof.path, old, old), proof.Recheck())); proof.seen.Load() == nil {
		tb.Fatal("an old record was not remembered")
	}
	return s, proof
}

func TestRecheckSeesEveryChange(t *testing.T) {
	for want, change := range map[string]func(*Store, string) error{
		"you revoked it": func(s *Store, _ string) error { return errOf(s.Revoke("test", now)) },
		"have changed":   func(s *Store, _ string) error { return s.Endorse(version("1"), Choice{Screen: true}, now) },
		"review it":      func(s *Store, _ string) error { return os.Rename(s.dir, s.dir+".old") },
		"is damaged": func(_ *Store, path string) error {
			return os.WriteFile(path, make([]byte, must(os.Stat(path)).Size()), 0o600)
		},
	} {
		s, proof := settledProof(t)
		must(0, change(s, proof.path))
		refused(t, proof.Recheck(), want)
		refused(t, proof.Recheck(), want)
	}
	if settled(now, now.Add(2*time.Second)) || settled(now.Add(1), now.Add(10*time.Millisecond)) {
		t.Error("a time within one tick counts as settled")
	}
}

func BenchmarkRecheck(b *testing.B) {
	_, proof := settledProof(b)
	for b.Loop() {
		must(0, proof.Recheck())
	}
}
