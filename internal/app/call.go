package app

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"example.com/cordon/internal/files"
	"example.com/cordon/internal/store"
)

// A call holds what the steps of one call have on the host: scratch space and
// verified disks. No task can sense any of it but what it is given.
type call struct {
	app    *App
	log    *logger
	filter files.Filter
	disks  disks
	given  []files.Handle // the files and folders of the input
	// passage is set behind a gate. Under the screen, log is then not the caller's.
	passage *passage

	mu      sync.Mutex
	scratch *store.Scratch // made on first use
	run     string         // likewise
}

// id names the run. Names sort by time.
func (c *call) id() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.run == "" {
		c.run = strings.Replace(time.Now().UTC().Format("20060102-150405.000-"), ".", "", 1) + strings.ToLower(rand.Text()[:4])
	}
	return c.run
}

func (a *App) scratchDir() string { return filepath.Join(a.cache.Dir(), "scratch") }

// Sweep removes the VMs and scratch files of runs that were killed, and counts those runs.
func (a *App) Sweep() (int, error) {
	var stuck error
	if a.hyperV != nil { // QEMU's die with their runs
		_, stuck = a.hyperVBackend().Sweep()
	}
	runs, err := store.Sweep(a.scratchDir())
	return runs, errors.Join(stuck, err)
}

// openScratch makes the scratch space, once. No step may be the one to do it:
// the time that it took would tell that step whether an earlier one made a file.
func (c *call) openScratch() (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.scratch == nil {
		_, _ = c.app.Sweep() // what is left stays for prune to report
		c.scratch, err = store.NewScratch(c.app.scratchDir())
	}
	return err
}

// folder makes a new folder, which lasts until the call is closed.
func (c *call) folder() (string, error) {
	if err := c.openScratch(); err != nil {
		return "", err
	}
	return os.MkdirTemp(c.scratch.Dir, "")
}

// rescue takes a folder that could not be stored out of the scratch space, where
// it would be lost, and adds its place to that failure. A rename needs no room.
func (c *call) rescue(failure error, dir, suffix, what string) error {
	if failure == nil {
		return nil
	}
	kept := filepath.Join(c.app.scratchDir(), "unsaved-"+c.id()+suffix)
	if os.Rename(dir, kept) != nil {
		return failure
	}
	return fmt.Errorf("%w; %s are in %s until you move or delete that", failure, what, kept)
}

func (c *call) close() {
	if c.passage != nil {
		c.log = c.passage.say // no task is left to speak through it
	}
	c.disks.close(c.log)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.scratch != nil {
		_ = c.scratch.Close() // or the next Sweep will
	}
}
