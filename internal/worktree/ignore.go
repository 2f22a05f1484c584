package worktree

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"example.com/cordon/internal/text"
)

// A scope says what git would ignore in one folder.
type scope struct {
	repo    *repository // nil outside one
	prefix  string      // the folder's path in the repository, with a final slash, or ""
	rules   [][]rule    // by file, shared with the folders above; the last that matches wins
	ignored bool        // the folder itself is, so only tracked files count
}

// A rule is a line of an ignore file.
type rule struct {
	prefix                   string // of the folder that it is written for
	glob                     string
	anchored, folder, negate bool
}

// read returns s with what its folder, dir, adds: a repository, and a .gitignore.
func (s scope) read(dir string, global []rule) (scope, error) {
	if exists(filepath.Join(dir, ".git")) {
		repo := openRepository(dir)
		s = scope{repo: repo, rules: [][]rule{global}}
		if repo.common != "" {
			if err := s.add(repo.common, "info/exclude"); err != nil {
				return s, err
			}
		}
	}
	err := s.add(dir, ".gitignore")
	return s, err
}

func (s *scope) add(dir, name string) error {
	data, err := readPlain(dir, name, maxSettings)
	if len(data) > 0 {
		s.rules = append(slices.Clip(s.rules), parseRules(s.prefix, data))
	}
	return err
}

func (s scope) child(base string) scope {
	return scope{repo: s.repo, prefix: s.prefix + base + "/", rules: s.rules, ignored: s.matches(base, true)}
}

func (s scope) tracks(base string) bool { return s.repo != nil && s.repo.tracked[s.prefix+base] }

func (s scope) ignores(base string, folder bool) bool {
	return !s.tracks(base) && s.matches(base, folder)
}

func (s scope) matches(base string, folder bool) bool {
	if s.ignored {
		return true
	}
	for _, file := range slices.Backward(s.rules) {
		for _, r := range slices.Backward(file) {
			glob, name := r.glob, base
			if r.anchored {
				name = s.prefix[len(r.prefix):] + base
			}
			if s.repo != nil && s.repo.foldsCase {
				glob, name = strings.ToLower(glob), strings.ToLower(name)
			}
			if (folder || !r.folder) && doublestar.MatchUnvalidated(glob, name) {
				return !r.negate
			}
		}
	}
	return false
}

func parseRules(prefix string, data []byte) (rules []rule) {
	data, _ = io.ReadAll(text.NewReader(bytes.NewReader(data))) // from memory
	// Where git's globs differ from doublestar's. An escape stays as it is.
	respell := strings.NewReplacer(`\\`, `\\`, `\{`, `\{`, `\}`, `\}`, "{", `\{`, "}", `\}`,
		"[:alnum:]", "a-zA-Z0-9", "[:alpha:]", "a-zA-Z", "[:digit:]", "0-9", "[:lower:]", "a-z", "[:upper:]", "A-Z",
		"[:xdigit:]", "0-9a-fA-F", "[:space:]", " \t\n\r", "[:blank:]", " \t")
	for line := range strings.SplitSeq(string(data), "\n") {
		line = strings.TrimSuffix(line, "\r")
		glob := strings.TrimRight(line, " ")
		if strings.HasSuffix(glob, `\`) && glob != line {
			glob += " "
		}
		if glob == "" || glob[0] == '#' {
			continue
		}
		r := rule{prefix: prefix}
		glob, r.negate = strings.CutPrefix(glob, "!")
		glob, r.folder = strings.CutSuffix(glob, "/")
		r.anchored = strings.Contains(glob, "/")
		if strings.HasSuffix(glob, "/**") {
			glob += "/*" // what is in the folder, and not the folder
		}
		if r.glob = respell.Replace(strings.TrimPrefix(glob, "/")); doublestar.ValidatePattern(r.glob) {
			rules = append(rules, r)
		}
	}
	return rules
}

const (
	maxSettings = 8 << 20   // an ignore file
	maxConfig   = 256 << 10 // a repository's config, whose parser takes quadratic time
	maxIndex    = 512 << 20 // the index, or packed-refs
)

// readPlain reads a file within dir. It returns nothing for one that is absent, or is a link or a pipe.
func readPlain(dir, name string, limit int64) ([]byte, error) {
	root, err := os.OpenRoot(dir + string(filepath.Separator)) // so that a pipe fails, and does not block
	if err != nil {
		return nil, err
	}
	defer root.Close()
	info, err := root.Lstat(name)
	switch {
	case absent(err) || err == nil && !info.Mode().IsRegular():
		return nil, nil
	case err == nil && info.Size() > limit:
		err = errors.New("larger than " + text.Size(limit))
	case err == nil:
		var data []byte
		if data, err = root.ReadFile(name); err == nil {
			return data, nil
		}
	}
	return nil, &fs.PathError{Op: "read", Path: filepath.Join(dir, name), Err: err}
}
