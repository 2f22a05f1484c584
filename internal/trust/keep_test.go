package trust

import (
	"testing"
	"time"

	"example.com/cordon/internal/policy"
)

func TestEndorsingAgainKeepsWhatIsNotDropped(t *testing.T) {
	type kept struct {
		pin, screen bool
		time        time.Duration
		memory      int64
		tier        policy.Tier
	}
	a, tier := version("1"), policy.Hostile
	for _, c := range []struct {
		again Choice
		want  kept
	}{
		{Choice{}, kept{true, true, time.Hour, 1 << 30, tier}},
		{Choice{NoScreen: true}, kept{true, false, time.Hour, 1 << 30, tier}},
		{Choice{NoPin: true}, kept{false, true, time.Hour, 1 << 30, tier}},
		{Choice{MaxTime: time.Minute}, kept{true, true, time.Minute, 1 << 30, tier}},
		{Choice{MaxMemory: 2 << 30, MinTier: new(policy.Offline)}, kept{true, true, time.Hour, 2 << 30, 0}},
		{Choice{ResetLimits: true}, kept{true, true, 5 * time.Second, 256 << 20, 0}},
	} {
		s := pinned(t, a, Choice{Screen: true, MaxTime: time.Hour, MaxMemory: 1 << 30, MinTier: &tier})
		for _, choice := range []Choice{c.again, {}} {
			must(0, s.endorse(a, choice, now))
			e := must(s.List())[0]
			if got := (kept{e.Pinned, e.Terms.Screen, e.Terms.MaxTime, e.Terms.MaxMemory, e.Terms.MinTier}); got != c.want {
				t.Errorf("%+v, then %+v: got %+v", c.again, choice, got)
			}
		}
	}
}

func TestTheScreenStaysWithAName(t *testing.T) {
	s, clock := Open(t.TempDir()), now
	endorse := func(code string, c Choice, want bool, edits ...edit) {
		t.Helper()
		clock = clock.Add(time.Minute)
		must(0, s.endorse(version(code, edits...), c, clock))
		if got := must(s.Check(version(code, edits...), nil)).Terms(); got.Screen != want || c.MaxTime == 0 && got.MaxTime != 5*time.Second {
			t.Errorf("version %s with %+v: %v", code, c, got)
		}
	}
	endorse("1", Choice{Screen: true, MaxTime: time.Hour}, true)
	endorse("1", Choice{}, false, renamed)
	endorse("2", Choice{NoScreen: true}, false)
	endorse("2", Choice{}, false)
	endorse("3", Choice{}, true)
	must(s.Revoke("test", clock))
	endorse("4", Choice{}, true)
	endorse("4", Choice{NoScreen: true}, false)
	endorse("5", Choice{Screen: true}, true)
	must(s.RevokeContract(version("5"), clock))
	endorse("6", Choice{}, false)
	endorse("1", Choice{}, true)
}

func TestAnOlderPinDoesNotShedTheScreen(t *testing.T) {
	s := pinned(t, version("1"), Choice{})
	screened := func(code string) bool { return must(s.Check(version(code), nil)).Terms().Screen }
	must(0, s.endorse(version("2"), Choice{}, now.Add(time.Second)))
	if s.Resolve(version("3"), Choice{}).Pin || must(s.pinFor(version("3"), "")).Terms.Screen {
		t.Error("an update got a term that nobody asked for")
	}
	must(0, s.endorse(version("2"), Choice{Screen: true}, now.Add(time.Minute)))
	must(0, s.endorse(version("1"), Choice{}, now.Add(time.Hour)))
	if !screened("3") {
		t.Error("the pin admitted an update without the screen")
	}
	must(0, s.endorse(version("1"), Choice{NoScreen: true}, time.Now().Add(time.Hour)))
	if screened("4") {
		t.Error("the screen could not be dropped")
	}
}

func TestRevokingAnUncalledUpdateKeepsTheScreen(t *testing.T) {
	for _, screen := range []bool{true, false} {
		s := pinned(t, version("1"), Choice{Screen: screen})
		must(s.RevokeContract(version("2"), now.Add(time.Minute)))
		must(s.Revoke("test", now.Add(time.Hour)))
		if got := s.Resolve(version("3"), Choice{}).Screen; got != screen {
			t.Errorf("the next version's screen: got %v, want %v", got, screen)
		}
	}
}
