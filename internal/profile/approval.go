package profile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/store"
)

// Approvals are the caller's answers, in the state folder Home. Each path has only its latest.
type Approvals struct{ Home string }

type approval struct {
	Version int           `json:"version"`
	Path    string        `json:"path"`
	Digest  digest.Digest `json:"digest"`
	Lines   []line        `json:"lines"` // to show what has changed
}

func (a *approval) lines() []line {
	if a == nil {
		return nil
	}
	return a.Lines
}

func (a Approvals) recordOf(path string) string {
	return filepath.Join(a.Home, "profiles", "approved", digest.Of([]byte(path)).Hex()+".json")
}

// last returns nil if there is no approval to read, so a damaged one is asked for again.
func (a Approvals) last(f *File) *approval {
	record := new(approval)
	if store.ReadJSON(a.recordOf(f.Path), record) != nil {
		return nil
	}
	return record
}

// Review returns all that f sets, as lines that are safe to display, and whether that is approved.
func (a Approvals) Review(f *File) (review string, approved bool) {
	var out strings.Builder
	before := a.last(f)
	f.review(&out, before)
	return out.String(), before != nil && before.Digest == f.Digest
}

// Use returns the settings of a file that is approved, or that ask approves now by returning nil.
func (a Approvals) Use(f *File, ask func(review string) error) (Settings, error) {
	review, approved := a.Review(f)
	if approved {
		return f.settings, nil
	}
	if err := ask(review); err != nil {
		return nil, err
	}
	// A person may take long, and the folder may have been written to meanwhile.
	if now, err := interpret(f.Path, f.source); err != nil || now.Digest != f.Digest {
		return nil, fault.Refused("not approved: something that %s names changed while you were asked; run the command again", f.Path)
	}
	path := a.recordOf(f.Path)
	if err := store.MkdirAll(filepath.Dir(path)); err != nil {
		return nil, err
	}
	if err := store.WriteJSON(path, 0o600, approval{1, f.Path, f.Digest, f.lines}); err != nil {
		return nil, err
	}
	return f.settings, nil
}

// Revoke forgets the approval of the file at path, which need not exist any more.
func (a Approvals) Revoke(path string) error {
	path, err := realPath(path)
	if err == nil {
		err = os.Remove(a.recordOf(path))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return fault.Invalid("that profile file is not approved")
	}
	return err
}
