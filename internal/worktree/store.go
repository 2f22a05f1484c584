package worktree

import (
	"archive/zip"
	"cmp"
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
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/text"
)

// version is that of the manifest, the order, the commits, the record, the journal and the files of a Lasting.
const version = 1

// A Store keeps the changes of each run in RUN.zip: a manifest, the old and new
// contents under their digests, and any commits. RUN.json records the run itself.
type Store struct {
	dir  string
	here string // the working folder, by which the last run is chosen
}

// Open returns the store in home, which is made on first use.
func Open(home string) *Store {
	here, _ := os.Getwd() // without one, no run is nearer than another
	if resolved, err := filepath.EvalSymlinks(here); err == nil {
		here = resolved
	}
	return &Store{dir: filepath.Join(home, "changes"), here: here}
}

const manifestName = "manifest.json"

type manifest struct {
	Version int      `json:"version"`
	Run     string   `json:"run"`
	Dir     rawPath  `json:"dir"`
	Changes []change `json:"changes"` // sorted by path

	commits commits // from a file of their own
	sandbox rawPath // the folder of a Lasting, whose name is then Run
}

func (m *manifest) owner() string { return owner(m.Run, m.sandbox) }

// owner names a run or a sandbox in a message.
func owner(name string, sandbox rawPath) string {
	if sandbox != "" {
		return "sandbox " + name
	}
	return "run " + name
}

