package cordon

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/explain"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/trust"
)

// Endorse allows the bundle to run from now on, if it has this identity. Pass
// the identity that a person reviewed, not whatever Inspect just returned.
//
// It keeps the screen, pin and limits of an existing endorsement, and a new
// version of a screened name is screened. Only EndorseWith drops a term.
func (b *Bundle) Endorse(identity string) error {
	_, err := b.EndorseWith(Review{Identity: identity})
	return err
}

// A Review is what a person saw of a bundle, and the terms on which they accept it.
type Review struct {
	Identity, Shape string // the bundle must have each that is set
	// Ask is used if neither is set. It shows a person the text, and returns nil if they agree.
	Ask func(text string) error
	Terms
}

// Terms are the flags of cordon endorse: Pin, Screen, MaxTime, MaxMemory and MinTier, and
// NoPin, NoScreen and ResetLimits to drop what an earlier endorsement had.
type Terms = trust.Choice

// A Tier says how little a VM is trusted, from 0 to 3.
type Tier = policy.Tier

// EndorseWith is Endorse with terms. It returns sentences that say what now holds.
func (b *Bundle) EndorseWith(review Review) ([]string, error) {
	a, store := b.content.Analysis, b.host.Trust
	name, choice := a.Contract.Name(), store.Resolve(a, review.Terms)
	_, err := choice.Terms(a)
	if err := cmp.Or(store.Complies(a, b.signature), err, b.host.CheckState(true)); err != nil {
		return nil, err
	}
	if err := b.reviewed(review); err != nil {
		return nil, err
	}
	if choice.Screen && !slices.ContainsFunc(a.Functions, func(f *flow.Function) bool { return len(f.Exposures) == 0 }) {
		return nil, fault.Refused("not endorsed: every function of %s has services, and a screened call can have none; to do without the screen, use cordon endorse --no-screen", name)
	}
	if _, damage := store.List(); damage != nil {
		b.host.Events.Notice("warning: a record is damaged, and if it had --screen for %s, that is not kept; see cordon list", name)
	}
	additions := store.Additions(a, b.signature)
	terms, err := store.Endorse(a, b.signature, review.Terms, time.Now())
	if err != nil {
		return nil, err
	}
	said := []string{fmt.Sprintf("Endorsed %s (%s).", name, a.Contract.Identity().Short())}
	if review.Identity == "" && review.Shape != "" && additions != nil {
		said = append(said, "This accepts what its shape does not show, and what a pin would refuse in an update:")
		for _, addition := range additions {
			said = append(said, "  "+addition)
		}
	}
	if choice.Pin {
		said = append(said, fmt.Sprintf("Pinned: an update of the same shape needs no review within these terms: %v.", terms))
	}
	if key := b.signature.Signer(a.Contract.Identity()); key != "" && key != terms.Signer {
		said = append(said, fmt.Sprintf("It is now signed by %s. To have the pin follow that key, endorse it with --pin.", key))
	}
	if choice.Screen {
		said = append(said, "Every call of it will be screened, until you endorse it with --no-screen.")
	} else if choice.NoScreen {
		said = append(said, "Its calls will not be screened, unless they say --screen.")
	}
	return said, nil
}

// A Standing says who signed a bundle (Signer, Trusted, Principals, Pinned), and
// whether it keeps to the caller's policy (Policies, Complies, Breaches).
type Standing = trust.Standing

// Standing returns the bundle's Standing now.
func (b *Bundle) Standing() Standing { return b.host.Trust.Standing(b.content.Analysis, b.signature) }

func (b *Bundle) reviewed(review Review) error {
	a := b.content.Analysis
	switch {
	case review.Identity != "" || review.Shape != "":
		return cmp.Or(sameDigest("identity", review.Identity, a.Contract.Identity()), sameDigest("shape", review.Shape, a.Shape))
	case review.Ask == nil:
		return fault.Invalid("an endorsement needs the identity or the shape that you reviewed")
	}
	text, err := b.Explain()
	if err != nil {
		return err
	}
	if base, changes := b.host.Trust.Changes(a); len(changes) > 0 {
		text += fmt.Sprintf("\nAgainst the one that you endorsed (%s):\n%s", base.Identity.Short(), explain.Changes(changes))
	}
	return review.Ask(text)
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
