// Package trust keeps the caller's endorsements.
package trust

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/store"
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
}

// Terms are the caller's conditions on every call under an endorsement.
type Terms struct {
	// Screen puts every call behind the screen, whether or not it asks.
	Screen bool `json:"screen,omitempty"`
}

// Active reports whether e allows its contract to run.
func (e Endorsement) Active() bool { return !e.Endorsed.IsZero() && e.Revoked.IsZero() }

// A Store is a folder with one file for each contract that was ever endorsed.
type Store struct{ dir string }

// Open returns the store under the caller's state folder.
func Open(home string) *Store { return &Store{filepath.Join(home, "endorsements")} }

func (s *Store) path(identity digest.Digest) string {
	return filepath.Join(s.dir, identity.Hex()+".json")
}

// read returns the endorsement of a contract and its file's bytes, or zero values if there is none.
func (s *Store) read(identity digest.Digest) (Endorsement, []byte, error) {
	var e Endorsement
	data, err := os.ReadFile(s.path(identity))
	if errors.Is(err, fs.ErrNotExist) {
		return e, nil, nil
	}
	if err == nil {
		decoder := json.NewDecoder(bytes.NewReader(data))
		decoder.DisallowUnknownFields()
		err = decoder.Decode(&e)
	}
	_, badShape := digest.Parse(string(e.Shape))
	switch {
	case e.Version > Version:
		return Endorsement{}, nil, fault.Refused("the endorsement in %s has version %d, from a later release of Cordon; use that release", s.path(identity), e.Version)
	case err == nil && (!json.Valid(data) || e.Version != Version || e.Identity != identity || e.Name == "" || badShape != nil || e.Endorsed.IsZero()):
		err = errors.New("it is not a whole record of that contract")
	}
	if err != nil {
		return Endorsement{}, nil, fault.Refused("the endorsement in %s is damaged (%w); delete that file, then endorse the bundle again", s.path(identity), err)
	}
	return e, data, nil
}

func (s *Store) write(e Endorsement) error {
	data, err := json.MarshalIndent(e, "", "  ")
	if err == nil {
		err = store.WriteFile(s.path(e.Identity), 0o600, append(data, '\n'))
	}
	if err != nil {
		return fmt.Errorf("the endorsement was not saved: %w", err)
	}
	return nil
}

// locked runs change while no other process can change the store.
func (s *Store) locked(change func() error) error {
	lock, err := store.Lock(filepath.Join(s.dir, "all"))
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
		if e, data, err := s.read(identity); data != nil {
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