// Summary counts the changes.
func (m *manifest) Summary() Summary {
	s := Summary{Run: m.Run, Dir: string(m.Dir), Commits: m.commits.Count}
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
	data, err := io.ReadAll(r)
	if err := cmp.Or(err, text.DecodeJSON(data, m)); err != nil {
		return nil, err
	}
	written := map[string]bool{}
	for i, ch := range m.Changes {
		name := string(ch.Path)
		if !writable(name) || i > 0 && ch.Path <= m.Changes[i-1].Path || ch.Old == ch.New || !wellFormed(ch.Old) || !wellFormed(ch.New) ||
			ch.New.present() && files.AtOrAbove(path.Dir(name), func(at string) bool { return written[at] }) {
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

func (s *Store) keep(m *manifest, from contents) error {
	lock, err := s.lock()
	if err != nil {
		return err
	}
	defer lock.Close()
	if len(m.Changes) > 0 || m.commits.Count > 0 {
		if err := store.Write(s.archive(m.Run), 0o600, func(f *os.File) error { return writeArchive(f, m, from) }); err != nil {
			return err
		}
	}
	return s.finish(m)
}

// contents says where those of some changes are: in an archive that has their
// digest, or else at their path in the copy or in the guest's report.
type contents struct {
	archives      []*Changes
	before, after *os.Root
}

func (from contents) close() {
	from.before.Close()
	from.after.Close()
}

func (from contents) copy(w io.Writer, root *os.Root, name rawPath, s state) error {
	for _, c := range from.archives {
		if c.has(s) {
			return c.copyContent(w, s)
		}
	}
	if root == nil {
		return fmt.Errorf("the kept content of %s is missing", name)
	}
	_, content, err := openContent(root, string(name))
	if err != nil {
		return err
	}
	defer content.Close()
	_, err = io.Copy(w, content)
	return err
}

func writeArchive(f io.Writer, m *manifest, from contents) error {
	archive := zip.NewWriter(f)
	have := map[digest.Digest]bool{"": true}
	add := func(root *os.Root, name rawPath, s state) error {
		if have[s.Digest] {
			return nil
		}
		have[s.Digest] = true
		w, err := archive.CreateHeader(&zip.FileHeader{Name: s.Digest.Hex()})
		if err != nil {
			return err
		}
		return from.copy(w, root, name, s)
	}
	for _, ch := range m.Changes {
		if err := errors.Join(add(from.before, ch.Path, ch.Old), add(from.after, ch.Path, ch.New)); err != nil {
			return err
		}
	}
	if from.after != nil {
		if err := errors.Join(writeOrder(archive, m, from.after), m.commits.write(archive)); err != nil {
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
	file    string          // of the archive
}

// Load opens the changes of a run, named by its ID or the start of that. "" and
// "last" name the last run here, which may have none.
func (s *Store) Load(name string) (*Changes, error) {
	switch r, err := s.find(name); {
	case err != nil:
		return nil, err
	case r.kept:
		return s.openChanges(r.id)
	case r.damage != nil:
		return nil, r.damage
	case r.running:
		return nil, errRunning(r)
	case r.Lost:
		return nil, fault.Refused("run %s was killed or lost, and kept no changes; forget it with cordon changes --discard %[1]s", r.id)
	default:
		return &Changes{manifest: &manifest{Run: r.id, Dir: r.Dir}}, nil
	}
}

func errRunning(r *run) error { return fault.Refused("run %s has not ended yet", r.id) }

func (s *Store) openChanges(runID string) (*Changes, error) {
	return openArchive(s.archive(runID), runID)
}

func openArchive(file, name string) (_ *Changes, err error) {
	c := &Changes{file: file}
	if c.archive, err = zip.OpenReader(file); err == nil {
		err = c.readManifest()
	}
	if err != nil {
		c.Close()
		return nil, fmt.Errorf("cannot read the changes in %s: %w", file, err)
	}
	c.Run = name
	return c, nil
}

func (c *Changes) has(s state) bool {
	if c.archive == nil {
		return false
	}
	_, err := fs.Stat(c.archive, s.Digest.Hex())
	return err == nil
}

func (c *Changes) readManifest() error {
	f, err := c.archive.Open(manifestName)
	if err != nil {
		return err
	}
	defer f.Close()
	if c.manifest, err = parseManifest(f); err != nil {
		return err
	}
	return c.commits.read(c.archive)
}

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
		err = fmt.Errorf("the kept changes of %s are damaged", c.owner())
	}
	return err
}

// List summarises the runs whose changes are kept, oldest first. It goes on past one that it cannot read.
func (s *Store) List() (all []Summary, err error) {
	entries, _ := os.ReadDir(s.dir) // absent until the first run
	for _, entry := range entries {
		if runID, ok := strings.CutSuffix(entry.Name(), ".zip"); ok {
			c, problem := s.openChanges(runID)
			if err = errors.Join(err, problem); problem == nil {
				all = append(all, c.Summary())
				c.Close()
			}
		}
	}
	return all, err
}

// Discard forgets the changes of the run that name stands for, as in Load, or that
// it was lost, and returns its ID.
func (s *Store) Discard(name string, notice func(string, ...any)) (string, error) {
	lock, err := s.lock()
	if err != nil {
		return "", err
	}
	defer lock.Close()
	if err := s.settle(orSilence(notice)); err != nil {
		return "", err
	}
	r, err := s.find(name)
	switch {
	case err != nil:
		return "", err
	case r.running:
		return "", errRunning(r)
	case !r.open() && r.damage == nil:
		return "", fault.Invalid("no changes are kept for run %s: see cordon changes --list", r.id)
	case r.kept:
		err = os.Remove(s.archive(r.id)) // first, as it makes room
	}
	if err == nil && r.damage != nil {
		err = os.Remove(s.record(r.id))
	} else if err == nil && r.Lost {
		r.Lost, r.Ended = false, cmp.Or(r.Ended, r.Began)
		_ = os.Remove(s.runLock(r.id)) // there if it was killed
		err = s.writeRun(r)
	}
	return r.id, err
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
	needed := map[string]bool{"all.lock": true}
	for _, r := range s.runs() {
		needed[r.id+".json"], needed[r.id+".lock"] = r.running, r.running
	}
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		name := entry.Name()
		if needed[name] {
			continue
		}
		problem := os.Remove(filepath.Join(s.dir, name))
		if err = errors.Join(err, problem); problem == nil && path.Ext(name) == ".zip" {
			runs++
		}
	}
	return runs, err
}
