package sandbox

import (
	"cmp"
	"context"
	"os"
	"sync"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/event"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/sandbox/vm/disk"
	"example.com/cordon/internal/sandbox/vm/image"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/text"
)

// A Space is what the steps of one call have on the host: scratch folders and
// verified disks. A task can sense only the parts that it is given.
type Space struct {
	Home, Scratch string // the state folder, and where scratch folders go
	Images        *image.Store
	Filter        files.Filter
	Events        event.Sink
	// Given are the files and folders of the input, and Data its data disks, by name.
	Given []files.Handle
	Data  map[string]*disk.Data

	dataParams []string // the parameters that are data disks

	mu       sync.Mutex
	scratch  *store.Scratch
	kept     string // see KeepIn
	roots    map[digest.Digest]*image.Root
	attempts []string
}

// OpenScratch makes the scratch space, once. No step may be the one to do it:
// the time that it took would tell that step whether an earlier one made a file.
func (s *Space) OpenScratch() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.scratch == nil {
		_, _ = store.Sweep(s.Scratch) // what is left stays for prune to report
		s.scratch, err = store.NewScratch(s.Scratch)
	}
	return err
}

// KeepIn has later folders made in dir, where they outlast the call.
func (s *Space) KeepIn(dir string) { s.kept = dir }

// Folder makes a new folder, which lasts until Close.
func (s *Space) Folder() (string, error) {
	if err := s.OpenScratch(); err != nil {
		return "", err
	}
	return os.MkdirTemp(cmp.Or(s.kept, s.scratch.Dir), "")
}

// Dir returns the folder that has all the others, or "" if there is none.
func (s *Space) Dir() string {
	if s.scratch == nil {
		return ""
	}
	return s.scratch.Dir
}

// Root returns the root disk of an image, which is verified once for the call.
func (s *Space) Root(ctx context.Context, name digest.Digest) (*image.Root, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.roots[name] == nil {
		root, err := s.Images.Root(ctx, name)
		if err != nil {
			return nil, err
		}
		if s.roots == nil {
			s.roots = map[digest.Digest]*image.Root{}
		}
		s.roots[name] = root
	}
	return s.roots[name], nil
}

// NoteAttempts keeps, up to a limit, a guest's account of what it tried to reach, and returns all so far.
func (s *Space) NoteAttempts(attempts ...string) []string {
	const most = 1000
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, attempt := range attempts[:min(len(attempts), most-len(s.attempts))] {
		s.attempts = append(s.attempts, text.Escape(attempt))
	}
	return s.attempts
}

// Close checks the data disks again, now that the VMs are gone, and tells warn of any change.
func (s *Space) Close(warn event.Sink) {
	for _, root := range s.roots {
		root.Close()
	}
	for name, data := range s.Data {
		if changed, err := data.Changed(); err != nil {
			warn.Notice("warning: cannot check the data disk %q after the run: %v", name, err)
		} else if changed {
			warn.Notice("warning: the data disk %q changed during the run; do not trust the result, and pack it again", name)
		}
		data.Close()
	}
	if s.scratch != nil {
		_ = s.scratch.Close() // or the next sweep will
	}
}
