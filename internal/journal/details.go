package journal

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"

	"example.com/cordon/internal/store"
)

// Details are what a receipt leaves out of a command's run. A command may hold a
// secret, so they are kept beside the chain and not in it: the log can be handed
// on without them, and they can be deleted without breaking it.
type Details struct {
	Version int      `json:"version"`
	Image   string   `json:"image,omitempty"`   // as the caller named it
	Command []string `json:"command,omitempty"` // none for the image's own
	Denied  []string `json:"denied,omitempty"`  // names that the guest chose
	// A sandbox's run is Lasting, and has the latest Commands that were run in it.
	Lasting  bool       `json:"lasting,omitempty"`
	Commands [][]string `json:"commands,omitempty"`
}

const (
	maxDenied     = 50
	maxCommands   = 100
	maxWord       = 1000 // characters
	maxDeniedName = 280  // characters: room for any scheme, host name and port
)

// DeniedName returns the origin in the description of a denied request, or "".
// It leaves out the path, which can hold a token or the guest's data.
var DeniedName = regexp.MustCompile(`[a-z]*://[^/]*`).FindString

// Ran adds a command of a sandbox, cut short if it is long, in place of the oldest if there is no room.
func (d *Details) Ran(command []string) {
	var words []string
	for _, word := range command[:min(len(command), maxCommands)] {
		words = append(words, fmt.Sprintf("%.*s", maxWord, word))
	}
	d.Commands = append(d.Commands[max(0, len(d.Commands)+1-maxCommands):], words)
}

// Deny adds a name, if it is new and there is room.
func (d *Details) Deny(name string) {
	if name = fmt.Sprintf("%.*s", maxDeniedName, name); len(d.Denied) < maxDenied && !slices.Contains(d.Denied, name) {
		d.Denied = append(d.Denied, name)
	}
}

func (j *Journal) detailsDir() string { return filepath.Join(filepath.Dir(j.path), "details") }

var runName = regexp.MustCompile(`^[0-9a-z-]+$`)

func (j *Journal) detailsPath(run string) (string, error) {
	if !runName.MatchString(run) {
		return "", fmt.Errorf("%.40q is not the name of a run", run)
	}
	return filepath.Join(j.detailsDir(), run+".json"), nil
}

// Keep stores the details of a run, for this user alone.
func (j *Journal) Keep(run string, d Details) error {
	path, err := j.detailsPath(run)
	if err != nil {
		return err
	}
	if err := store.MkdirAll(j.detailsDir()); err != nil {
		return err
	}
	d.Version = 1
	return store.WriteJSON(path, 0o600, d)
}

// Amend changes the details of a sandbox's run, which only its keeper does.
func (j *Journal) Amend(run string, change func(*Details)) error {
	j.amending.Lock()
	defer j.amending.Unlock()
	kept, err := j.Details(run)
	if err != nil {
		return err
	}
	d := *cmp.Or(kept, &Details{Lasting: true})
	if change(&d); kept != nil && reflect.DeepEqual(d, *kept) {
		return nil
	}
	return j.Keep(run, d)
}

// Details returns those of a run, or nil if none are kept.
func (j *Journal) Details(run string) (*Details, error) {
	if run == "" { // a receipt need not have a name
		return nil, nil
	}
	path, err := j.detailsPath(run)
	if err != nil {
		return nil, err
	}
	d := new(Details)
	if err = store.ReadJSON(path, d); errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return d, nil
}

// Forget deletes the details of a run, if it has any.
func (j *Journal) Forget(run string) error {
	path, err := j.detailsPath(run)
	if err != nil {
		return err
	}
	return os.RemoveAll(path)
}

// ForgetAll deletes the details of every run.
func (j *Journal) ForgetAll() error { return os.RemoveAll(j.detailsDir()) }
