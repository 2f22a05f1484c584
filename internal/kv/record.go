package kv

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"github.com/fxamacker/cbor/v2"
	"go.etcd.io/bbolt"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/value"
)

// Version is the version of a store's file.
const Version = 1

// A Record says what may be in a store: as its file has it, or by one version's own account.
type Record struct {
	Version int          `cbor:"version"`
	Name    string       `cbor:"name"`   // CONTRACT/STORE
	Signer  string       `cbor:"signer"` // a key's fingerprint, or "" if unsigned
	Account flow.Account `cbor:"account"`
}

// widened returns what a file has once r's version has used it.
func (r Record) widened(recorded Record) []byte {
	r.Account = r.Account.Widen(recorded.Account)
	return contract.Canonical(r)
}

var decoder, _ = cbor.DecOptions{MaxNestedLevels: 4 * value.MaxDepth}.DecMode() // the option is in range

func (f *file) record(tx *bbolt.Tx) (r Record, err error) {
	meta := tx.Bucket(metaBucket)
	if meta == nil {
		return r, f.damaged("it has no record")
	}
	err = decoder.Unmarshal(meta.Get(recordKey), &r)
	switch {
	case r.Version > Version:
		return r, fault.Refused("the store %s has version %d, and this Cordon reads %d: upgrade Cordon", f.name, r.Version, Version)
	case err != nil || r.Version != Version || r.Account.Key == nil || r.Account.Value == nil:
		return r, f.damaged("its record cannot be read")
	}
	return r, nil
}

// isNew reports whether nothing was ever written to the file, even by another request
// in this transaction. A new database starts at transaction 1.
func isNew(tx *bbolt.Tx) bool {
	return tx == nil || tx.Writable() && tx.ID() == 2 && tx.Bucket(metaBucket) == nil
}

// check refuses a store whose record s does not cover. It returns the record widened, or nil if it needs no change.
func (s *Store) check(tx *bbolt.Tx) (wider []byte, err error) {
	if isNew(tx) {
		return s.encoded, nil
	}
	if meta := tx.Bucket(metaBucket); meta != nil && bytes.Equal(meta.Get(recordKey), s.encoded) {
		return nil, nil
	}
	recorded, err := s.file.record(tx)
	if err != nil {
		return nil, rejection{err}
	}
	differences := s.own.Account.Beyond(recorded.Account)
	if recorded.Signer != s.own.Signer {
		differences = append(differences, fmt.Sprintf("it is for bundles signed by %s, not by %s", cmp.Or(recorded.Signer, "no one"), cmp.Or(s.own.Signer, "no one")))
	}
	if recorded.Name != s.own.Name { // where the names of files ignore case
		differences = append(differences, "its file is that of "+recorded.Name)
	}
	if differences != nil {
		return nil, rejection{fault.Refused("this version does not cover the store %s: %s. To empty the store: cordon store clear %s",
			s.own.Name, strings.Join(differences, "; "), recorded.Name)}
	}
	return s.own.widened(recorded), nil
}

func (s *Store) widen(tx *bbolt.Tx) error {
	wider, err := s.check(tx)
	if wider == nil {
		return err
	}
	for _, name := range [][]byte{metaBucket, entriesBucket, expiryBucket} {
		if _, err := tx.CreateBucketIfNotExists(name); err != nil {
			return err
		}
	}
	return tx.Bucket(metaBucket).Put(recordKey, wider)
}
