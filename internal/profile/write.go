package profile

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox"
	"example.com/cordon/internal/store"
)

// Write makes a new profile file of flags that were typed in the current folder.
// The image must be pinned. Nothing is approved by this.
func Write(path string, typed Settings) error {
	path, err := realPath(path)
	if err != nil {
		return fault.Invalid("%w", err)
	}
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return fault.Invalid("%s exists: edit it, or remove it first", path)
	}
	here, err := realPath(".")
	if err == nil {
		here, err = filepath.Rel(filepath.Dir(path), here)
	}
	if err != nil {
		return err
	}
	s := Settings{}
	for _, name := range slices.Sorted(maps.Keys(typed)) {
		if _, known := findKey(name); !known {
			return fault.Invalid("%w", unknownKey(name))
		}
		for _, value := range typed[name] {
			if !utf8.ValidString(value) {
				return fault.Invalid("%s: a profile file holds only UTF-8 text", name)
			}
			s[name] = append(s[name], rebase(here, name, value)...)
		}
	}
	data, err := encode(s)
	if err != nil {
		return err
	}
	if len(data) > maxFile {
		return fault.Invalid("the profile file would be larger than %d bytes", maxFile)
	}
	if _, err := interpret(path, data); err != nil {
		return err
	}
	return store.WriteFile(path, 0o644, data)
}

// rebase rewrites a value for the file's folder, from which the path here leads to the current one.
func rebase(here, name, value string) []string {
	move := func(path string) string {
		if path == "" || filepath.IsAbs(path) {
			return path
		}
		if path = filepath.ToSlash(filepath.Join(here, path)); strings.ContainsAny(path, "=:~") {
			return "./" + path
		}
		return path
	}
	switch name {
	case "work", "out", "ca", "env-file":
		value = move(value)
	case "in":
		if prefix, path := splitInput(value); !strings.HasPrefix(path, sandbox.DataPrefix) {
			value = prefix + move(path)
		}
	case "include", "exclude":
		if here == "." || !isRelativePattern(value) {
			break
		}
		moved := "./" + filepath.ToSlash(filepath.Join(here, value))
		if name == "exclude" {
			return []string{value, moved}
		}
		value = moved
	}
	return []string{value}
}
