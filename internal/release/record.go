package release

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/filename"
	"example.com/cordon/internal/runid"
	"example.com/cordon/internal/store"
)

// A record says where a run's folder is, and what the caller took out of held/.
type record struct {
	Version int      `json:"version"`
	RunID   string   `json:"run_id"`
	Out     string   `json:"out"`
	ByHand  []ByHand `json:"released_by_hand,omitempty"`
}

// A ByHand is a held file that the caller released.
type ByHand struct {
	Time   time.Time     `json:"time"`
	Name   string        `json:"name"`
	Digest digest.Digest `json:"digest"`
	Held   string        `json:"held"` // the reason that was overruled
}

func recordPath(home, runID string) string { return filepath.Join(home, "releases", runID+".json") }

// Record lets Find find the folder by its run.
func (o *Folder) Record(home string) error {
	return o.amend(home, func(*record) {})
}

func (o *Folder) record(home string) (record, error) {
	var r record
	path := recordPath(home, o.RunID)
	if err := store.ReadJSON(path, &r); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return r, fault.Refused("cannot use the record in %s: %w", path, err)
	}
	return r, nil
}

func (o *Folder) amend(home string, change func(*record)) error {
	lock, err := store.Lock(filepath.Join(home, "releases", "all"), "the records of releases")
	if err != nil {
		return err
	}
	defer lock.Close()
	r, err := o.record(home)
	if err != nil {
		return err
	}
	if r.Out, err = filepath.Abs(o.Dir); err != nil {
		return err
	}
	r.Version, r.RunID, r.Out = version, o.RunID, strings.ToValidUTF8(r.Out, "\uFFFD")
	change(&r)
	return store.WriteJSON(recordPath(home, o.RunID), 0o600, r)
}

// resolve returns the id of the run that name stands for, or else name, as a folder.
func resolve(home, name string) (string, error) {
	if _, err := os.Stat((&Folder{Dir: name}).AuditPath()); err == nil && name != "" {
		return name, nil
	}
	var ids []string
	entries, _ := os.ReadDir(filepath.Join(home, "releases")) // sorted, and ids sort by time
	for _, entry := range entries {
		if id, ok := strings.CutSuffix(entry.Name(), ".json"); ok {
			ids = append(ids, id)
		}
	}
	if name != "" && name != runid.Last {
		id, err := runid.Match(name, ids)
		return cmp.Or(id, name), err
	}
	if ids == nil {
		return "", fault.Invalid("no run has been behind the screen or quarantine yet")
	}
	return ids[len(ids)-1], nil
}

// Find opens the folder of a run, named by its id, the start of that, or its
// folder. "" and "last" are the latest.
func Find(home, run string) (*Folder, error) {
	run, err := resolve(home, run)
	if err != nil {
		return nil, err
	}
	r := record{Out: run}
	if namePattern.MatchString(run) && filename.Host.Holds(run) {
		if err := store.ReadJSON(recordPath(home, run), &r); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fault.Refused("cannot use the record in %s: %w", recordPath(home, run), err)
		}
	}
	o := &Folder{Dir: r.Out}
	err = store.ReadJSON(o.AuditPath(), &o.Audit)
	switch {
	case err == nil && (!namePattern.MatchString(o.RunID) || slices.ContainsFunc(o.Files, malformed)):
		err = errDamaged
	case err == nil && r.RunID != "" && r.RunID != o.RunID:
		err = errors.New("it is that of another run")
	case errors.Is(err, fs.ErrNotExist):
		return nil, fault.Invalid("there is no %s: name a run by its run_id, or by its --out folder", o.AuditPath())
	}
	if err != nil {
		return nil, fault.Invalid("cannot use %s: %w", o.AuditPath(), err)
	}
	return o, nil
}

var storedName = regexp.MustCompile(`^[0-9]+(\.[a-z]+)?$`)

// malformed reports whether an audit's entry could name a path outside its folder.
func malformed(f File) bool {
	_, err := digest.Parse(string(f.Digest))
	return err != nil || !storedName.MatchString(f.Name+f.Extension) || f.Extension != filepath.Ext(f.Name+f.Extension)
}

// Hostile reports whether f is what a workload behind quarantine wrote, as it wrote it.
func (a Audit) Hostile(f File) bool { return a.Quarantined && f.RebuiltFrom == "" }

// ReleasedByHand lists what the caller has released of this run.
func (o *Folder) ReleasedByHand(home string) ([]ByHand, error) {
	r, err := o.record(home)
	return r.ByHand, err
}

// Held finds a held file by the host's name for it, or else by the workload's.
// Of an original and its rebuilt copy, the workload's name means the copy.
func (o *Folder) Held(name string) (File, error) {
	i := slices.IndexFunc(o.Files, func(f File) bool { return f.Name == name })
	for j, f := range slices.Backward(o.Files) {
		if i < 0 && f.Origin == name {
			i = j
		}
	}
	if i < 0 {
		return File{}, fault.Invalid("run %s holds nothing named %.80q; see cordon release %s", o.RunID, name, o.RunID)
	}
	if f := o.Files[i]; f.Released != "" {
		return File{}, fault.Invalid("%.80q was released already, as %s", name, filepath.Join(o.Dir, ReleasedDir, f.Released))
	}
	return o.Files[i], nil
}

// ReleaseByHand records that the caller releases f, then copies it and returns
// its path. That is never in released/, which has only what the screen or quarantine let out.
func (o *Folder) ReleaseByHand(home string, f File, now time.Time) (string, error) {
	err := o.amend(home, func(r *record) {
		r.ByHand = append(r.ByHand, ByHand{now.UTC().Truncate(time.Second), f.Name, f.Digest, f.Held})
	})
	to := filepath.Join(o.Dir, byHandDir, f.Digest.Hex()+f.Extension)
	if err == nil {
		err = os.MkdirAll(filepath.Dir(to), 0o755)
	}
	if err == nil {
		err = o.copyOut(f, to, 0o644)
	}
	if err != nil {
		return "", fmt.Errorf("%s was not released: %w", f.Name, err)
	}
	return to, nil
}
