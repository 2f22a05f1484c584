package e2b

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"example.com/cordon"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/store"
)

const recordVersion = 1

// A record marks a sandbox as a server's, and has what a later server needs to resume it.
// The server that has the sandbox holds a lock beside it.
type record struct {
	Version int `json:"version"`
	// Keep says that it has been paused, or is to be at its timeout, and so outlasts the server.
	Keep     bool          `json:"keep"`
	Template string        `json:"template"`
	Grant    digest.Digest `json:"grant"`
	Memory   int64         `json:"memory"`
	CPUs     int           `json:"cpus"`
	Guest    guest         `json:"guest"`

	Created   time.Time         `json:"created,omitzero"` // zero until a client has it
	AutoPause bool              `json:"auto_pause,omitempty"`
	Metadata  map[string]string `json:"metadata,omitempty"`
	Env       []string          `json:"env,omitempty"`
}

func (b *sandbox) path() string { return filepath.Join(b.server.dir, b.id+".json") }

func (b *sandbox) save() error {
	b.Version = recordVersion
	return store.WriteJSON(b.path(), 0o600, b.record)
}

// claim takes the sandbox's lock, and reports whether it was free.
func (b *sandbox) claim() (bool, error) {
	if err := store.MkdirAll(b.server.dir); err != nil {
		return false, err
	}
	b.lock = flock.New(b.path() + ".lock")
	return b.lock.TryLock()
}

// forget removes the record and the lock.
func (b *sandbox) forget() error {
	return errors.Join(os.RemoveAll(b.path()), os.RemoveAll(b.lock.Path()), b.lock.Close())
}

// inherit deals with each sandbox whose server has ended.
func (s *Server) inherit() {
	entries, _ := os.ReadDir(s.dir) // absent until the first sandbox
	for _, entry := range entries {
		id, isRecord := strings.CutSuffix(entry.Name(), ".json")
		if !isRecord || !strings.HasPrefix(id, idPrefix) {
			continue
		}
		b := s.newSandbox(id)
		free, err := b.claim()
		if free {
			if err = b.inherit(); err != nil {
				b.lock.Close()
			}
		}
		s.report(b, err)
	}
}

// inherit makes the sandbox a paused one of this server, or removes it.
func (b *sandbox) inherit() (err error) {
	s := b.server
	if b.vm, err = cordon.OpenSandbox(s.cfg.Cordon, b.id); errors.Is(err, fs.ErrNotExist) {
		return b.forget()
	} else if err != nil {
		return err
	}
	if err := store.ReadJSON(b.path(), &b.record); err != nil || b.Version != recordVersion {
		return fmt.Errorf("it was left as it is, since this version of Cordon cannot read %s", b.path())
	}
	if !b.Keep {
		if !b.Created.IsZero() {
			s.cfg.Notice("removing the sandbox %s, which was running when its server ended", b.id)
		}
		return b.destroy()
	}
	if b.template = s.template(b.Template); b.template == nil || b.template.grant != b.Grant {
		return fmt.Errorf("it is paused, and is not served, since this server does not have the profile %s as that was: "+
			"cordon sandbox cp can copy its files, and cordon sandbox rm %s removes it", b.Template, b.id)
	}
	if err := b.vm.Stop(s.ctx); err != nil { // it may still be stopping, or have been started by hand
		return err
	}
	s.sandboxes[b.id], b.end = b, time.Now()
	s.kept++
	return nil
}
