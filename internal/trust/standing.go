package trust

import (
	"fmt"
	"slices"
	"time"

	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/signer"
	"example.com/cordon/internal/text"
)

// A Standing says who signed a bundle, and what the caller's policy makes of it.
// Its text may be an author's: escape it before display.
type Standing struct {
	// Signer is the fingerprint of the key that signed it, or "".
	Signer string `json:"signer,omitempty"`
	// Trusted is whether the policy's signers list that key, and Principals their names for it.
	Trusted    bool   `json:"trusted"`
	Principals string `json:"principals,omitempty"`
	// Pinned is whether it is the key of the caller's pin on this name.
	Pinned bool `json:"pinned,omitempty"`
	// Policies are the files that apply. Breaches has each rule that is broken, or why they cannot be read.
	Policies []string `json:"policies,omitempty"`
	Complies bool     `json:"complies"`
	Breaches []string `json:"breaches,omitempty"`
}

// Standing returns that of a bundle now. It changes nothing.
func (s *Store) Standing(a *flow.Analysis, sig *signer.Signature) Standing {
	st, now := Standing{Signer: sig.Signer(a.Contract.Identity())}, time.Now()
	if p, err := s.Policy(); err != nil {
		st.Breaches = []string{err.Error()}
	} else {
		st.Policies, st.Breaches, st.Principals = p.Files(), p.Bundle(a, st.Signer, now), p.Principals(st.Signer, now)
	}
	st.Trusted, st.Complies = st.Principals != "", st.Breaches == nil
	if st.Signer != "" {
		all, _ := s.List() // a damaged record vouches for no key
		st.Pinned = slices.ContainsFunc(all, func(e Endorsement) bool {
			return e.Pinned && e.Name == a.Contract.Name() && e.Terms.Signer == st.Signer
		})
	}
	return st
}

// Signature says in a sentence who signed the bundle, and whether the caller trusts that key.
func (st Standing) Signature() string {
	switch {
	case st.Signer == "":
		return "Not signed."
	case st.Trusted:
		return fmt.Sprintf("Signed by %s (%s), a key that your policy trusts.", st.Principals, st.Signer)
	case st.Pinned:
		return fmt.Sprintf("Signed by %s, the key of your pin. Your policy does not list it.", st.Signer)
	}
	return fmt.Sprintf("Signed by %s, a key that you have not trusted. Anyone can make a key.", st.Signer)
}

// Compliance says in a sentence whether the bundle complies, or is "" if there is no policy. Breaches belong after it.
func (st Standing) Compliance() string {
	switch {
	case !st.Complies:
		return "It does not comply with your policy:"
	case st.Policies != nil:
		return fmt.Sprintf("It complies with your policy (%s).", text.List(st.Policies))
	}
	return ""
}
