package release

import (
	"io"
	"testing"

	"example.com/cordon/internal/policy"
)

func TestWhichGate(t *testing.T) {
	for _, c := range []struct {
		gate                  Gate
		open, screen, rebuilt bool
		name                  string
	}{
		{Gate{}, false, false, false, "quarantine"},
		{GateFor(false, policy.Offline, policy.Networked), true, false, false, "quarantine"},
		{GateFor(true), false, true, false, "the screen"},
		{GateFor(false, policy.Offline, policy.Untrusted), false, false, true, "quarantine"},
		{GateFor(true, policy.Hostile), false, true, true, "the screen"},
	} {
		if g := c.gate; (g.Pass() != nil) != c.open || g.Screens() != c.screen || g.Quarantines() != c.rebuilt || g.String() != c.name {
			t.Errorf("%+v: got %#v", c, g)
		}
	}
}

func TestWhatEachGateRecordsAndAsks(t *testing.T) {
	for _, c := range []struct {
		gate                     Gate
		quarantine, screen, asks bool
	}{
		{GateFor(true, policy.Offline), false, true, false},
		{GateFor(false, policy.Untrusted), true, false, false},
		{GateFor(false, policy.Offline, policy.Hostile), true, false, true},
	} {
		h, asked := must(c.gate.Claim(t.TempDir(), "run", Caps{Bytes: 9}, now)), false
		h.Confirm(func() bool { asked = true; return false })
		if h.Quarantined != c.quarantine || h.Screened != c.screen || asked != c.asks {
			t.Errorf("%+v: quarantined %t, screened %t, asked %t", c, h.Quarantined, h.Screened, asked)
		}
		if original, rebuilt := h.Eligible(File{}), h.Eligible(File{RebuiltFrom: "1"}); original == c.quarantine || !rebuilt {
			t.Errorf("%+v: an original is eligible: %t, a rebuilt file: %t", c, original, rebuilt)
		}
		h.Files = []File{{RebuiltFrom: "1"}, {RebuiltFrom: "1", Released: "a"}}
		if h.HoldRest("late"); h.Files[0].Held != "late" || h.Files[1].Held != "" {
			t.Errorf("%+v: held %+v", c, h.Files)
		}
	}
}

func TestOnlyADebitAVerdictAndAConfirmationOpenWhatIsHeld(t *testing.T) {
	for _, c := range []struct {
		gate              Gate
		runs              int
		verdict, confirms bool
		released          int
	}{
		{Gate{}, 1, true, true, 0},
		{GateFor(true), 1, true, false, 1},
		{GateFor(true), 0, true, true, 0},
		{GateFor(true), 1, false, true, 0},
		{Gate{screen: true, confirm: true}, 1, true, false, 0},
		{Gate{screen: true, confirm: true}, 1, true, true, 1},
	} {
		dir := t.TempDir()
		h := must(c.gate.Claim(dir, "run", Caps{Bytes: 9, Files: 1, Runs: c.runs}, now))
		if _, err := c.gate.Claim(dir, "again", Caps{}, now); err == nil {
			t.Error("a folder was claimed twice")
		}
		f := *must(h.Hold("a", func(io.Writer) error { return nil }))
		must(h.Debit(t.TempDir(), DefaultLabel, now))
		h.Confirm(func() bool { return c.confirms })
		var verdicts []byte
		if c.verdict {
			verdicts = []byte(safe(f))
		}
		if eligible, got := h.Eligible(f), must(h.Publish(verdicts)); len(got) != c.released || eligible != c.gate.screen {
			t.Errorf("%+v: released %v, eligible %t", c, got, eligible)
		}
		if h.HoldRest("the rest"); (h.Files[0].Held == "") != (c.released == 1) {
			t.Errorf("%+v: then held for %q", c, h.Files[0].Held)
		}
	}
}
