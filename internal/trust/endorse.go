package trust

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/signer"
	"example.com/cordon/internal/text"
)

// In a record, the zero time means that it never happened.
var errNoTime = errors.New("an endorsement cannot be made or revoked at the zero time")

func newEndorsement(a *flow.Analysis, terms Terms, now time.Time) Endorsement {
	return Endorsement{Version: Version, Name: a.Contract.Name(), Identity: a.Contract.Identity(), Shape: a.Shape, Endorsed: now.UTC(), Terms: terms}
}

// Endorse records that the caller endorses a contract, with choice as Resolve
// completes it, unless it breaks the policy. A pin takes the place of any other of that name.
// It returns the terms that then hold.
func (s *Store) Endorse(a *flow.Analysis, sig *signer.Signature, choice Choice, now time.Time) (terms Terms, err error) {
	if now.IsZero() {
		return Terms{}, errNoTime
	}
	if err := s.Complies(a, sig); err != nil {
		return Terms{}, err
	}
	err = s.locked(func() error {
		old, _, err := s.read(a.Contract.Identity())
		if err != nil {
			return err
		}
		if old.Pinned && choice == (Choice{}) {
			terms = old.Terms
			return nil // a new date would put the pin after a later screen or revocation
		}
		repinned, choice := choice.Pin, s.Resolve(a, choice)
		if terms, err = choice.Terms(a); err != nil {
			return err
		}
		// Anyone can sign any bundle, so a signature that was swapped or lost must not take over a pin.
		if terms.Signer = cmp.Or(sig.Signer(a.Contract.Identity()), old.Terms.Signer); choice.Pin && !repinned {
			terms.Signer = old.Terms.Signer
		}
		e := newEndorsement(a, terms, now)
		e.Pinned = choice.Pin
		if e.Pinned {
			all, _ := s.List() // no pin admits anything while a record is damaged
			if err := s.unpin(all, func(old Endorsement) bool { return old.Name == e.Name && old.Identity != e.Identity }); err != nil {
				return err
			}
		}
		return s.add(EventEndorse, e, a)
	})
	return terms, err
}

// unpin ends the pins that match. It comes first in a change, so that a crash leaves less endorsed, not more.
func (s *Store) unpin(all []Endorsement, match func(Endorsement) bool) error {
	for _, e := range all {
		if e.Pinned && match(e) {
			e.Pinned = false
			if err := s.write(EventUnpin, e); err != nil {
				return err
			}
		}
	}
	return nil
}

// Revoke ends the endorsements that which names: all of that name, or the one
// whose identity starts so, with the updates that it admitted. It returns them.
// It also ends the pin of their name, which would admit the same code rebuilt.
func (s *Store) Revoke(which string, now time.Time) ([]Endorsement, error) {
	return s.revoke(which, nil, now)
}

// RevokeContract is Revoke for a's identity, even if a is an update that its pin has yet to endorse.
func (s *Store) RevokeContract(a *flow.Analysis, now time.Time) ([]Endorsement, error) {
	return s.revoke(string(a.Contract.Identity()), a, now)
}

func (s *Store) revoke(which string, update *flow.Analysis, now time.Time) (revoked []Endorsement, err error) {
	if now.IsZero() {
		return nil, errNoTime
	}
	const shortest = 8 // digits of an identity
	digits := strings.TrimPrefix(which, "sha256:")
	meant := func(d digest.Digest) bool {
		return len(digits) >= shortest && strings.HasPrefix(d.Hex(), digits)
	}
	err = s.locked(func() error {
		all, damage := s.List()
		if update != nil && s.pinWouldAdmit(update, anySigner) {
			all = append(all, newEndorsement(update, Terms{Screen: s.Resolve(update, Choice{}).Screen}, now))
		}
		var names []string
		var ending []Endorsement
		ended := map[string]bool{}
		for _, e := range all {
			names = append(names, e.Name)
			if e.Active() && (e.Name == which || meant(e.Identity) || meant(e.Under)) {
				ending, ended[e.Name] = append(ending, e), true
			}
		}
		if ending == nil {
			return errors.Join(fault.Invalid("nothing endorsed is named by %.80q%s; see cordon list",
				which, text.Suggest(which, slices.DeleteFunc(names, func(n string) bool { return n == which }))), damage)
		}
		if err := s.unpin(all, func(e Endorsement) bool { return ended[e.Name] }); err != nil {
			return err
		}
		for _, e := range ending {
			e.Revoked, e.Pinned = now.UTC(), false
			if err := s.write(EventRevoke, e); err != nil {
				return err
			}
			revoked = append(revoked, e)
		}
		return nil
	})
	return revoked, err
}
