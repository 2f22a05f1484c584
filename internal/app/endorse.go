package app

import (
	"os"
	"slices"
	"time"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/explain"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/trust"
)

// An Answer is what the caller reviewed: at least one of a contract's digests.
// It comes with the caller's terms.
type Answer struct {
	Identity, Shape string
	Terms           trust.Choice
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
	if a.Resolve(b, answer.Terms).Screen && !slices.ContainsFunc(b.Functions, func(f *flow.Function) bool { return len(f.Exposures) == 0 }) {
		return fault.Refused("not endorsed: every function of %s has services, and a screened call can have none; to do without the screen, use cordon endorse --no-screen", b.Contract.Name())
	}
	if _, damage := a.trust.List(); damage != nil {
		a.log.notice("warning: a record is damaged, and if it had --screen for %s, that is not kept; see cordon list", b.Contract.Name())
	}
	return a.trust.Endorse(b.Analysis, answer.Terms, time.Now())
}

// Resolve adds to a choice the terms that endorsing b would keep.
func (a *App) Resolve(b *Bundle, choice trust.Choice) trust.Choice {
	return a.trust.Resolve(b.Analysis, choice)
}

// endorsed refuses b unless it is endorsed, and says so if a pin has just done that.
func (a *App) endorsed(b *Bundle) (*trust.Endorsed, error) {
	proof, err := a.trust.Check(b.Analysis)
	if err != nil {
		return nil, err
	}
	if pin, ok := proof.Admitted(); ok {
		a.log.notice("endorsed %s (%s) automatically: it has the shape that you pinned (%s), and is within your terms",
			b.Contract.Name(), b.Contract.Identity().Short(), pin.Short())
	}
	return proof, nil
}

// Update says how b differs from the endorsed contract of its name, if there is one.
func (a *App) Update(b *Bundle) (trust.Endorsement, []explain.Change) {
	return a.trust.Changes(b.Analysis)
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
func (a *App) Revoke(which string) (revoked []trust.Endorsement, err error) {
	before, _ := a.trust.List() // only to say which pins ended
	if b := bundleAt(which); b != nil {
		revoked, err = a.trust.RevokeContract(b.Analysis, time.Now())
	} else {
		revoked, err = a.trust.Revoke(which, time.Now())
	}
	for _, e := range before {
		if e.Pinned && slices.ContainsFunc(revoked, func(r trust.Endorsement) bool { return r.Name == e.Name }) {
			a.log.notice("the pin on %s has ended", e.Name)
		}
	}
	return revoked, err
}

// bundleAt returns the bundle at path, or nil if there is none.
func bundleAt(path string) *Bundle {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	b, _ := Open(path)
	return b
}
