// Package kv keeps contracts' stores: a bbolt file for each, which any number of processes may use at once.
//
// A store has a record of what may have been written to it. Each transaction checks that
// record, so that no version of a contract reads more than its own exposure allows for.
package kv

import (
	"context"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"go.etcd.io/bbolt"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

// A Folder has all of a caller's stores. It is safe for concurrent use.
type Folder struct {
	// Notice, if set before use, is told when looking after a store has to wait.
	Notice store.Notice

	dir   string
	files sync.Map // of *file, by name
}

// Open touches no file.
func Open(home string) *Folder { return &Folder{dir: filepath.Join(home, "stores")} }

// file takes a name that is a checked contract's, or that was found in the folder.
func (d *Folder) file(name string) *file {
	f, _ := d.files.LoadOrStore(name, &file{name: name, path: filepath.Join(d.dir, strings.Replace(name, "/", "@", 1)+".db")})
	return f.(*file)
}

// A Store is a store as one version of its contract uses it.
type Store struct {
	file    *file
	own     Record
	encoded []byte // of own
	ttl     time.Duration
	maxSize int64
}

// Use returns a store of the contract that has this name and signer. It touches no file.
func (d *Folder) Use(contract, signer string, s *flow.Store) *Store {
	own := Record{Version, contract + "/" + s.Name, signer, s.Account}
	return &Store{d.file(own.Name), own, own.widened(Record{}), s.TTL, s.MaxSize}
}

// Claim refuses unless the account of each store covers its record, and then widens the records to
// the accounts. It precedes a call's first step, so that no record shows whether a put was reached.
func Claim(ctx context.Context, stores []*Store) error {
	var narrower []*Store
	for _, s := range stores {
		var wider []byte
		err := store.MkdirAll(filepath.Dir(s.file.path))
		if err == nil {
			err = s.file.ask(ctx, reads, func(tx *bbolt.Tx) (err error) {
				wider, err = s.check(tx)
				return err
			})
		}
		if err != nil {
			return err
		}
		if wider != nil {
			narrower = append(narrower, s)
		}
	}
	for _, s := range narrower {
		if err := s.file.ask(ctx, writes, s.widen); err != nil {
			return err
		}
	}
	return nil
}

// Get returns the key's value, or nil. It gives up when ctx ends.
func (s *Store) Get(ctx context.Context, key value.Value) (value.Value, error) {
	var v value.Value
	if err := s.file.ask(ctx, reads, func(tx *bbolt.Tx) error {
		_, err := s.check(tx)
		if err == nil && tx != nil {
			v = entriesOf(tx).get(hash(key))
		}
		return err
	}); err != nil {
		return nil, err
	}
	return v, nil
}

// sweep is how many expired entries a put removes, unless it needs more room.
const sweep = 16

// Put returns the key's earlier value, or nil, once the new one is on the disk.
// It gives up when ctx ends, and the value may then be stored or not.
func (s *Store) Put(ctx context.Context, key, v value.Value) (value.Value, error) {
	var earlier value.Value
	if err := s.file.ask(ctx, writes, func(tx *bbolt.Tx) error {
		if err := s.widen(tx); err != nil {
			return err
		}
		e, hashed := entriesOf(tx), hash(key)
		for most := sweep; ; most *= 2 {
			removed, err := e.expire(most)
			switch growth := e.growth(hashed, v); {
			case err != nil:
				return err
			case growth <= 0 || e.size()+growth <= s.maxSize:
				earlier = e.get(hashed)
				return e.put(hashed, v, s.ttl)
			case removed == 0:
				return rejection{fault.Cap.Errorf("the store %s is full: this value would pass its max-size of %s; to empty it: cordon store clear %[1]s", s.file.name, text.Size(s.maxSize))}
			}
		}
	}); err != nil {
		return nil, err
	}
	return earlier, nil
}
