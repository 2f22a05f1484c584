package trust

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/cordon/internal/contract"
	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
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

func secret(s *contract.Spec) {
	s.Services["geo"] = contract.Service{URL: ct.URL("geo"), Secrets: []string{"KEY"}}
}

func renamed(s *contract.Spec) { s.Name = "other" }

func takes(d time.Duration) edit { return task("a", func(t *contract.Task) { t.Limits.Timeout = d }) }

func pinned(t *testing.T, a *flow.Analysis, c Choice) *Store {
	s := Open(t.TempDir())
	c.Pin = true
	must(0, s.endorse(a, c, now))
	return s
}

func TestPinKeepsToItsTerms(t *testing.T) {
	more := task("b", func(t *contract.Task) { t.Limits.Memory++ })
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
		{choice: Choice{MinTier: new(policy.Hostile)}},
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
		{after: []edit{renamed}, refusal: "not endorsed; review"},
	} {
		s, update := pinned(t, version("1", c.before...), c.choice), version("2", c.after...)
		if want := c.refusal == ""; s.Admits(update, nil) != want || len(must(s.List())) != 1 {
			t.Errorf("%q: Admits is not %v, or wrote", c.refusal, want)
		}
		if _, err := s.Check(update, nil); c.refusal != "" {
			refused(t, err, c.refusal)
		} else if err != nil {
			t.Error(err)
		}
		if must(s.IsEndorsed(update)) != (c.refusal == "") {
			t.Errorf("%q: the record is wrong", c.refusal)
		}
	}
	refused(t, Open(t.TempDir()).endorse(version("1"), Choice{MaxTime: time.Second}, now), "--max-time is 1s")
}

func TestUpdatesInheritTheTerms(t *testing.T) {
	s := pinned(t, version("1"), Choice{Screen: true, MaxTime: time.Minute})
	small, large := must(s.Check(version("2", takes(time.Millisecond)), nil)), must(s.Check(version("3", takes(50*time.Second)), nil))
	if want := must(s.Check(version("1"), nil)).Terms(); !want.Screen || !reflect.DeepEqual(small.Terms(), want) || !reflect.DeepEqual(large.Terms(), want) {
		t.Errorf("got %v and %v, want %v", small.Terms(), large.Terms(), want)
	}
	refused(t, errOf(s.Check(version("4", takes(time.Minute)), nil)), "--max-time is 1m0s")
	// A new pin replaces the old one, so its tighter terms hold.
	must(0, s.endorse(version("5"), Choice{Pin: true}, now.Add(-time.Hour)))
	refused(t, errOf(s.Check(version("6", takes(2*time.Second)), nil)), "--max-time is 5s")
}

func TestRevokingEndsThePin(t *testing.T) {
	for code, left := range map[string]int{"1": 0, "2": 1, "never called": 2} {
		s := pinned(t, version("1"), Choice{})
		must(s.Check(version("2"), nil))
		must(s.RevokeContract(version(code), now))
		if active := slices.DeleteFunc(must(s.List()), func(e Endorsement) bool { return !e.Active() }); len(active) != left {
			t.Errorf("revoking %s left %v", code, active)
		}
		refused(t, errOf(s.Check(version("3"), nil)), "not endorsed")
		must(0, s.endorse(version("4"), Choice{Pin: true}, now.Add(time.Hour)))
		must(s.Check(version("3"), nil))
		refused(t, errOf(s.Check(version(code), nil)), "you revoked it")
	}
}

func TestOnlyItsOwnNameMovesAPin(t *testing.T) {
	s := pinned(t, version("1"), Choice{})
	s.Record = func(event Event, e Endorsement) error {
		if event == EventUnpin && e.Name == "test" {
			t.Errorf("unpinned %v", e)
		}
		return nil
	}
	must(0, s.endorse(version("1"), Choice{Pin: true}, now))
	must(0, s.endorse(version("2"), Choice{}, now))
	must(0, s.endorse(version("1", renamed), Choice{Pin: true}, now))
	must(s.Revoke("other", now))
	refused(t, errOf(s.Check(version("2", renamed), nil)), "not endorsed; review")
	if _, err := s.RevokeContract(version("3", bReads("name")), now); !errors.Is(err, fault.ErrInvalid) {
		t.Errorf("revoking what no pin admits: %v", err)
	}
	must(s.Check(version("3"), nil))
}

func TestARestoredRecordRevivesNoPin(t *testing.T) {
	s, later := pinned(t, version("1"), Choice{MaxTime: time.Hour}), now.Add(time.Hour)
	path := s.path(version("1").Contract.Identity())
	backup := must(os.ReadFile(path))
	must(0, errors.Join(s.endorse(version("2"), Choice{Pin: true}, later), os.WriteFile(path, backup, 0o600)))
	refused(t, errOf(s.Check(version("3", takes(time.Minute)), nil)), "--max-time is 5s")
	must(0, s.endorse(version("3"), Choice{Pin: true}, later))
	if all := must(s.List()); len(slices.DeleteFunc(all, func(e Endorsement) bool { return !e.Pinned })) != 1 {
		t.Errorf("a new pin left others: %v", all)
	}
	must(s.RevokeContract(version("2"), later))
	must(0, os.WriteFile(path, backup, 0o600))
	refused(t, errOf(s.Check(version("4"), nil)), "your pin ended when you revoked")
}

