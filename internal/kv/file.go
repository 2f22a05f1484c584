package kv

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"go.etcd.io/bbolt"
	berrors "go.etcd.io/bbolt/errors"

	"example.com/cordon/internal/store"
)

// A file is one store on the disk. bbolt lets one process at a time have it open, so it is opened
// for each transaction. One goroutine does that, for all the requests that have gathered: they
// share a wait for the lock and for the disk, and each caller can leave when its time is up.
type file struct {
	name, path string

	mu      sync.Mutex
	pending []*request
	serving bool
}

// An access is what a request needs of the file.
type access int

const (
	reads   access = iota // in a transaction, which is nil if there is no file
	writes                // in a transaction, which is durable before the request ends
	manages               // only the lock
)

type request struct {
	access access
	// do may return a rejection, if it leaves the store sound. Any other error undoes its whole transaction.
	do   func(*bbolt.Tx) error
	err  error
	done chan struct{}
}

// A rejection fails one request alone.
type rejection struct{ error }

func (r rejection) Unwrap() error { return r.error }

// ask waits for a request until ctx ends. One that had begun by then may still take
// effect, so what do sets may be read only if there is no error.
func (f *file) ask(ctx context.Context, a access, do func(*bbolt.Tx) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	r := &request{access: a, do: do, done: make(chan struct{})}
	f.mu.Lock()
	if f.pending = append(f.pending, r); !f.serving {
		f.serving = true
		go f.serve()
	}
	f.mu.Unlock()
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		f.mu.Lock()
		defer f.mu.Unlock()
		f.pending = slices.DeleteFunc(f.pending, func(other *request) bool { return other == r })
		return fmt.Errorf("stopped waiting for the store %s: %w", f.name, ctx.Err())
	}
}

func (f *file) serve() {
	for more := true; more; {
		held, err := f.lock()
		group := f.take()
		if err == nil {
			err = errors.Join(f.transact(group), held.Close())
		}
		f.mu.Lock()
		more = len(f.pending) > 0
		f.serving = more
		f.mu.Unlock()
		for _, r := range group {
			if err != nil {
				r.err = err
			}
			close(r.done)
		}
	}
}

// lock waits for the store's lock. Whoever is next for it holds a second one, which
// keeps a busy process from taking the first again and again.
func (f *file) lock() (*flock.Flock, error) {
	next, held := flock.New(f.path+".next"), flock.New(f.path+".lock")
	defer next.Close()
	err := next.Lock()
	if err == nil {
		err = held.Lock()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot lock the store %s: %w", f.name, err)
	}
	return held, nil
}

// take returns the oldest request, and all others of its access.
func (f *file) take() (group []*request) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pending = slices.DeleteFunc(f.pending, func(r *request) bool {
		alike := group == nil || r.access == group[0].access
		if alike {
			group = append(group, r)
		}
		return alike
	})
	return group
}

func (f *file) transact(group []*request) error {
	all := func(tx *bbolt.Tx) error {
		for _, r := range group {
			r.err = r.do(tx)
			if _, alone := errors.AsType[rejection](r.err); r.err != nil && !alone && r.access == writes {
				return r.err
			}
		}
		return nil
	}
	info, err := os.Stat(f.path)
	switch absent := errors.Is(err, fs.ErrNotExist); {
	case group == nil:
		return nil
	case group[0].access == manages, group[0].access == reads && absent:
		return all(nil)
	case err == nil && info.Size() == 0:
		return f.damaged("its file is empty")
	case group[0].access == reads:
		return f.open(f.path, true, func(db *bbolt.DB) error { return db.View(all) })
	case absent: // so that a store's file is never without its record
		return store.Write(f.path, 0o600, func(temp *os.File) error { return f.update(temp.Name(), all) })
	}
	return f.update(f.path, all)
}

func (f *file) update(path string, do func(*bbolt.Tx) error) error {
	return f.open(path, false, func(db *bbolt.DB) error { return db.Update(do) })
}

// open has the database open for the length of use. bbolt trusts its file, and panics or faults on a damaged one.
func (f *file) open(path string, readOnly bool, use func(*bbolt.DB) error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if problem := recover(); problem != nil {
			err = f.damaged(problem)
		}
	}()
	db, err := bbolt.Open(path, 0o600, &bbolt.Options{ReadOnly: readOnly, Timeout: time.Second, NoStatistics: true})
	switch _, system := errors.AsType[syscall.Errno](err); {
	case system:
		return fmt.Errorf("cannot open the store %s: %w", f.name, err)
	case errors.Is(err, berrors.ErrTimeout): // for bbolt's own lock, which an Open that panicked never ends
		return fmt.Errorf("the store %s is open in another program, or is damaged; cordon store list may say which", f.name)
	case err != nil:
		return f.damaged(err)
	}
	defer db.Close()
	return use(db)
}

func (f *file) damaged(problem any) error {
	return fmt.Errorf("the store %s is damaged (%v); restore its file, or empty it with: cordon store clear %[1]s", f.name, problem)
}

// scrub overwrites all of the file that is not in use, where bbolt leaves what was replaced or deleted. The caller has the lock.
func (f *file) scrub() error {
	var free []int64
	var page, end int64
	err := f.open(f.path, false, func(db *bbolt.DB) error {
		return db.View(func(tx *bbolt.Tx) error {
			page, end = int64(db.Info().PageSize), tx.Size()
			for id := range end / page {
				if info, err := tx.Page(int(id)); err != nil {
					return err
				} else if info.Type == "free" {
					free = append(free, id)
				}
			}
			return nil
		})
	})
	if err != nil {
		return err
	}
	raw, err := os.OpenFile(f.path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer raw.Close()
	zeros := make([]byte, page)
	for _, id := range free {
		if _, err := raw.WriteAt(zeros, id*page); err != nil {
			return err
		}
	}
	return errors.Join(raw.Truncate(end), raw.Sync()) // past the end is what a killed transaction wrote
}
