package worktree

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/config"
	"github.com/go-git/go-git/v5/plumbing/format/index"

	"example.com/cordon/internal/bulk"
)

// A repository is what is read of one on the host.
type repository struct {
	own, common string // its git folders, which differ for a linked worktree
	settings    *config.Config
	index       *index.Index
	tracked     map[string]bool // files, and the folders above them
	foldsCase   bool
	problem     error // why its history cannot be copied
}

// openRepository reads the repository whose work tree is dir.
func openRepository(dir string) *repository {
	r := &repository{index: &index.Index{}, tracked: map[string]bool{}}
	if r.own, r.common, r.problem = gitDirs(dir); r.problem == nil {
		r.problem = r.read()
	}
	return r
}

// gitDirs follows dir's .git. A .git file could name any repository on the
// host, so it counts only if that repository names dir in return.
func gitDirs(dir string) (own, common string, err error) {
	own = filepath.Join(dir, ".git")
	if isFolder(own) {
		return own, own, nil
	}
	pointer, _ := readPlain(dir, ".git", maxSettings) // refused below
	target, ok := strings.CutPrefix(strings.TrimSpace(string(pointer)), "gitdir: ")
	if onShare := len(filepath.VolumeName(target)) > len("C:"); ok && !onShare { // Windows would log in to it
		if own, err = filepath.EvalSymlinks(resolve(dir, target)); err != nil {
			return "", "", err
		}
		back, _ := readPlain(own, "gitdir", maxSettings)
		if filepath.Base(filepath.Dir(own)) == "worktrees" && len(back) > 0 && sameFolder(filepath.Dir(resolve(own, strings.TrimSpace(string(back)))), dir) {
			return own, filepath.Dir(filepath.Dir(own)), nil
		}
		settings, _ := readPlain(own, "config", maxConfig)
		if tree := parseConfig(settings).Section("core").Option("worktree"); tree != "" && sameFolder(resolve(own, tree), dir) {
			return own, own, nil
		}
	}
	return "", "", errors.New("its .git does not lead to a repository that has it as a worktree or submodule")
}

func (r *repository) read() error {
	settings, err := readPlain(r.common, "config", maxConfig)
	if err != nil {
		return err
	}
	r.settings = parseConfig(settings)
	r.foldsCase = r.settings.Section("core").Option("ignorecase") == "true"
	extensions := r.settings.Section("extensions")
	if extensions.Option("objectformat") == "sha256" {
		return errors.New("it uses SHA-256")
	}
	data, err := readPlain(r.own, "index", maxIndex)
	if err == nil && data != nil {
		err = r.decodeIndex(data)
	}
	if err != nil {
		return fmt.Errorf("its index is split, sparse or damaged: %w", err)
	}
	for _, entry := range r.index.Entries {
		for at := entry.Name; !r.tracked[at]; at = path.Dir(at) {
			r.tracked[at] = true
		}
	}
	switch {
	case extensions.Option("refstorage") == "reftable":
		return errors.New("it uses reftable")
	case !isFolder(filepath.Join(r.common, "objects")) || exists(filepath.Join(r.common, "objects", "info", "alternates")):
		return errors.New("its objects are kept elsewhere")
	}
	return nil
}

func (r *repository) decodeIndex(data []byte) error {
	found := new(index.Index)
	err := index.NewDecoder(&indexGuard{data: bytes.NewReader(data), index: found, room: 16 * len(data)}).Decode(found)
	if err == nil {
		r.index = found
	}
	return err
}

// An indexGuard feeds a decoder until the names that it has found grow too long.
// In version 4, each entry of a few bytes can repeat the whole of the last name.
type indexGuard struct {
	data       *bytes.Reader
	index      *index.Index
	seen, room int // entries checked, and bytes left for names
}

func (g *indexGuard) Read(p []byte) (int, error) {
	const maxName, piece = 4096, 16
	for _, entry := range g.index.Entries[g.seen:] {
		if g.room -= len(entry.Name); g.room < 0 || len(entry.Name) > maxName {
			return 0, errors.New("its names are too long")
		}
		g.seen++
	}
	// A piece is shorter than any entry and than the final checksum, so each entry is checked before the end.
	return g.data.Read(p[:min(len(p), piece)])
}

