package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
)

// A Notice is told what a wait is for.
type Notice func(format string, args ...any)

// A Held is the exclusive lock that guards a path. It ends with Close or Remove,
// or with the process.
type Held struct{ file *flock.Flock }

const (
	// moment is how long a lock is waited for in silence, even after an interruption:
	// an interrupted run is still logged, though another is being logged just then.
	moment = time.Second
	// unattended is the longest wait in a program that has not called Attend.
	unattended = time.Minute
)

type waiter struct {
	ctx    context.Context
	notice Notice
}

var command atomic.Pointer[waiter]

// Attend has every later Lock in this process tell notice that it waits, and
// give up when ctx ends. It is for the command line, which owns the signals.
func Attend(ctx context.Context, notice Notice) { command.Store(&waiter{ctx, notice}) }

// Lock is LockContext with what Attend was given. In a program that has not
// called Attend, it gives up after a minute.
func Lock(path, what string) (*Held, error) {
	if w := command.Load(); w != nil {
		return LockContext(w.ctx, w.notice, path, what)
	}
	ctx, cancel := context.WithTimeout(context.Background(), unattended)
	defer cancel()
	return LockContext(ctx, nil, path, what)
}

// LockContext takes the lock that guards path, creating its folder if need be.
// After a moment it tells notice, if there is one, that it is "waiting for
// another command to finish with" what, and from then on gives up when ctx ends.
func LockContext(ctx context.Context, notice Notice, path, what string) (*Held, error) {
	for began, pause := time.Now(), time.Millisecond; ; pause = min(2*pause, 20*time.Millisecond) {
		if held, err := tryLock(path); held != nil || err != nil {
			return held, err
		}
		if time.Since(began) > moment {
			if ctx.Err() != nil {
				return nil, fmt.Errorf("stopped waiting for another command to finish with %s: %w", what, ctx.Err())
			}
			if notice != nil {
				notice("waiting for another command to finish with %s", what)
				notice = nil
			}
		}
		time.Sleep(pause)
	}
}

// tryLock returns nil if another has the lock.
func tryLock(path string) (*Held, error) {
	if err := MkdirAll(filepath.Dir(path)); err != nil {
		return nil, err
	}
	file := flock.New(path + ".lock")
	if free, err := file.TryLock(); err != nil {
		return nil, fmt.Errorf("cannot lock %s: %w", path, err)
	} else if !free {
		return nil, nil
	}
	// A file that its last holder has just removed guards nothing.
	ours, err := file.Stat()
	named, gone := os.Stat(file.Path())
	if err == nil && !errors.Is(gone, fs.ErrNotExist) {
		err = gone
	}
	if err != nil || !os.SameFile(ours, named) {
		return nil, errors.Join(err, file.Close())
	}
	return &Held{file}, nil
}

// Close ends the lock.
func (h *Held) Close() error { return h.file.Close() }

// Remove ends the lock, and leaves no file of it unless another is about to take it.
func (h *Held) Remove() error {
	if !h.file.Locked() {
		return nil
	}
	return removeLock(h.file)
}
