// Package lasting is what the state folder holds of each sandbox: a folder with its
// record, its disks and its working copy. Package keeper runs them.
package lasting

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/runid"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/text"
)

const version = 1

// A Record is all that a sandbox starts from. It names secrets, and never holds one.
type Record struct {
	Version  int       `json:"version"`
	Created  time.Time `json:"created"`
	Settings Settings  `json:"settings"`
	// Hosts are the service URLs that are allowed now, and Ever all that have been.
	Hosts []string `json:"hosts,omitempty"`
	Ever  []string `json:"ever,omitempty"`
	Ports []Port   `json:"ports,omitempty"`
	Given Given    `json:"given,omitzero"`
	// Salt makes the placeholders of secrets the same at each start.
	Salt string `json:"salt"`
	// Input is the digest of the input disk. The first start packs that, from the folder From.
	Input digest.Digest `json:"input,omitempty"`
	From  string        `json:"from,omitempty"`
}

// Given are the flags that a sandbox was created with, of those that its Record does not keep as they were.
type Given struct {
	Inputs []string `json:"in,omitempty"`
	Hosts  []string `json:"hosts,omitempty"`
	Ports  []string `json:"publish,omitempty"`
}

// Settings are the flags that a sandbox was created with.
type Settings struct {
	Image       string        `json:"image,omitempty"`  // as the caller named it
	Pinned      string        `json:"pinned,omitempty"` // the same, as [REPOSITORY@]DIGEST
	Inputs      []string      `json:"in,omitempty"`     // once they are packed, only data disks
	Work        string        `json:"work,omitempty"`
	Root        string        `json:"root,omitempty"`
	Include     []string      `json:"include,omitempty"`
	Exclude     []string      `json:"exclude,omitempty"`
	Env         []string      `json:"env,omitempty"`
	User        string        `json:"user,omitempty"`
	Dir         string        `json:"workdir,omitempty"`
	Tier        int           `json:"tier"`
	Memory      int64         `json:"memory,omitempty"`
	Disk        int64         `json:"disk"`
	CPUs        int           `json:"cpus,omitempty"`
	Timeout     time.Duration `json:"timeout,omitempty"`
	Idle        time.Duration `json:"idle,omitempty"`
	MaxRequests int64         `json:"max_requests,omitempty"`
	Routes      []string      `json:"route,omitempty"`
	CAFiles     []string      `json:"ca,omitempty"`
	Proxy       string        `json:"proxy,omitempty"`
	Secrets     []string      `json:"secret,omitempty"`
	OAuth       []string      `json:"oauth,omitempty"`
	Retry       int           `json:"retry,omitempty"`
	Accel       string        `json:"accel,omitempty"`
	Kernel      string        `json:"kernel,omitempty"`
	QEMUPin     string        `json:"qemu_pin,omitempty"`
}

// A Folder is the place of one sandbox, which may not exist.
type Folder struct{ Name, Dir string }