// Another process may act between the steps of Check.
func TestAdmissionLooksAgain(t *testing.T) {
	s := pinned(t, version("1"), Choice{})
	must(0, s.endorse(version("2"), Choice{}, now))
	if under, err := s.admit(version("2"), "", now); under != "" || err != nil {
		t.Errorf("a contract with a record was admitted under %q: %v", under, err)
	}
	must(s.RevokeContract(version("2"), now))
	refused(t, errOf(s.endorseUnderPin(version("3"), "", now)), "you have no pin")
}

func TestChanges(t *testing.T) {
	s, identity, update := pinned(t, version("1"), Choice{}), version("1").Contract.Identity(), version("1", bReads("name"))
	if base, changes := s.Changes(update); base.Identity != identity || !strings.Contains(fmt.Sprint(changes), "now also gets name") {
		t.Errorf("against %v: %v", base, changes)
	}
	if base, changes := s.Changes(version("1", renamed)); base.Active() || changes != nil {
		t.Errorf("a new name, against %v: %v", base, changes)
	}
	must(0, os.WriteFile(s.contractPath(identity), update.Contract.Encoded(), 0o600))
	if base, changes := s.Changes(update); base.Active() || changes != nil {
		t.Errorf("a swapped copy, against %v: %v", base, changes)
	}
	const later = "a contract of a later format"
	must(0, os.WriteFile(s.contractPath(digest.Of([]byte(later))), []byte(later), 0o600))
	if s.kept(Endorsement{Identity: digest.Of([]byte(later))}) != nil {
		t.Error("read " + later)
	}
}

func TestRefusalsStayShort(t *testing.T) {
	s, full := Open(t.TempDir()), strings.Repeat("x", 400)
	for _, c := range []struct {
		reasons []string
		want    string
	}{
		{slices.Repeat([]string{full}, 10), strings.Repeat("  "+full+"\n", 10)},
		{slices.Repeat([]string{full + "x"}, 11), strings.Repeat("  "+full+"... (cut short)\n", 10) + "  and 1 more difference\n"},
	} {
		refused(t, s.refusal(version("1"), Endorsement{}, c.reasons), ":\n"+c.want+"review it")
	}
}

func TestDamage(t *testing.T) {
	s, identity := pinned(t, version("1"), Choice{}), version("1").Contract.Identity()
	// The kept contract only words a refusal, so a swapped one admits nothing.
	must(0, os.WriteFile(s.contractPath(identity), version("2", bReads("name")).Contract.Encoded(), 0o600))
	refused(t, errOf(s.Check(version("2", bReads("name")), nil)), "exposure differ")
	must(0, os.WriteFile(s.path(digest.Of(nil)), []byte("{"), 0o600))
	refused(t, errOf(s.Check(version("2"), nil)), "could hide a revocation")
	must(s.Check(version("1"), nil))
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
		func() error { return s.endorse(version("1"), Choice{Pin: true}, now) },
		func() error { return errOf(s.Check(version("2"), nil)) },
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

func TestAChangeStopsAtItsFirstFailure(t *testing.T) {
	s, full := pinned(t, version("1"), Choice{}), errors.New("full")
	var failing Event
	s.Record = func(event Event, _ Endorsement) error { return map[Event]error{failing: full}[event] }
	if failing = EventUnpin; !errors.Is(s.endorse(version("2"), Choice{Pin: true}, now), full) || must(s.IsEndorsed(version("2"))) {
		t.Error("a second pin was made")
	}
	for _, failing = range []Event{EventUnpin, EventRevoke} {
		if revoked, err := s.Revoke("test", now); revoked != nil || !errors.Is(err, full) {
			t.Errorf("%s failed: revoked %v, %v", failing, revoked, err)
		}
	}
}

func TestConcurrentCallersAdmitOnce(t *testing.T) {
	s, update := pinned(t, version("1"), Choice{}), version("2")
	admitted := make(chan digest.Digest, 8)
	var wg sync.WaitGroup
	for range cap(admitted) {
		wg.Go(func() {
			if pin, ok := must(s.Check(update, nil)).Admitted(); ok {
				admitted <- pin
			}
		})
	}
	if wg.Wait(); len(admitted) != 1 || <-admitted != version("1").Contract.Identity() {
		t.Error("not admitted exactly once, by the pin")
	}
}

func TestPinnedRecord(t *testing.T) {
	a := version("1", bReads("a"), vm("c", 2, string(digest.Of(nil))), secret)
	s := pinned(t, a, Choice{Screen: true})
	if got := must(os.ReadFile(s.path(a.Contract.Identity()))); string(got) != string(must(os.ReadFile("testdata/pinned.json"))) {
		t.Errorf("the record changed:\n%s", got)
	}
}

func TestParallelIsATerm(t *testing.T) {
	parallel := func(s *contract.Spec) { s.Parallel, s.Format = true, contract.LatestFormat }
	refused(t, errOf(pinned(t, version("1"), Choice{MaxTime: time.Hour}).Check(version("2", parallel), nil)), "its steps now overlap (parallel = true)")
	s := pinned(t, version("1", parallel), Choice{})
	for _, update := range []*flow.Analysis{version("2", parallel), version("3")} {
		if terms := must(s.Check(update, nil)).Terms(); !strings.HasSuffix(terms.String(), ", parallel") {
			t.Errorf("the terms are %v", terms)
		}
	}
}
