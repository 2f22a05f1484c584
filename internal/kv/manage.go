package kv

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"go.etcd.io/bbolt"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/value"
)

// Names returns the stores that exist, as CONTRACT/STORE, in order.
func (d *Folder) Names() (names []string, err error) {
	found, err := os.ReadDir(d.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range found {
		if name, ok := strings.CutSuffix(entry.Name(), ".db"); ok && strings.Contains(name, "@") {
			names = append(names, strings.Replace(name, "@", "/", 1))
		}
	}
	slices.Sort(names)
	return names, err
}

// visit asks something of the store whose name a user typed.
func (d *Folder) visit(ctx context.Context, name string, a access, do func(*file, *bbolt.Tx) error) error {
	if names, err := d.Names(); err != nil {
		return err
	} else if !slices.Contains(names, name) {
		return noStore(name)
	}
	if d.Notice != nil {
		defer time.AfterFunc(time.Second, func() { d.Notice("waiting for the store %s", name) }).Stop()
	}
	f := d.file(name)
	return f.ask(ctx, a, func(tx *bbolt.Tx) error { return do(f, tx) })
}

func noStore(name string) error {
	return fault.Invalid("there is no store %.140q; cordon store list shows each as NAME/STORE", name)
}

// Info describes a store. Entries and Size, which max-size bounds, count expired entries until they are removed.
type Info struct {
	Record
	Entries, Size int64
}

// Info returns a store's record and size.
func (d *Folder) Info(ctx context.Context, name string) (Info, error) {
	var info Info
	if err := d.visit(ctx, name, reads, func(f *file, tx *bbolt.Tx) error {
		if tx == nil {
			return noStore(name)
		}
		r, err := f.record(tx)
		if err == nil {
			e := entriesOf(tx)
			info = Info{r, int64(e.byKey.Sequence()), e.size()}
		}
		return err
	}); err != nil {
		return Info{}, err
	}
	return info, nil
}

// Clear removes a store with its record, even if it is damaged. Its lock files stay, since others may be waiting for them.
func (d *Folder) Clear(ctx context.Context, name string) error {
	return d.visit(ctx, name, manages, func(f *file, _ *bbolt.Tx) error { return os.Remove(f.path) })
}

// Forget removes a key's entry, and reports whether there was one. No value that the key ever had stays in the file.
func (d *Folder) Forget(ctx context.Context, name string, key value.Value) (bool, error) {
	var found bool
	if err := d.erase(ctx, name, func(e entries) error {
		found = e.byKey.Get(hash(key)) != nil
		return e.remove(hash(key))
	}); err != nil {
		return false, err
	}
	return found, nil
}

// Prune removes the entries that have expired from every store's file, and counts them.
func (d *Folder) Prune(ctx context.Context) (total int, err error) {
	names, err := d.Names()
	for _, name := range names {
		var removed int
		if problem := d.erase(ctx, name, func(e entries) (err error) {
			removed, err = e.expire(math.MaxInt)
			return err
		}); problem != nil {
			err = errors.Join(err, problem)
		} else {
			total += removed
		}
	}
	return total, err
}

// erase removes entries, and then overwrites their bytes.
func (d *Folder) erase(ctx context.Context, name string, remove func(entries) error) error {
	return d.visit(ctx, name, manages, func(f *file, _ *bbolt.Tx) error {
		if info, err := os.Stat(f.path); err != nil { // it has just been cleared
			return err
		} else if info.Size() == 0 { // which bbolt would take for a new database
			return f.damaged("its file is empty")
		}
		err := f.update(f.path, func(tx *bbolt.Tx) error {
			if _, err := f.record(tx); err != nil {
				return err
			}
			return remove(entriesOf(tx))
		})
		if err != nil {
			return err
		}
		return f.scrub()
	})
}
