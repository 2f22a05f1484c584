package files

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// Literal returns the pattern that matches a slash-separated path and no other.
var Literal = strings.NewReplacer("*", "[*]", "?", "[?]", "[", "[[]", "{", "[{]", "}", "[}]", `\`, `\\`).Replace

// throughLinks adds to patterns where each leads, since a walk knows its folder only by its real path.
func throughLinks(patterns []string) []string {
	all := slices.Clone(patterns)
	for _, pattern := range patterns {
		typed, _ := filepath.Abs(pattern)
		for dir := filepath.Dir(typed); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			if resolved, err := filepath.EvalSymlinks(dir); err == nil {
				rest := filepath.ToSlash(typed[len(dir):])
				if start := Literal(filepath.ToSlash(resolved)); start != filepath.ToSlash(dir) {
					all = append(all, start+rest, start+Literal(rest))
				}
				break
			}
		}
	}
	return all
}

// Covers reports whether one of a Filter's patterns names the entry at name in
// the folder dir, or a folder on the way to it.
func Covers(patterns []string, dir, name string) bool {
	return AtOrAbove(name, func(at string) bool { return matches(patterns, dir, at) })
}

// AtOrAbove reports whether a slash-separated path, or a folder on the way to it, passes test.
func AtOrAbove(name string, test func(string) bool) bool {
	for ; name != path.Dir(name); name = path.Dir(name) {
		if test(name) {
			return true
		}
	}
	return false
}