var nameSyntax = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,63}$`)

// IsName reports whether s can name a sandbox. No run's ID can.
func IsName(s string) bool { return nameSyntax.MatchString(s) && s != runid.Last }

func parent(home string) string { return filepath.Join(home, "sandboxes") }

// At returns the folder of the sandbox of this name, in the state folder home.
func At(home, name string) (Folder, error) {
	if !IsName(name) {
		return Folder{}, fault.Invalid("%.80q cannot name a sandbox: use up to 64 lower-case letters, digits, hyphens and underscores, with a letter first, and not %q", name, runid.Last)
	}
	return Folder{name, filepath.Join(parent(home), name)}, nil
}

// All returns the folders in home that have a record, by name.
func All(home string) (all []Folder) {
	entries, _ := os.ReadDir(parent(home)) // absent until the first sandbox
	for _, entry := range entries {
		if f, err := At(home, entry.Name()); err == nil && entry.IsDir() && f.exists() {
			all = append(all, f)
		}
	}
	return all
}

// Using returns the names of the sandboxes whose settings need something.
func Using(home string, needs func(Settings) bool) (names []string) {
	for _, f := range All(home) {
		if r, err := f.Read(); err == nil && needs(r.Settings) {
			names = append(names, f.Name)
		}
	}
	return names
}

func (f Folder) record() string { return filepath.Join(f.Dir, "sandbox.json") }

func (f Folder) exists() bool {
	_, err := os.Lstat(f.record())
	return !errors.Is(err, fs.ErrNotExist)
}

// Work returns the folder of its working copy.
func (f Folder) Work() string { return filepath.Join(f.Dir, "work") }

// Check returns an error that wraps fs.ErrNotExist unless the sandbox exists.
func (f Folder) Check() error {
	if f.exists() {
		return nil
	}
	var names []string
	for _, other := range All(filepath.Dir(filepath.Dir(f.Dir))) {
		names = append(names, other.Name)
	}
	return fault.Invalid("%w", absent(fmt.Sprintf("there is no sandbox %q%s: see cordon sandbox list", f.Name, text.Suggest(f.Name, names))))
}

type absent string

func (a absent) Error() string { return string(a) }
func (absent) Unwrap() error   { return fs.ErrNotExist }

// Read returns its record.
func (f Folder) Read() (*Record, error) {
	r := new(Record)
	if err := store.ReadJSON(f.record(), r); err != nil {
		return nil, cmp.Or(f.Check(), fmt.Errorf("cannot read %s: %w", f.record(), err))
	}
	return r, nil
}

// Write replaces its record. The caller holds the Lock.
func (f Folder) Write(r *Record) error {
	r.Version = version
	if data, _ := json.Marshal(r); bytes.Contains(data, []byte(`\ufffd`)) { // which stands for any such byte
		return fault.Invalid("a sandbox keeps its settings as text, and one of these is not valid UTF-8")
	}
	return store.WriteJSON(f.record(), 0o600, r)
}

// Lock keeps other commands from starting, stopping or changing the sandbox.
func (f Folder) Lock() (*store.Held, error) { return store.Lock(f.Dir, "the sandbox "+f.Name) }

// Taken returns the error for making a sandbox whose name is in use.
func (f Folder) Taken() error {
	return fault.Invalid("there is already a sandbox %q: choose another name, or remove it with cordon sandbox rm %[1]s", f.Name)
}

// Make makes the folder, which is a sandbox once it has a record. The caller holds the Lock.
func (f Folder) Make() error {
	if f.exists() {
		return f.Taken()
	}
	return errors.Join(os.RemoveAll(f.Dir), store.Mkdir(f.Dir)) // a killed fork or rm may have left some of it
}

// Remove deletes the sandbox, whose keeper has ended. The caller holds the Lock.
func (f Folder) Remove() error {
	if err := os.RemoveAll(f.record()); err != nil { // first, so that half a sandbox is none
		return err
	}
	return os.RemoveAll(f.Dir)
}

// Tidy removes what killed commands left of sandboxes. It waits for any that is being forked.
func Tidy(home string) (err error) {
	entries, _ := os.ReadDir(parent(home)) // absent until the first sandbox
	for _, entry := range entries {
		if f, invalid := At(home, entry.Name()); invalid == nil && !f.exists() {
			lock, problem := f.Lock()
			if problem == nil && !f.exists() {
				problem = f.Remove()
			}
			if err = errors.Join(err, problem); lock != nil {
				err = errors.Join(err, lock.Remove())
			}
		}
	}
	return err
}

// NewRecord returns the record of a sandbox that is made now.
func NewRecord(s Settings) *Record {
	return &Record{Created: time.Now().UTC().Truncate(time.Second), Settings: s, Salt: rand.Text()}
}

func (f Folder) reason() string { return filepath.Join(f.Dir, "stopped") }

// SetReason notes why the sandbox has stopped, if that was not asked for. A note that cannot be written is only missed.
func (f Folder) SetReason(why string) { _ = os.WriteFile(f.reason(), []byte(why), 0o600) }

// Reason returns that note.
func (f Folder) Reason() string {
	why, _ := os.ReadFile(f.reason()) // absent before the first start
	return string(why)
}
