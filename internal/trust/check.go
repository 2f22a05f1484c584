package trust

import (
	"io/fs"
	"os"
	"sync/atomic"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
)

// Endorsed is the proof that the caller endorsed a contract. Only Check and Own make one.
type Endorsed struct {
	analysis *flow.Analysis
	store    *Store
	path     string
	terms    Terms
	admitted digest.Digest
	own      bool
	seen     atomic.Pointer[fs.FileInfo] // of the record, when it was last found in force
}

// Own endorses a contract that Cordon wrote from the caller's own request.
func Own(c contract.Own) (*Endorsed, error) {
	a, err := flow.Analyze(c.Contract())
	return &Endorsed{analysis: a, own: err == nil}, err
}

// Analysis returns the contract that was endorsed.
func (e *Endorsed) Analysis() *flow.Analysis { return e.analysis }

// Terms returns the conditions that calls must keep.
func (e *Endorsed) Terms() Terms { return e.terms }

// Admitted returns the identity of the pin, if it was this very Check that endorsed the contract.
func (e *Endorsed) Admitted() (pin digest.Digest, ok bool) { return e.admitted, e.admitted != "" }

// IsEndorsed reports whether a contract has an endorsement in force. It fails on a damaged record.
func (s *Store) IsEndorsed(a *flow.Analysis) (bool, error) {
	e, _, err := s.read(a.Contract.Identity())
	return e.Active(), err
}

// Check refuses a contract that is not endorsed by its identity. One that a pin
// admits it endorses first.
func (s *Store) Check(a *flow.Analysis) (*Endorsed, error) {
	proof := &Endorsed{analysis: a, store: s, path: s.path(a.Contract.Identity())}
	e, found, err := s.read(a.Contract.Identity())
	if err == nil && !found {
		proof.admitted, err = s.admit(a, time.Now())
	}
	if err == nil && !e.Active() {
		e, err = s.inForce(a)
	}
	if err != nil {
		return nil, err
	}
	proof.terms = e.Terms
	return proof, nil
}

func (s *Store) inForce(a *flow.Analysis) (Endorsement, error) {
	name, identity := a.Contract.Name(), a.Contract.Identity()
	e, found, err := s.read(identity)
	switch {
	case err != nil || e.Active():
		return e, err
	case found:
		return e, fault.Refused("%s (%s) is not endorsed: you revoked it on %s", name, identity.Short(), e.Revoked.Format(time.DateOnly))
	}
	return e, unreviewed(a)
}

func unreviewed(a *flow.Analysis) error {
	return fault.Refused("%s (%s) is not endorsed; review it with cordon endorse", a.Contract.Name(), a.Contract.Identity().Short())
}

// Recheck refuses if the endorsement has since been revoked, damaged or given
// other terms for its calls. While the record is unchanged it costs one stat.
func (e *Endorsed) Recheck() error {
	if e != nil && e.own {
		return nil
	}
	if e == nil || e.store == nil {
		return fault.Refused("the contract is not endorsed")
	}
	now := time.Now()
	info, statErr := os.Stat(e.path)
	if seen := e.seen.Load(); statErr == nil && seen != nil && unchanged(*seen, info) {
		return nil
	}
	current, err := e.store.inForce(e.analysis)
	if err != nil {
		return err
	}
	if current.Terms.Screen != e.terms.Screen {
		return fault.Refused("the terms of the endorsement have changed since the function was prepared; prepare it again")
	}
	if statErr == nil && settled(info.ModTime(), now) {
		e.seen.Store(&info)
	}
	return nil
}

func unchanged(a, b fs.FileInfo) bool {
	return os.SameFile(a, b) && a.Size() == b.Size() && a.Mode() == b.Mode() && a.ModTime().Equal(b.ModTime())
}

// settled reports whether any write after now must leave a later time than
// modified. File times move in ticks, on some filesystems of two seconds.
func settled(modified, now time.Time) bool {
	if modified.Nanosecond() == 0 {
		return now.Sub(modified) > 3*time.Second
	}
	return now.Sub(modified) > 100*time.Millisecond
}
