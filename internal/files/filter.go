package files

import (
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/value"
)

// A Filter says which of the caller's files may go into a sandbox.
//
// A pattern is a glob, with ** for any depth. It can match a base name, a path
// within the folder given, or a path as the caller would type it, and it covers
// all beneath what it matches.
type Filter struct {
	Include []string // secret-shaped paths to let in after all
	Exclude []string // paths to leave out of a folder
	// Root, if set, is where relative paths start, and no path may lead out of it.
	Root string
	// Anywhere lets in any path, if there is no Root. With neither, no file goes in.
	Anywhere bool
	// Inline has files come in and go out as content, in values of an InlineType, and never by a path.
	Inline bool
	// Times keeps the time at which each file was modified. A contract's step must
	// not learn those, which its exposure does not cover.
	Times bool
	// Notice, if set, is told what is left out, and why.
	Notice func(format string, args ...any)
}

// Check refuses a malformed pattern, which would otherwise match nothing.
func (f Filter) Check() error {
	for _, patterns := range [][]string{f.Include, f.Exclude} {
		for _, pattern := range patterns {
			if !doublestar.ValidatePattern(filepath.ToSlash(pattern)) {
				return fault.Invalid("%q is not a valid pattern", pattern)
			}
		}
	}
	return nil
}

// Admit is the Swap that turns a path that the caller named into a Handle.
func (f Filter) Admit(kind value.Kind, _, name string) (string, error) {
	if f.Root == "" && !f.Anywhere {
		return "", fault.Invalid("no folder was given for files to come from")
	}
	if name == "" {
		return "", fault.Invalid("want the path of a %s, got an empty string", kind)
	}
	named, err := f.locate(name)
	if err != nil {
		return "", err
	}
	resolved, err := filepath.EvalSymlinks(named)
	if err != nil {
		return "", fault.Invalid("%w", err)
	}
	for _, full := range []string{named, resolved} {
		if underSecret(filepath.ToSlash(full)) && !matchesAbove(f.Include, named) && !matchesAbove(f.Include, resolved) {
			return "", fault.Invalid("%s looks like a secret; if you mean to hand it over, add --include %[1]s", name)
		}
	}
	return string(Given(resolved)), readable(kind, name, resolved)
}

func (f Filter) locate(name string) (string, error) {
	if f.Root == "" {
		return filepath.Abs(name)
	}
	dir, err := filepath.Abs(f.Root)
	if err != nil {
		return "", err
	}
	if within, err := filepath.Rel(dir, name); err == nil {
		name = within
	}
	name = filepath.Clean(name) // as Join will: after a link, ".." would otherwise mean two places
	root, err := os.OpenRoot(dir)
	if err == nil {
		defer root.Close()
		_, err = root.Stat(name) // fails on a path or link that leads out
	}
	if err != nil {
		return "", fault.Invalid("files must be under %s: %w", f.Root, err)
	}
	return filepath.Join(dir, name), nil
}

func readable(kind value.Kind, name, resolved string) error {
	info, err := os.Stat(resolved)
	if err == nil && (kind == value.Dir && !info.IsDir() || kind == value.File && !info.Mode().IsRegular()) {
		return fault.Invalid("%s is not a %s", name, map[value.Kind]string{value.Dir: "folder", value.File: "regular file"}[kind])
	}
	file, err := os.Open(resolved)
	if err != nil {
		return fault.Invalid("%w", err)
	}
	return file.Close()
}

// matches reports whether a pattern names the entry at name in the folder dir.
func matches(patterns []string, dir, name string) bool {
	for _, pattern := range patterns {
		typed, _ := filepath.Abs(pattern)
		pattern = path.Clean(filepath.ToSlash(pattern))
		full := filepath.ToSlash(filepath.Join(dir, name))
		if doublestar.MatchUnvalidated(pattern, name) || full == filepath.ToSlash(typed) || doublestar.MatchUnvalidated(filepath.ToSlash(typed), full) ||
			!strings.Contains(pattern, "/") && doublestar.MatchUnvalidated(pattern, path.Base(name)) {
			return true
		}
	}
	return false
}

// matchesAbove reports whether a pattern names this absolute path, or a secret-shaped folder on the way to it.
func matchesAbove(patterns []string, full string) bool {
	for at := full; at != filepath.Dir(at); at = filepath.Dir(at) {
		if (at == full || secretShaped(filepath.ToSlash(at))) && matches(patterns, filepath.Dir(at), filepath.Base(at)) {
			return true
		}
	}
	return false
}

func (f Filter) notice(format string, args ...any) {
	if f.Notice != nil {
		f.Notice(format, args...)
	}
}

// PathOf turns a place in a value, such as "scans[2].page", into a slash path.
var PathOf = strings.NewReplacer(".", "/", "[", "/", "]", "").Replace
