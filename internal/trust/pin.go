package trust

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/explain"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/signer"
	"example.com/cordon/internal/text"
)

// Admits reports whether a has no record, and a pin would endorse it. It changes nothing.
func (s *Store) Admits(a *flow.Analysis, sig *signer.Signature) bool {
	return s.pinWouldAdmit(a, sig.Signer(a.Contract.Identity())) && s.Complies(a, sig) == nil
}

// anySigner stands for whichever key a pin wants.
const anySigner = "*"

func (s *Store) pinWouldAdmit(a *flow.Analysis, key string) bool {
	_, err := s.pinFor(a, key)
	return err == nil
}

// admit endorses a under the pin of its name, on that pin's terms, and returns
// the pin's identity. It returns none if a has meanwhile been given a record.
func (s *Store) admit(a *flow.Analysis, key string, now time.Time) (under digest.Digest, err error) {
	// A refusal takes no lock, so that it writes nothing.
	_, err = s.pinFor(a, key)
	if err == nil {
		under, err = s.endorseUnderPin(a, key, now)
	}
	if errors.Is(err, errRecorded) {
		return "", nil
	}
	return under, err
}

// endorseUnderPin looks for the pin under the lock, since it may have just ended.
func (s *Store) endorseUnderPin(a *flow.Analysis, key string, now time.Time) (under digest.Digest, err error) {
	err = s.locked(func() error {
		pin, err := s.pinFor(a, key)
		if err != nil {
			return err
		}
		e := newEndorsement(a, pin.Terms, now)
		e.Under, under = pin.Identity, pin.Identity
		return s.add(EventAutomatic, e, a)
	})
	return under, err
}

var errRecorded = errors.New("the contract has a record of its own")

// pinFor returns the pin that admits a, as signed by key, or a refusal that says why none does.
func (s *Store) pinFor(a *flow.Analysis, key string) (Endorsement, error) {
	all, damage := s.List()
	if slices.ContainsFunc(all, func(e Endorsement) bool { return e.Identity == a.Contract.Identity() }) {
		return Endorsement{}, errRecorded
	}
	named := slices.DeleteFunc(all, func(e Endorsement) bool { return e.Name != a.Contract.Name() })
	base, found := baseline(named)
	var reasons []string
	switch {
	case !found:
		return Endorsement{}, unreviewed(a)
	case base.Shape != a.Shape:
		reasons = []string{"its API, services or exposure differ"}
	case !base.Pinned:
		reasons = []string{"its code or limits differ, and you have no pin on it"}
	case damage != nil:
		return Endorsement{}, errors.Join(fault.Refused("no update is endorsed automatically while a damaged record could hide a revocation"), damage)
	case slices.ContainsFunc(named, func(e Endorsement) bool { return e.Revoked.After(base.Endorsed) }):
		reasons = []string{"your pin ended when you revoked a contract of this name"}
	default:
		if reasons = append(base.Terms.signerChange(key), base.Terms.breaches(a)...); len(reasons) == 0 {
			base.Terms.Screen = base.Terms.Screen || screenedSince(named, base)
			return base, nil
		}
	}
	return Endorsement{}, s.refusal(a, base, reasons)
}

// baseline picks what an update is compared with: the pin, or else the latest endorsement in force.
func baseline(named []Endorsement) (base Endorsement, found bool) {
	for _, e := range named {
		if e.Active() && (e.Pinned || !base.Pinned) {
			base, found = e, true
		}
	}
	return base, found
}

// Changes says how a differs from the endorsement that it would update, if there is one.
func (s *Store) Changes(a *flow.Analysis) (Endorsement, []explain.Change) {
	if base, found := s.updated(a); found {
		if kept := s.kept(base); kept != nil {
			return base, explain.Diff(kept, a)
		}
	}
	return Endorsement{}, nil
}

// Additions says what endorsing a would accept that its shape does not show, and that a pin would refuse.
func (s *Store) Additions(a *flow.Analysis, sig *signer.Signature) []string {
	if endorsed, _ := s.IsEndorsed(a); endorsed {
		return nil
	}
	base, _ := s.updated(a)
	return append(base.Terms.signerChange(sig.Signer(a.Contract.Identity())), base.Terms.lacks(needs(a))...)
}

// updated returns the endorsement that a would update.
func (s *Store) updated(a *flow.Analysis) (Endorsement, bool) {
	all, _ := s.List()
	return baseline(slices.DeleteFunc(all, func(e Endorsement) bool { return e.Name != a.Contract.Name() }))
}

// refusal joins an error for each line: why a was not admitted, then how it differs from base.
func (s *Store) refusal(a *flow.Analysis, base Endorsement, reasons []string) error {
	const mostLines, longestLine = 10, 400
	var changes []string
	if kept := s.kept(base); kept != nil {
		for _, c := range explain.Diff(kept, a) {
			changes = append(changes, c.String())
		}
	}
	lines := []error{fault.Refused("this %s (%s) is not endorsed; against the one that you endorsed (%s):",
		base.Name, a.Contract.Identity().Short(), base.Identity.Short())}
	all := slices.Concat(reasons, changes)
	for _, line := range all[:min(len(all), mostLines)] {
		if len(line) > longestLine {
			line = fmt.Sprintf("%.*s... (cut short)", longestLine, line)
		}
		lines = append(lines, fault.Refused("  %s", line))
	}
	if len(all) > mostLines {
		lines = append(lines, fault.Refused("  and %s", text.Count(len(all)-mostLines, "more difference")))
	}
	return errors.Join(append(lines, fault.Refused("review it with cordon endorse"))...)
}
