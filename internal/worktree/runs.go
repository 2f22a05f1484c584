package worktree

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"example.com/cordon/internal/store"
)

// A run is the record, in RUN.json, of one run on a folder. It is written before
// the run starts, so that one which never ends is known too. While the run lives,
// it holds RUN.lock.
type run struct {
	Version int     `json:"version"`
	Dir     rawPath `json:"dir"`
	// Began and Ended count events in the store, since a clock can go back.
	Began int  `json:"began"`
	Ended int  `json:"ended,omitempty"` // 0 until it is known to have
	Lost  bool `json:"lost,omitempty"`  // true until its changes are kept

	id            string
	kept, running bool  // it has an archive; it holds its lock
	damage        error // why the record cannot be read
}

// Archives from before there were records come before all runs that have one.
// Their order is unknown, but for the one that the file "last" names.
const unordered, orderedLast = -2, -1

func (r *run) end() int { return cmp.Or(r.Ended, math.MaxInt) }

// open reports whether the run has, or may have had, changes that the user has not dealt with.
func (r *run) open() bool { return r.kept || r.Lost }

func (s *Store) record(runID string) string { return filepath.Join(s.dir, runID+".json") }

func (s *Store) runLock(runID string) string { return filepath.Join(s.dir, runID+".lock") }

// runs returns all that have a record or an archive, in the order in which they ended.
func (s *Store) runs() (all []*run) {
	entries, _ := os.ReadDir(s.dir) // absent until the first run
	for _, entry := range entries {
		if id, ok := strings.CutSuffix(entry.Name(), ".json"); ok {
			all = append(all, s.readRun(id))
		} else if id, ok := strings.CutSuffix(entry.Name(), ".zip"); ok && !exists(s.record(id)) {
			all = append(all, s.unrecordedRun(id))
		}
	}
	slices.SortStableFunc(all, func(a, b *run) int { return cmp.Or(cmp.Compare(a.end(), b.end()), cmp.Compare(a.Began, b.Began)) })
	return all
}

func (s *Store) readRun(id string) *run {
	r := &run{id: id, kept: exists(s.archive(id))}
	if err := store.ReadJSON(s.record(id), r); err != nil {
		r.damage = fmt.Errorf("cannot read %s: %w", s.record(id), err)
	}
	if r.Ended == 0 {
		lock := flock.New(s.runLock(id), flock.SetFlag(os.O_RDONLY))
		free, err := lock.TryRLock()
		r.running = err == nil && !free
		lock.Close()
	}
	return r
}

func (s *Store) unrecordedRun(id string) *run {
	r := &run{Version: version, Began: unordered, Ended: unordered, id: id, kept: true}
	if last, _ := store.ReadFile(filepath.Join(s.dir, "last")); string(last) == id {
		r.Began, r.Ended = orderedLast, orderedLast
	}
	if c, err := s.openChanges(id); err == nil { // or whoever takes this run is told
		r.Dir = c.Dir
		c.Close()
	}
	return r
}

func (s *Store) writeRun(r *run) error {
	return store.Write(s.record(r.id), 0o600, func(f *os.File) error { return json.NewEncoder(f).Encode(r) })
}

func nextEvent(all []*run) int {
	latest := 0
	for _, r := range all {
		latest = max(latest, r.Began, r.Ended)
	}
	return latest + 1
}

// Begin records that a run is about to work on c. Close the result after Save.
// A run that is closed or killed without a Save counts as lost.
func (s *Store) Begin(runID string, c *Stage) (io.Closer, error) {
	if err := checkRunID(runID); err != nil {
		return nil, err
	}
	lock, err := s.lock()
	if err != nil {
		return nil, fmt.Errorf("cannot keep changes in %s: %w", s.dir, err)
	}
	defer lock.Close()
	all := s.runs()
	this := &run{Version: version, Dir: rawPath(c.source), Began: nextEvent(all), Lost: true, id: runID}
	alive := liveRun{flock.New(s.runLock(runID))}
	if err = alive.Lock(); err == nil {
		err = s.writeRun(this)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("cannot keep changes in %s: %w", s.dir, err), alive.Close())
	}
	s.supersede(all, this)
	return alive, nil
}

type liveRun struct{ *flock.Flock }

func (l liveRun) Close() error {
	defer os.Remove(l.Path())
	return l.Flock.Close()
}

// supersede ends the runs that died before this one began, and forgets the
// records that no longer hold anything back. Where it fails, Load only refuses more.
func (s *Store) supersede(all []*run, this *run) {
	pending := map[rawPath]bool{}
	for _, r := range all {
		pending[r.Dir] = pending[r.Dir] || r.kept
	}
	for _, r := range all {
		if r.running || r.damage != nil {
			continue
		}
		if r.Ended == 0 {
			_ = os.Remove(s.runLock(r.id))
		}
		if !r.kept && (r.Dir == this.Dir || !pending[r.Dir] && !exists(string(r.Dir))) {
			_ = os.Remove(s.record(r.id))
		} else if r.Ended == 0 {
			r.Ended = this.Began
			_ = s.writeRun(r)
		}
	}
}

// finish records that the changes of m are kept. The store must be locked.
func (s *Store) finish(m *manifest) error {
	all := s.runs()
	now := nextEvent(all)
	this := &run{Version: version, Dir: m.Dir, Began: now, Ended: now, id: m.Run}
	if i := slices.IndexFunc(all, func(r *run) bool { return r.id == m.Run && r.Began > 0 }); i >= 0 {
		this.Began = all[i].Began
	}
	return s.writeRun(this)
}
