package trust

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/text"
)

// Endorsed is the proof that the caller endorsed a contract. Only Check and Typed make one.
type Endorsed struct {
	analysis *flow.Analysis
	store    *Store
	record   []byte
	terms    Terms
	typed    bool
}

// Typed endorses the contract that cordon run made of the caller's own command
// line. It must never be given one that came from a bundle.
func Typed(a *flow.Analysis) *Endorsed { return &Endorsed{analysis: a, typed: true} }

// Analysis returns the contract that was endorsed.
func (e *Endorsed) Analysis() *flow.Analysis { return e.analysis }

// Terms returns the conditions that calls must keep.
func (e *Endorsed) Terms() Terms { return e.terms }

// Recheck refuses if the endorsement has since been revoked, damaged or given
// other terms. It is cheap enough to precede every call.
func (e *Endorsed) Recheck() error {
	if e != nil && e.typed {
		return nil
	}
	if e == nil || e.store == nil {
		return fault.Refused("the contract is not endorsed")
	}
	data, err := os.ReadFile(e.store.path(e.analysis.Contract.Identity()))
	if err == nil && bytes.Equal(data, e.record) {
		return nil
	}
	current, err := e.store.Check(e.analysis)
	if err == nil && current.terms != e.terms {
		return fault.Refused("the terms of the endorsement have changed since the function was prepared; prepare it again")
	}
	return err
}

// IsEndorsed reports whether a contract may run. It fails on a damaged record.
func (s *Store) IsEndorsed(a *flow.Analysis) (bool, error) {
	e, _, err := s.read(a.Contract.Identity())
	return e.Active(), err
}

// Check refuses a contract that the caller has not endorsed by its identity.
func (s *Store) Check(a *flow.Analysis) (*Endorsed, error) {
	name, identity := a.Contract.Name(), a.Contract.Identity()
	e, data, err := s.read(identity)
	switch {
	case err != nil:
		return nil, err
	case e.Active():
		return &Endorsed{analysis: a, store: s, record: data, terms: e.Terms}, nil
	case data != nil:
		return nil, fault.Refused("%s (%s) is not endorsed: you revoked it on %s", name, identity.Short(), e.Revoked.Format(time.DateOnly))
	}
	others, _ := s.List() // only to word the refusal
	for _, other := range slices.Backward(others) {
		if other.Name == name && other.Active() {
			change := "its code or limits differ"
			if other.Shape != a.Shape {
				change = "its API, services or exposure differ"
			}
			return nil, fault.Refused("this %s (%s) is not endorsed: %s from the one that you endorsed (%s); review it with cordon endorse",
				name, identity.Short(), change, other.Identity.Short())
		}
	}
	return nil, fault.Refused("%s (%s) is not endorsed; review it with cordon endorse", name, identity.Short())
}

// In a record, the zero time means that it never happened.
var errNoTime = errors.New("an endorsement cannot be made or revoked at the zero time")

// Endorse records that the caller endorses a contract, on these terms alone.
func (s *Store) Endorse(a *flow.Analysis, terms Terms, now time.Time) error {
	if now.IsZero() {
		return errNoTime
	}
	return s.locked(func() error {
		if _, _, err := s.read(a.Contract.Identity()); err != nil {
			return err
		}
		return s.write(Endorsement{Version: Version, Name: a.Contract.Name(), Identity: a.Contract.Identity(), Shape: a.Shape, Endorsed: now.UTC(), Terms: terms})
	})
}

// Revoke ends the endorsements that which names: all of that name, or the one
// whose identity starts so. It returns them.
func (s *Store) Revoke(which string, now time.Time) (revoked []Endorsement, err error) {
	if now.IsZero() {
		return nil, errNoTime
	}
	const shortest = 8 // digits of an identity
	digits := strings.TrimPrefix(which, "sha256:")
	err = s.locked(func() error {
		all, damage := s.List()
		var names []string
		for _, e := range all {
			names = append(names, e.Name)
			if e.Active() && (e.Name == which || len(digits) >= shortest && strings.HasPrefix(e.Identity.Hex(), digits)) {
				e.Revoked = now.UTC()
				if err := s.write(e); err != nil {
					return err
				}
				revoked = append(revoked, e)
			}
		}
		if revoked == nil {
			return errors.Join(fault.Invalid("nothing endorsed is named by %.80q%s; see cordon list",
				which, text.Suggest(which, slices.DeleteFunc(names, func(n string) bool { return n == which }))), damage)
		}
		return nil
	})
	return revoked, err
}
