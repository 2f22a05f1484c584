package app

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/filename"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/text"
)

// A Profile is a saved command line of cordon run. Profiles are kept in the
// caller's own state, and never read from the folder that a run works on.
type Profile struct {
	Version int                 `json:"version"`
	Flags   map[string][]string `json:"flags"` // by long name
	Command []string            `json:"command,omitempty"`
}

const profileVersion = 1

var profileName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]*$`)

func (a *App) profilePath(name string) (string, error) {
	if len(name) > 64 || !profileName.MatchString(name) {
		return "", fault.Invalid("%.80q is not a profile's name: use lower-case letters, digits, hyphens and underscores", name)
	}
	if !filename.Host.Holds(name) {
		return "", fault.Invalid("%q is the name of a device on this system: give the profile another", name)
	}
	return filepath.Join(a.home, "profiles", name+".json"), nil
}

// SaveProfile stores p, in place of any of that name.
func (a *App) SaveProfile(name string, p Profile) error {
	path, err := a.profilePath(name)
	if err != nil {
		return err
	}
	p.Version = profileVersion
	data, err := json.MarshalIndent(p, "", "  ")
	if err = errors.Join(err, store.MkdirAll(filepath.Dir(path))); err != nil {
		return err
	}
	return store.WriteFile(path, 0o600, append(data, '\n'))
}

// Profile reads a saved profile.
func (a *App) Profile(name string) (p Profile, err error) {
	path, err := a.profilePath(name)
	if err != nil {
		return p, err
	}
	data, err := text.ReadFile(path, 1<<20)
	if errors.Is(err, fs.ErrNotExist) {
		return p, fault.Invalid("there is no profile %q%s; see cordon profile list", name, text.Suggest(name, a.Profiles()))
	} else if err != nil {
		return p, fault.Invalid("%w", err)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err = decoder.Decode(&p); err == nil && (p.Version != profileVersion || !json.Valid(data)) {
		err = errors.New("it is not one profile of version 1")
	}
	if err != nil {
		return p, fault.Invalid("cannot read %s (%w); save the profile again", path, err)
	}
	return p, nil
}

// Profiles lists the names of the saved profiles, sorted.
func (a *App) Profiles() (names []string) {
	entries, _ := os.ReadDir(filepath.Join(a.home, "profiles")) // absent until the first is saved
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ".json"); ok && profileName.MatchString(name) {
			names = append(names, name)
		}
	}
	return names
}

// RemoveProfile deletes a saved profile.
func (a *App) RemoveProfile(name string) error {
	path, err := a.profilePath(name)
	if err == nil {
		err = os.Remove(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return fault.Invalid("there is no profile %q", name)
	}
	return err
}