// repository gives the copy of the folder name a .git.
func (c *copier) repository(ctx context.Context, name string) error {
	r, from, to := c.folders[name].repo, filepath.Join(c.source, name), filepath.Join(c.Dir, name)
	if r.problem != nil {
		c.notice("git in the guest has one commit in place of the history of %s: %v", from, r.problem)
		return snapshot(ctx, to)
	}
	var hidden []string
	for _, entry := range r.index.Entries {
		if atOrAbove(path.Join(name, entry.Name), func(at string) bool { return c.left[at] }) {
			entry.SkipWorktree = true // or git would take it for deleted
			hidden = append(hidden, entry.Name)
		}
	}
	if hidden != nil {
		c.notice("left out of %s, but readable in its git history (--exclude .git leaves that out): %s", from, bulk.Some(hidden))
	}
	head, err := readPlain(r.own, "HEAD", maxSettings)
	if err != nil {
		return err
	}
	git := filepath.Join(to, ".git")
	if err := initGit(git, head, r.index, r.settings); err != nil {
		return err
	}
	return r.copyHistory(ctx, git)
}

// sharedRef reports whether name is a branch or tag, or a folder of them. Stashes and notes are not.
func sharedRef(name string) bool {
	return slices.ContainsFunc([]string{"refs/heads/", "refs/tags/", "refs/remotes/"}, func(kind string) bool { return strings.HasPrefix(name+"/", kind) })
}

func (r *repository) copyHistory(ctx context.Context, git string) error {
	packed, err := readPlain(r.common, "packed-refs", maxIndex)
	if err != nil {
		return err
	}
	var kept []byte
	for line := range bytes.Lines(packed) {
		if fields := strings.Fields(string(line)); len(fields) == 2 && sharedRef(fields[1]) {
			kept = append(kept, line...)
		}
	}
	if err := os.WriteFile(filepath.Join(git, "packed-refs"), kept, 0o644); err != nil {
		return err
	}
	return bulk.Filter{}.Walk(ctx, bulk.Made(r.common), func(e bulk.Entry) error {
		object := strings.HasPrefix(e.Name+"/", "objects/") && e.Name != "objects/info"
		switch {
		case !object && !sharedRef(e.Name) && e.Name != "refs" && e.Name != "shallow":
			return skip(e)
		case e.Mode.IsDir():
			return os.MkdirAll(filepath.Join(git, e.Name), 0o755)
		case !e.Mode.IsRegular() || path.Ext(e.Name) == ".promisor": // which can name the remote
			return nil
		}
		return copyFile(e, filepath.Join(git, e.Name))
	})
}

// initGit makes a git folder. Of the host's settings it takes only a few, and only values that it knows.
func initGit(git string, head []byte, entries *index.Index, host *config.Config) error {
	settings := "[user]\n\tname = Cordon guest\n\temail = guest@cordon.invalid\n[gc]\n\tauto = 0\n[core]\n\trepositoryformatversion = 0\n\tbare = false\n"
	for _, key := range []string{"autocrlf", "eol", "filemode", "symlinks"} {
		if v := strings.ToLower(host.Section("core").Option(key)); slices.Contains([]string{"true", "false", "input", "lf", "crlf"}, v) {
			settings += "\t" + key + " = " + v + "\n"
		}
	}
	var encoded bytes.Buffer
	return errors.Join(
		index.NewEncoder(&encoded).Encode(&index.Index{Version: 3, Entries: entries.Entries}),
		os.MkdirAll(filepath.Join(git, "objects"), 0o755),
		os.MkdirAll(filepath.Join(git, "refs", "heads"), 0o755),
		os.WriteFile(filepath.Join(git, "HEAD"), head, 0o644),
		os.WriteFile(filepath.Join(git, "config"), []byte(settings), 0o644),
		os.WriteFile(filepath.Join(git, "index"), encoded.Bytes(), 0o644),
	)
}

// parseConfig returns the settings in data, up to the first that is malformed.
func parseConfig(data []byte) *config.Config {
	settings := config.New()
	_ = config.NewDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte("\ufeff")))).Decode(settings)
	return settings
}

func resolve(dir, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(dir, name)
}

func isFolder(name string) bool {
	info, err := os.Lstat(name)
	return err == nil && info.IsDir()
}

func isGitDir(dir string) bool {
	return exists(filepath.Join(dir, "HEAD")) && exists(filepath.Join(dir, "objects")) && exists(filepath.Join(dir, "refs"))
}

func sameFolder(a, b string) bool {
	x, errX := os.Stat(a)
	y, errY := os.Stat(b)
	return errX == nil && errY == nil && os.SameFile(x, y)
}
