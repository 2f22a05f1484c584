package trust

import (
	"cmp"
	"io/fs"
	"os"
	"sync/atomic"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/policyfile"
	"example.com/cordon/internal/signer"
)

// Endorsed is the proof that the caller endorsed a contract, and that the policy allows it. Only Check, Own and Rehearsal make one.
type Endorsed struct {
	grant
	call   *policyfile.Call            // of the function that it is for, if any
	seen   atomic.Pointer[fs.FileInfo] // of the record, when it was last found in force
	policy atomic.Pointer[reading]     // the last that allowed it
}

type grant struct {
	analysis *flow.Analysis
	store    *Store
	path     string
	terms    Terms
	key      string // that signed the bundle as it was opened
	admitted digest.Digest
	own      bool
	// rehearsal stands in for an endorsement where there is nothing of the caller's to protect.
	rehearsal bool
}

// Rehearsal returns a proof for a contract that no one has endorsed, under no policy.
// Package run takes it only with canned services, throwaway state and none of the caller's files.
func Rehearsal(a *flow.Analysis) *Endorsed {
	none, _ := load(nil) // no file, so no error
	proof := &Endorsed{grant: grant{analysis: a, store: new(Store), own: true, rehearsal: true}}
	proof.policy.Store(none)
	return proof
}

// IsRehearsal reports whether Rehearsal made e, or the proof that e came from.
func (e *Endorsed) IsRehearsal() bool { return e.rehearsal }

// Own endorses a contract that Cordon wrote from the caller's own request.
func (s *Store) Own(c contract.Own) (*Endorsed, error) {
	policy, unread := s.readPolicy()
	a, err := flow.Analyze(c.Contract())
	if err := cmp.Or(unread, err); err != nil {
		return nil, err
	}
	proof := &Endorsed{grant: grant{analysis: a, store: s, own: true}}
	proof.policy.Store(policy)
	return proof, nil
}

// For returns the proof for these calls, if the policy that e was checked against allows them. It does no I/O.
func (e *Endorsed) For(call policyfile.Call) (*Endorsed, error) {
	proof, policy := &Endorsed{grant: e.grant, call: &call}, e.policy.Load()
	if err := proof.allowedCall(policy); err != nil {
		return nil, err
	}
	proof.policy.Store(policy)
	return proof, nil
}

func (e *Endorsed) allowedCall(policy *reading) error {
	switch {
	case e.call == nil:
		return nil
	case e.own:
		return policy.Own(*e.call).Err()
	}
	return policy.Call(e.analysis, *e.call).Err()
}

// MustLog reports whether the policy, as last checked, has every run logged.
func (e *Endorsed) MustLog() bool { return e.policy.Load().Logs() }

// Signer returns the fingerprint of the key that signed the contract, or "" if none did.
// If it was signed when it was endorsed, that key counts, whatever has become of the signature's file.
func (e *Endorsed) Signer() string { return cmp.Or(e.terms.Signer, e.key) }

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

// Check refuses a contract that breaks the policy, or is not endorsed by its identity.
// One that a pin admits it endorses first.
func (s *Store) Check(a *flow.Analysis, sig *signer.Signature) (*Endorsed, error) {
	proof := &Endorsed{grant: grant{analysis: a, store: s, path: s.path(a.Contract.Identity()), key: sig.Signer(a.Contract.Identity())}}
	policy, err := s.comply(a, proof.key)
	if err != nil {
		return nil, err
	}
	proof.policy.Store(policy)
	e, found, err := s.read(a.Contract.Identity())
	if err == nil && !found {
		proof.admitted, err = s.admit(a, proof.key, time.Now())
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

// Recheck refuses if the policy no longer allows the contract or its calls, or if the endorsement has since
// been revoked, damaged or given other terms for them. While no file has changed it costs a stat of each.
func (e *Endorsed) Recheck() error {
	if e == nil || e.store == nil {
		return fault.Refused("the contract is not endorsed")
	}
	now := time.Now()
	if err := e.recheckPolicy(now); err != nil || e.own {
		return err
	}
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

func (e *Endorsed) recheckPolicy(now time.Time) error {
	policy, err := e.store.readPolicy()
	changed := policy != e.policy.Load()
	switch {
	case err != nil || e.own:
	case changed:
		err = policy.Bundle(e.analysis, e.key, now).Err()
	default: // a key can expire
		err = policy.Signer(e.key, now).Err()
	}
	if err == nil && changed {
		if err = e.allowedCall(policy); err == nil {
			e.policy.Store(policy)
		}
	}
	return err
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
