package store

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/robustio"
)

// A Scratch is a private folder for one run. It is locked while the run lives,
// so that Sweep can tell it from one whose process was killed.
type Scratch struct {
	Dir  string
	lock *Held
}

const scratchPrefix = "run-"

// NewScratch makes a Scratch in parent.
func NewScratch(parent string) (_ *Scratch, err error) {
	s := new(Scratch)
	for s.lock == nil { // or a Sweep took the lock as soon as its file was there
		s.Dir = filepath.Join(parent, scratchPrefix+strings.ToLower(rand.Text()[:12]))
		if s.lock, err = tryLock(s.Dir); err != nil {
			return nil, err
		}
	}
	if err := os.Mkdir(s.Dir, 0o700); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close removes the folder. If it cannot, it leaves it for Sweep.
func (s *Scratch) Close() error {
	if err := robustio.RemoveAll(s.Dir); err != nil {
		return errors.Join(err, s.Leave())
	}
	return s.lock.Remove()
}

// Leave gives up the lock, and leaves the folder for Sweep.
func (s *Scratch) Leave() error { return s.lock.Close() }

// Sweep removes each Scratch in parent whose lock is free, and counts them.
func Sweep(parent string) (removed int, err error) {
	return SweepAfter(parent, func(string) error { return nil })
}

// SweepAfter is Sweep for folders that record something outside them. It
// removes each only after undo has succeeded for it.
func SweepAfter(parent string, undo func(dir string) error) (removed int, err error) {
	entries, _ := os.ReadDir(parent) // absent until the first run
	for _, entry := range entries {
		name, isLock := strings.CutSuffix(entry.Name(), ".lock")
		if isLock && strings.HasPrefix(name, scratchPrefix) {
			swept, problem := sweep(filepath.Join(parent, name), undo)
			if err = errors.Join(err, problem); swept {
				removed++
			}
		}
	}
	return removed, err
}

func sweep(dir string, undo func(string) error) (bool, error) {
	lock, err := tryLock(dir)
	if lock == nil {
		return false, err
	}
	s := &Scratch{Dir: dir, lock: lock}
	if err := undo(dir); err != nil {
		return false, errors.Join(err, s.Leave())
	}
	return true, s.Close()
}
