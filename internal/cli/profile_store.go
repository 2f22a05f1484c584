package cli

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/filename"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/text"
)

// A storedProfile is a saved command line of cordon run. It is kept in the
// caller's own state, so unlike a profile file it needs no approval.
type storedProfile struct {
	Version int                 `json:"version"`
	Flags   map[string][]string `json:"flags"` // by long name
	Command []string            `json:"command,omitempty"`
}

const profileVersion = 1

var profileName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]*$`)

func profilePath(h *host.Host, name string) (string, error) {
	if len(name) > 64 || !profileName.MatchString(name) {
		return "", fault.Invalid("%.80q is not a profile's name: use lower-case letters, digits, hyphens and underscores", name)
	}
	if !filename.Host.Holds(name) {
		return "", fault.Invalid("%q is the name of a device on this system: give the profile another", name)
	}
	return filepath.Join(h.Home, "profiles", name+".json"), nil
}

// saveProfile stores p, in place of any of that name.
func saveProfile(h *host.Host, name string, p storedProfile) error {
	path, err := profilePath(h, name)
	if err != nil {
		return err
	}
	p.Version = profileVersion
	if err := store.MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	return store.WriteJSON(path, 0o600, p)
}

// loadProfile reads a saved profile.
func loadProfile(h *host.Host, name string) (p storedProfile, err error) {
	path, err := profilePath(h, name)
	if err != nil {
		return p, err
	}
	data, err := text.ReadFile(path, 1<<20)
	if errors.Is(err, fs.ErrNotExist) {
		return p, fault.Invalid("there is no profile %q%s; see cordon profile list", name, text.Suggest(name, profiles(h)))
	} else if err != nil {
		return p, fault.Invalid("%w", err)
	}
	if err := text.DecodeJSON(data, &p); err != nil {
		return p, fault.Invalid("cannot read %s (%w); save the profile again", path, err)
	}
	return p, nil
}

// profiles lists the names of the saved profiles, sorted.
func profiles(h *host.Host) (names []string) {
	entries, _ := os.ReadDir(filepath.Join(h.Home, "profiles")) // absent until the first is saved
	for _, entry := range entries {
		if name, ok := strings.CutSuffix(entry.Name(), ".json"); ok && profileName.MatchString(name) {
			names = append(names, name)
		}
	}
	return names
}

// removeProfile deletes a saved profile.
func removeProfile(h *host.Host, name string) error {
	path, err := profilePath(h, name)
	if err == nil {
		err = os.Remove(path)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return fault.Invalid("there is no profile %q", name)
	}
	return err
}
