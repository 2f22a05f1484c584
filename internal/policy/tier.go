package policy

import (
	"errors"
	"fmt"
	"strings"
)

// A Tier says how far a VM is trusted. No tier has a network adapter.
type Tier int

// The tiers.
const (
	Offline   Tier = 0 // one stream, for stdio
	Networked Tier = 1 // that stream also carries egress
	Untrusted Tier = 2 // disks only; output goes through quarantine
	Hostile   Tier = 3 // the same, with a sinkhole, and the caller's confirmation
)

// Wants is what a VM would have beyond its disks.
type Wants struct {
	Stream   bool // a live channel to the host
	Services bool
	Secrets  bool
	Screened bool // its output goes through the screen
}

// Allows is the one predicate for what a tier may have. Loading a contract,
// planning a machine and the seal all ask it.
func (t Tier) Allows(w Wants) error {
	switch {
	case t < Offline || t > Hostile:
		return fmt.Errorf("there is no tier %d: tiers run from 0 to 3", t)
	case w.Services && t != Networked:
		return fmt.Errorf("tier %d has no egress: services need tier 1", t)
	case w.Secrets && t != Networked:
		return fmt.Errorf("tier %d has no egress: secrets need tier 1", t)
	case w.Screened && (w.Stream || w.Services):
		return errors.New("a screened VM has no live channel to the host, and so no services")
	case w.Stream && t != Offline && t != Networked:
		return fmt.Errorf("tier %d has no live channel to the host", t)
	}
	return nil
}

// Quarantined reports whether the tier's output must be rebuilt before the caller opens it.
func (t Tier) Quarantined() bool { return t != Offline && t != Networked }

// CheckForVM refuses a service that no VM could reach.
func (s Service) CheckForVM() error {
	if _, literal := s.Addr(); literal || strings.HasSuffix("."+s.Host(), ".localhost") {
		return fmt.Errorf("%s: a VM reaches services only by name, and its localhost is its own; "+
			"allow a name, and send it there with --route, as in --route %s://service.test:%d=%s://%s",
			s, s.Scheme(), s.Port(), s.Scheme(), s.Authority())
	}
	return nil
}
