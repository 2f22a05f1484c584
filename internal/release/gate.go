package release

import (
	"cmp"
	"context"
	"slices"
	"time"

	"example.com/cordon/internal/files"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/value"
)

// A Gate is what stands between a function's output and its caller: the screen,
// quarantine, both or nothing. The zero Gate holds everything.
type Gate struct{ none, screen, quarantine, confirm bool }

// GateFor is the one place that decides whether output is gated. tiers are those
// of the function's steps.
func GateFor(screen bool, tiers ...policy.Tier) Gate {
	g := Gate{screen: screen, quarantine: slices.ContainsFunc(tiers, policy.Tier.Quarantined), confirm: slices.Contains(tiers, policy.Hostile)}
	g.none = !g.screen && !g.quarantine
	return g
}

// Screens reports whether output needs a debit and the screen's verdict.
func (g Gate) Screens() bool { return g.screen }

// Quarantines reports whether only rebuilt copies of the output may leave.
func (g Gate) Quarantines() bool { return g.quarantine }

func (g Gate) String() string {
	if g.screen {
		return "the screen"
	}
	return "quarantine"
}

// A Pass lets output go to the caller as it is. Only Gate.Pass makes one.
type Pass interface {
	// Deliver copies a result's files to out, and returns the result with their new paths.
	Deliver(ctx context.Context, out files.Out, t *value.Type, result value.Value) (value.Value, error)
	granted()
}

// Pass returns nil unless the output is not gated.
func (g Gate) Pass() Pass {
	if !g.none {
		return nil
	}
	return pass{}
}

type pass struct{}

func (pass) granted() {}

func (pass) Deliver(ctx context.Context, out files.Out, t *value.Type, result value.Value) (value.Value, error) {
	return out.Deliver(ctx, t, result)
}

// A Held is the output of one run behind a gate. Only Debit, Confirm and the
// verdicts that Publish is given can open it.
type Held struct {
	*Folder
	policy Policy
}

// Claim takes the folder dir for the output of a run that has yet to start.
func (g Gate) Claim(dir, runID string, caps Caps, now time.Time) (*Held, error) {
	folder, err := claim(dir, runID, now)
	if err != nil {
		return nil, err
	}
	folder.Quarantined, folder.Screened = g.quarantine, g.screen
	return &Held{folder, Policy{Quarantine: g.quarantine, Screen: g.screen, Caps: caps, Confirmed: !g.confirm}}, nil
}

// Debit counts the run in the ledger, and returns its number today, or 0 past the day's cap.
func (h *Held) Debit(home, label string, now time.Time) (int, error) {
	number, err := Debit(home, label, h.policy.Caps.Runs, now)
	h.policy.Debited = number > 0
	return number, err
}

// Confirm asks the caller, if the output comes from tier 3.
func (h *Held) Confirm(ask func() bool) { h.policy.Confirmed = h.policy.Confirmed || ask() }

// Eligible reports whether a verdict could still release f.
func (h *Held) Eligible(f File) bool { return h.policy.Excludes(f) == "" }

// HoldRest gives a reason to each file that has no fate yet.
func (h *Held) HoldRest(reason string) {
	for i, f := range h.Files {
		if f.Released == "" {
			h.Files[i].Held = cmp.Or(h.policy.Excludes(f), reason)
		}
	}
}

// Publish releases what Decide allows, and writes the report and the audit.
func (h *Held) Publish(verdicts []byte) ([]receipt.Released, error) {
	return h.publish(h.policy, verdicts)
}
