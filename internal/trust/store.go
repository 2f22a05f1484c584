// Package trust keeps the caller's endorsements, and holds them to the policy.
package trust

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/text"
)

// Version is the version of an endorsement's file.
const Version = 1

// An Endorsement is the caller's word on one contract. A revoked one is kept,
// so that nothing can endorse it again without being asked to.
type Endorsement struct {
	Version  int           `json:"version"`
	Name     string        `json:"name"`
	Identity digest.Digest `json:"identity"`
	Shape    digest.Digest `json:"shape"`
	Endorsed time.Time     `json:"endorsed"`
	Revoked  time.Time     `json:"revoked,omitzero"`
	Terms    Terms         `json:"terms,omitzero"`
	// Pinned is whether it admits updates. A name has at most one pin.
	Pinned bool `json:"pinned,omitempty"`
	// Under is the identity of the pin that endorsed it, if the caller did not.
	Under digest.Digest `json:"under,omitempty"`
}

// Active reports whether e allows its contract to run.
func (e Endorsement) Active() bool { return !e.Endorsed.IsZero() && e.Revoked.IsZero() }

// An Event is a kind of change to a Store.
type Event string

// The events.
const (
	EventEndorse   Event = "endorse"      // by the caller
	EventAutomatic Event = "auto-endorse" // by a pin
	EventUnpin     Event = "unpin"        // the pin moved, or a contract of its name was revoked
	EventRevoke    Event = "revoke"
)

// A Store is a folder with a record, and a copy, of each contract that was ever endorsed.
type Store struct {
	// Record, if set before the Store is used, is told of every change, with the
	// record as it will be. It runs first, under the Store's lock, so it must not
	// change the Store. If it fails, the change is not made.
	Record func(Event, Endorsement) error

	dir      string
	policies []string
	policy   atomic.Pointer[reading] // the last
}

// Open returns the store under the caller's state folder.
func Open(home string) *Store {
	return &Store{dir: filepath.Join(home, "endorsements"), policies: policyPaths(home)}
}

func (s *Store) path(identity digest.Digest) string {
	return filepath.Join(s.dir, identity.Hex()+".json")
}

// read returns the endorsement of a contract, and whether there is one.
func (s *Store) read(identity digest.Digest) (Endorsement, bool, error) {
	var e Endorsement
	err := store.ReadJSON(s.path(identity), &e)
	if errors.Is(err, fs.ErrNotExist) {
		return e, false, nil
	}
	_, badShape := digest.Parse(string(e.Shape))
	_, badPin := digest.Parse(string(cmp.Or(e.Under, identity)))
	switch {
	case errors.Is(err, text.ErrLater):
		return Endorsement{}, false, fault.Refused("cannot read the endorsement in %s: %w; use that release", s.path(identity), err)
	case err == nil && (e.Identity != identity || e.Name == "" || badShape != nil || badPin != nil || e.Endorsed.IsZero()):
		err = errors.New("it is not a whole record of that contract")
	}
	if err != nil {
		return Endorsement{}, false, fault.Refused("the endorsement in %s is damaged (%w); delete that file, then endorse the bundle again", s.path(identity), err)
	}
	return e, true, nil
}

func (s *Store) contractPath(identity digest.Digest) string {
	return filepath.Join(s.dir, identity.Hex()+".cbor")
}

// add writes the record of a, and before it a copy of a to compare updates with.
func (s *Store) add(event Event, e Endorsement, a *flow.Analysis) error {
	if err := store.WriteFile(s.contractPath(e.Identity), 0o600, a.Contract.Encoded()); err != nil {
		return fmt.Errorf("the endorsement was not saved: %w", err)
	}
	return s.write(event, e)
}

// kept returns the contract that e endorsed, or nil if its copy is lost or damaged.
func (s *Store) kept(e Endorsement) *flow.Analysis {
	data, err := store.ReadFile(s.contractPath(e.Identity))
	if err != nil || digest.Of(data) != e.Identity {
		return nil
	}
	c, err := contract.Decode(data)
	if err != nil {
		return nil
	}
	a, _ := flow.Analyze(c)
	return a
}

// write is the one way in which a record changes.
func (s *Store) write(event Event, e Endorsement) error {
	if s.Record != nil {
		if err := s.Record(event, e); err != nil {
			return fmt.Errorf("cannot %s %s, because that could not be logged: %w", event, e.Name, err)
		}
	}
	if err := store.WriteJSON(s.path(e.Identity), 0o600, e); err != nil {
		return fmt.Errorf("the endorsement was not saved: %w", err)
	}
	return nil
}

// locked runs change while no other process can change the store.
func (s *Store) locked(change func() error) error {
	lock, err := store.Lock(filepath.Join(s.dir, "all"), "the endorsements")
	if err != nil {
		return err
	}
	defer lock.Close()
	return change()
}

// List returns the sound endorsements, revoked ones too, by name and then by
// date. The error names any that are damaged.
func (s *Store) List() ([]Endorsement, error) {
	entries, err := os.ReadDir(s.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Refused("cannot read the endorsements: %w", err)
	}
	var all []Endorsement
	var damage error
	for _, entry := range entries {
		hex, isJSON := strings.CutSuffix(entry.Name(), ".json")
		identity, notDigest := digest.Parse("sha256:" + hex)
		if !isJSON || notDigest != nil {
			continue
		}
		if e, found, err := s.read(identity); found {
			all = append(all, e)
		} else {
			damage = errors.Join(damage, err)
		}
	}
	slices.SortStableFunc(all, func(a, b Endorsement) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), a.Endorsed.Compare(b.Endorsed))
	})
	return all, damage
}
