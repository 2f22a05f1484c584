package app

import (
	"os"
	"slices"
	"time"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/trust"
)

// An Answer is what the caller reviewed: at least one of a contract's digests.
// It comes with the caller's terms.
type Answer struct {
	Identity, Shape string
	Terms           trust.Terms
}

// Endorse lets b run, if it is what the caller reviewed.
func (a *App) Endorse(b *Bundle, answer Answer) error {
	if answer.Identity == "" && answer.Shape == "" {
		return fault.Invalid("an endorsement needs the identity or the shape that you reviewed")
	}
	if err := sameDigest("identity", answer.Identity, b.Contract.Identity()); err != nil {
		return err
	}
	if err := sameDigest("shape", answer.Shape, b.Shape); err != nil {
		return err
	}
	if answer.Terms.Screen && !slices.ContainsFunc(b.Functions, func(f *flow.Function) bool { return len(f.Exposures) == 0 }) {
		return fault.Refused("not endorsed: every function of %s has services, and a screened call can have none", b.Contract.Name())
	}
	return a.trust.Endorse(b.Analysis, answer.Terms, time.Now())
}

func sameDigest(what, given string, found digest.Digest) error {
	if given == "" {
		return nil
	}
	want, err := digest.Parse(given)
	if err != nil {
		return fault.Invalid("the %s %w", what, err)
	}
	if want != found {
		return fault.Refused("not endorsed: the bundle's %s is %s, not %s", what, found, want)
	}
	return nil
}

// Endorsements lists the endorsements in force. The error names any that are damaged.
func (a *App) Endorsements() ([]trust.Endorsement, error) {
	all, err := a.trust.List()
	active := []trust.Endorsement{}
	for _, e := range all {
		if e.Active() {
			active = append(active, e)
		}
	}
	return active, err
}

// Revoke ends endorsements. which is a bundle's path, a contract's name, or an identity.
func (a *App) Revoke(which string) ([]trust.Endorsement, error) {
	if info, err := os.Stat(which); err == nil && info.Mode().IsRegular() {
		if b, err := Open(which); err == nil {
			which = string(b.Contract.Identity())
		}
	}
	return a.trust.Revoke(which, time.Now())
}
