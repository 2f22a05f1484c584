package worktree

import (
	"archive/zip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/filename"
	"example.com/cordon/internal/store"
)

// version is that of the manifest and the journal.
const version = 1

// A Store keeps the changes of each run in RUN.zip: a manifest, and the old and
// new contents under their digests. The file "last" names the last run.
type Store struct{ dir string }

// Open returns the store in home, which is made on first use.
func Open(home string) *Store { return &Store{dir: filepath.Join(home, "changes")} }

const manifestName = "manifest.json"

type manifest struct {
	Version int      `json:"version"`
	Run     string   `json:"run"`
	Dir     rawPath  `json:"dir"`
	Changes []change `json:"changes"` // sorted by path
}

func (m *manifest) summary() Summary {
	s := Summary{Run: m.Run, Dir: string(m.Dir)}
	for _, ch := range m.Changes {
		switch {
		case !ch.New.present():
			s.Deleted++
			continue
		case !ch.Old.present():
			s.Added++
		default:
			s.Modified++
		}
		if active(string(ch.Path)) {
			s.Active = append(s.Active, string(ch.Path))
		}
	}
	return s
}

func parseManifest(r io.Reader) (*manifest, error) {
	m := new(manifest)
	if err := json.NewDecoder(r).Decode(m); err != nil {
		return nil, err
	}
	if m.Version != version {
		return nil, fmt.Errorf("they have version %d, and this Cordon reads version %d", m.Version, version)
	}
	written := map[string]bool{}
	for i, ch := range m.Changes {
		name := string(ch.Path)
		if !writable(name) || i > 0 && ch.Path <= m.Changes[i-1].Path || ch.Old == ch.New || !wellFormed(ch.Old) || !wellFormed(ch.New) ||
			ch.New.present() && atOrAbove(path.Dir(name), func(at string) bool { return written[at] }) {
			return nil, fmt.Errorf("the change to %q is not allowed", name)
		}
		written[name] = ch.New.present()
	}
	return m, nil
}

func wellFormed(s state) bool {
	_, err := digest.Parse(string(s.Digest))
	return s == state{} || err == nil && s.hasContent() && s.Size >= 0
}

func checkRunID(id string) error {
	if id == "" || len(id) > 100 || id[0] == '.' || strings.Trim(strings.ToLower(id), "abcdefghijklmnopqrstuvwxyz0123456789._-") != "" || !filename.Host.Holds(id) {
		return fault.Invalid("%q is not the ID of a run: see cordon changes --list", id)
	}
	return nil
}

func (s *Store) archive(runID string) string { return filepath.Join(s.dir, runID+".zip") }

func (s *Store) lock() (io.Closer, error) {
	return store.Lock(filepath.Join(s.dir, "all"), "the unapplied changes")
}

func (s *Store) keep(m *manifest, before, after *os.Root) error {
	lock, err := s.lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	if len(m.Changes) > 0 {
		if err := store.Write(s.archive(m.Run), 0o600, func(f *os.File) error { return writeArchive(f, m, before, after) }); err != nil {
			return err
		}
	}
	return store.WriteFile(filepath.Join(s.dir, "last"), 0o600, []byte(m.Run))
}

func writeArchive(f io.Writer, m *manifest, before, after *os.Root) error {
	archive := zip.NewWriter(f)
	have := map[digest.Digest]bool{"": true}
	add := func(root *os.Root, name rawPath, d digest.Digest) error {
		if have[d] {
			return nil
		}
		have[d] = true
		_, content, err := openContent(root, string(name))
		if err != nil {
			return err
		}
		defer content.Close()
		w, err := archive.CreateHeader(&zip.FileHeader{Name: d.Hex()})
		if err == nil {
			_, err = io.Copy(w, content)
		}
		return err
	}
	for _, ch := range m.Changes {
		if err := errors.Join(add(before, ch.Path, ch.Old.Digest), add(after, ch.Path, ch.New.Digest)); err != nil {
			return err
		}
	}
	w, err := archive.Create(manifestName)
	if err != nil {
		return err
	}
	return errors.Join(json.NewEncoder(w).Encode(m), archive.Close())
}

// Changes are the kept changes of one run.
type Changes struct {
	*manifest
	archive *zip.ReadCloser // nil if there are none
}

// Load opens the changes of a run, or of the last run if runID is "". The last
// run may have none; an earlier one never stands in for it.
func (s *Store) Load(runID string) (*Changes, error) {
	last, err := store.ReadFile(filepath.Join(s.dir, "last"))
	if runID == "" {
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fault.Invalid("there are no changes: they come from cordon run --work DIR")
		} else if err != nil {
			return nil, err
		}
		runID = string(last)
	}
	if err := checkRunID(runID); err != nil {
		return nil, err
	}
	c := &Changes{manifest: &manifest{Run: runID}}
	c.archive, err = zip.OpenReader(s.archive(runID))
	if errors.Is(err, fs.ErrNotExist) {
		if runID == string(last) {
			return c, nil
		}
		return nil, fault.Invalid("no changes are kept for run %s: see cordon changes --list", runID)
	}
	if err == nil {
		err = c.readManifest()
	}
	if err != nil {
		c.Close()
		return nil, fmt.Errorf("cannot read the changes in %s: %w", s.archive(runID), err)
	}
	c.Run = runID
	return c, nil
}

func (c *Changes) readManifest() error {
	f, err := c.archive.Open(manifestName)
	if err != nil {
		return err
	}
	defer f.Close()
	c.manifest, err = parseManifest(f)
	return err
}

// Summary counts the changes.
func (c *Changes) Summary() Summary { return c.summary() }

// Close releases the changes, which stay in the store.
func (c *Changes) Close() {
	if c.archive != nil {
		c.archive.Close()
	}
}

// copyContent writes the content of s to w, and fails if that was not what it should be.
func (c *Changes) copyContent(w io.Writer, s state) error {
	if !s.present() {
		return nil
	}
	f, err := c.archive.Open(s.Digest.Hex())
	if err != nil {
		return err
	}
	defer f.Close()
	got, err := digest.Read(io.TeeReader(io.LimitReader(f, s.Size), w))
	if err == nil && got != s.Digest {
		err = fmt.Errorf("the kept changes of run %s are damaged", c.Run)
	}
	return err
}

// List summarises the runs whose changes are kept, oldest first. It goes on past one that it cannot read.
func (s *Store) List() (all []Summary, err error) {
	entries, _ := os.ReadDir(s.dir) // absent until the first run
	for _, entry := range entries {
		if runID, ok := strings.CutSuffix(entry.Name(), ".zip"); ok {
			c, problem := s.Load(runID)
			if err = errors.Join(err, problem); problem == nil {
				all = append(all, c.Summary())
				c.Close()
			}
		}
	}
	return all, err
}

// Prune forgets all kept changes, and counts the runs that had some. It first
// settles an apply that was interrupted.
func (s *Store) Prune() (runs int, err error) {
	lock, err := s.lock()
	if err != nil {
		return 0, err
	}
	defer lock.Close()
	if err := s.settle(orSilence(nil)); err != nil {
		return 0, err
	}
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		name := entry.Name()
		if path.Ext(name) == ".lock" {
			continue
		}
		problem := os.Remove(filepath.Join(s.dir, name))
		if err = errors.Join(err, problem); problem == nil && path.Ext(name) == ".zip" {
			runs++
		}
	}
	return runs, err
}
