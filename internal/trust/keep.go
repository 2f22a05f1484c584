package trust

import (
	"cmp"
	"slices"

	"example.com/cordon/internal/flow"
)

// Resolve adds to c the terms that endorsing a would keep. A contract that is
// endorsed keeps its screen, pin and limits. Any other is screened if its name is.
func (s *Store) Resolve(a *flow.Analysis, c Choice) Choice {
	all, _ := s.List() // a damaged record has no terms to give
	var own, latest Endorsement
	var inForce []Endorsement
	for _, e := range all {
		if e.Name != a.Contract.Name() {
			continue
		}
		if latest = e; e.Identity == a.Contract.Identity() {
			own = e
		}
		if e.Active() {
			inForce = append(inForce, e)
		}
	}
	// Revoking a contract and endorsing it again must not remove its screen.
	from := append(slices.Clone(inForce), own)
	if own.Active() {
		from = []Endorsement{own}
	} else if inForce == nil {
		from = append(from, latest)
	}
	c.Screen = c.Screen || !c.NoScreen && slices.ContainsFunc(from, func(e Endorsement) bool { return e.Terms.Screen })
	c.Pin = c.Pin || !c.NoPin && own.Pinned
	if own.Active() && !c.ResetLimits {
		c.MaxTime, c.MaxMemory = cmp.Or(c.MaxTime, own.Terms.MaxTime), cmp.Or(c.MaxMemory, own.Terms.MaxMemory)
		c.MinTier = cmp.Or(c.MinTier, &own.Terms.MinTier)
	}
	return c
}

// screenedSince reports whether the caller has asked for the screen on one of named since endorsing pin.
func screenedSince(named []Endorsement, pin Endorsement) bool {
	return slices.ContainsFunc(named, func(e Endorsement) bool { return e.Terms.Screen && e.Endorsed.After(pin.Endorsed) })
}
