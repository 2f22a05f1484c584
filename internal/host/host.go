// Package host finds what Cordon has on this machine for one user: its state, its
// cache, its programs and its hypervisor. It decides nothing.
package host

import (
	"cmp"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/event"
	"example.com/cordon/internal/journal"
	"example.com/cordon/internal/kv"
	"example.com/cordon/internal/lasting"
	"example.com/cordon/internal/sandbox/vm/image"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/trust"
	"example.com/cordon/internal/worktree"
)

// Config says where Cordon keeps things. Each empty field has a default.
type Config struct{ Home, Cache, Bin string }

// A Host is safe for concurrent use.
type Host struct {
	Home    string
	Cache   *store.Cache
	Trust   *trust.Store
	Journal *journal.Journal
	Changes *worktree.Store
	Stores  *kv.Folder
	Events  event.Sink
	// Platform is how this system runs VMs, or nil if it cannot.
	Platform Platform
	Bin      string // has Cordon's programs, if they are not beside this one

	throwaway bool
}

// Open touches no file.
func Open(cfg Config, events event.Sink) (*Host, error) {
	home, cache, err := cfg.folders(runtime.GOOS)
	if err != nil {
		return nil, err
	}
	h := &Host{Home: home, Cache: store.OpenCache(cache), Trust: trust.Open(home), Journal: journal.Open(home),
		Changes: worktree.Open(home), Stores: kv.Open(home), Events: events, Platform: local, Bin: cfg.Bin}
	if h.Bin != "" { // for a keeper, which has another working folder
		if h.Bin, err = filepath.Abs(h.Bin); err != nil {
			return nil, err
		}
	}
	h.Cache.Notice, h.Cache.Keep, h.Trust.Record = events.Notice, image.Irreplaceable, h.logEndorsement
	h.Stores.Notice = events.Notice
	h.Cache.Max, err = cacheMax()
	return h, err
}

// Throwaway returns a host for an author's tests, whose state is an empty folder until remove.
// It shares only h's cache and programs, and runs no VM.
func (h *Host) Throwaway(events event.Sink) (_ *Host, remove func(), err error) {
	scratch, err := store.NewScratch(h.Scratch())
	if err != nil {
		return nil, nil, err
	}
	remove = func() { _ = scratch.Close() } // what is left is swept later
	fresh, err := Open(Config{Home: scratch.Dir, Cache: h.Cache.Dir(), Bin: h.Bin}, events)
	if err != nil {
		remove()
		return nil, nil, err
	}
	fresh.Platform, fresh.throwaway = nil, true
	return fresh, remove, nil
}

// IsThrowaway reports whether Throwaway made h.
func (h *Host) IsThrowaway() bool { return h.throwaway }

// Images returns the store of images, which tells events what it fetches.
func (h *Host) Images(events event.Sink) *image.Store {
	return image.Open(image.Config{Home: h.Home, Cache: h.Cache, Notice: events.Routine,
		Users: func(d digest.Digest) []string {
			return lasting.Using(h.Home, func(s lasting.Settings) bool { return strings.HasSuffix(s.Pinned, string(d)) })
		}})
}

// Scratch returns the folder for the files of runs in progress.
func (h *Host) Scratch() string { return filepath.Join(h.Cache.Dir(), "scratch") }

// Batches returns the folder for what batches can resume from.
func (h *Host) Batches() string { return filepath.Join(h.Home, "batches") }

// CheckState finds out, before any work, that the log or one of these folders
// of the state could not be written.
func (h *Host) CheckState(log bool, folders ...string) (err error) {
	if log {
		err = h.Journal.Check()
	}
	for _, name := range folders {
		err = cmp.Or(err, store.CheckFolder(filepath.Join(h.Home, name)))
	}
	if err != nil { // the machine's fault, whatever its class
		return fmt.Errorf("cannot write to the state folder: %s; set CORDON_HOME to a folder that you can write to", err.Error())
	}
	return nil
}

// logEndorsement precedes each change of endorsement. Nothing is allowed off
// the record, but a log that cannot be written does not stop a revocation.
func (h *Host) logEndorsement(change trust.Event, e trust.Endorsement) error {
	err := h.Journal.Append(journal.Entry{Time: time.Now(), Event: string(change), Contract: e.Name, Identity: e.Identity})
	if err != nil && (change == trust.EventRevoke || change == trust.EventUnpin) {
		h.Events.Notice("warning: this change is not in the log: %v", err)
		return nil
	}
	return err
}
