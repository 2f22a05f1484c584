package hyperv

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"example.com/cordon/internal/store"
)

const (
	recordFile    = "vm.json"
	recordVersion = 1
)

// A record names the one VM that teardown may remove. Its folder, which is
// locked while the run lives, also has Hyper-V's own files for that VM.
type record struct {
	Version int    `json:"version"`
	Name    string `json:"name"`
	ID      string `json:"id"` // empty until Hyper-V has chosen it

	folder *store.Scratch
}

var (
	namePattern = regexp.MustCompile(`^cordon-[A-Z2-7]{26,}$`)
	idPattern   = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
)

func newRecord(parent string) (*record, error) {
	folder, err := store.NewScratch(parent)
	if err != nil {
		return nil, err
	}
	r := &record{Version: recordVersion, Name: "cordon-" + rand.Text(), folder: folder}
	return r, r.save()
}

func (r *record) save() error {
	data, err := json.Marshal(r)
	if err := errors.Join(err, r.check()); err != nil {
		return err
	}
	return store.WriteFile(filepath.Join(r.folder.Dir, recordFile), 0o600, append(data, '\n'))
}

func (r *record) check() error {
	switch {
	case r.Version != recordVersion:
		return fmt.Errorf("it is of version %d, and this Cordon knows %d", r.Version, recordVersion)
	case !namePattern.MatchString(r.Name):
		return fmt.Errorf("%.100q is not a name that Cordon gives", r.Name)
	case r.ID != "" && !idPattern.MatchString(r.ID):
		return fmt.Errorf("%.100q is not the id of a VM", r.ID)
	}
	return nil
}

// removeVM has a new keeper take the VM over, and end.
func (r *record) removeVM(host *Host) error {
	k, err := startKeeper(host)
	if err == nil {
		err = errors.Join(k.ask(context.Background(), "own", r, nil), k.close())
	}
	if err != nil {
		return fmt.Errorf("the VM %s could not be removed, and may still be running (try cordon prune): %w", r.Name, err)
	}
	return nil
}

// Sweep removes the machines of runs that were killed, and counts them. With
// none to remove, it starts no PowerShell.
func (b *Backend) Sweep() (int, error) {
	return store.SweepAfter(b.config.Records, func(dir string) error {
		path := filepath.Join(dir, recordFile)
		data, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) { // so no VM was made
			return nil
		} else if err != nil {
			return err
		}
		var r record
		if err = json.Unmarshal(data, &r); err == nil {
			err = r.check()
		}
		if err != nil {
			return fmt.Errorf("the record %s is unreadable, so remove its VM and then its folder yourself: %w", path, err)
		}
		return r.removeVM(b.config.Host)
	})
}
