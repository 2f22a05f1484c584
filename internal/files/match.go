package files

import "path"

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
