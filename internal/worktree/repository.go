package worktree

import (
	"bytes"
	"crypto"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/config"
)

// A repository is what is read of one on the host.
type repository struct {
	own, common string // its git folders, which differ for a linked worktree
	settings    *config.Config
	unread      bool // some of its config is malformed, to our parser
	index       *index
	tracked     map[string]bool // files, and the folders above them
	foldsCase   bool
	problem     error // why its history cannot be copied
}

// openRepository reads the repository whose work tree is dir.
func openRepository(dir string) *repository {
	r := &repository{settings: config.New(), index: &index{hash: crypto.SHA1}, tracked: map[string]bool{}}
	if r.own, r.common, r.problem = gitDirs(dir); r.problem == nil {
		r.problem = r.read()
	}
	return r
}

// repositoryAbove returns the nearest work tree that dir is or lies in, or "".
func repositoryAbove(dir string) string {
	for ; !exists(filepath.Join(dir, ".git")); dir = filepath.Dir(dir) {
		if dir == filepath.Dir(dir) {
			return ""
		}
	}
	return dir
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
		module := repository{own: own, common: own, settings: config.New()}
		_ = module.readSettings() // refused below
		if tree := module.settings.Section("core").Option("worktree"); tree != "" && sameFolder(resolve(own, tree), dir) {
			return own, own, nil
		}
	}
	return "", "", errors.New("its .git does not lead to a repository that has it as a worktree or submodule")
}

func (r *repository) readSettings() error {
	add := func(dir, name string) error {
		data, err := readPlain(dir, name, maxConfig)
		r.unread = parseConfig(r.settings, data) != nil || r.unread
		return err
	}
	if err := add(r.common, "config"); err != nil || !isTrue(word("worktreeconfig", r.settings.Section("extensions").Options)) {
		return err
	}
	return add(r.own, "config.worktree")
}

func (r *repository) read() error {
	if err := r.readSettings(); err != nil {
		return err
	}
	r.foldsCase = isTrue(word("ignorecase", r.settings.Section("core").Options))
	extensions := r.settings.Section("extensions")
	if extensions.Option("objectformat") == "sha256" {
		r.index.hash = crypto.SHA256
	}
	if err := r.readIndex(); err != nil {
		return fmt.Errorf("its index cannot be read: %w", err)
	}
	for _, entry := range r.index.entries {
		for at := entry.name; !r.tracked[at]; at = path.Dir(at) {
			r.tracked[at] = true
		}
	}
	switch {
	case extensions.Option("refstorage") == "reftable":
		return errors.New("it uses reftable")
	// They could be those of any repository on the host, which the caller did not give.
	case !isFolder(filepath.Join(r.common, "objects")) || exists(filepath.Join(r.common, "objects", "info", "alternates")):
		return errors.New("its objects are kept elsewhere")
	case !isFolder(filepath.Join(r.common, "refs")):
		return errors.New("its branches are kept elsewhere")
	}
	return nil
}

func (r *repository) readIndex() error {
	data, err := readPlain(r.own, "index", maxIndex)
	if err != nil || data == nil {
		return err
	}
	hash := r.index.hash
	found, err := decodeIndex(data, hash)
	if err != nil {
		return err
	}
	if found.link != nil && len(found.link) < hash.Size() {
		return errIndex
	}
	if found.link != nil && !bytes.HasPrefix(found.link, make([]byte, hash.Size())) {
		if data, err = readPlain(r.own, "sharedindex."+hex.EncodeToString(found.link[:hash.Size()]), maxIndex); err != nil {
			return err
		}
		shared, err := decodeIndex(data, hash)
		if err == nil {
			err = found.join(shared)
		}
		if err != nil {
			return err
		}
	}
	r.index = found
	return nil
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
