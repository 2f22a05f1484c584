package profile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/filename"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/lasting"
	"example.com/cordon/internal/sandbox"
	"example.com/cordon/internal/sandbox/vm/image"
	"example.com/cordon/internal/text"
)

// A resolved value is what the flag is given, and so what the review shows.
type resolved struct {
	values  []string
	outside bool          // it leads out of the file's folder
	content digest.Digest // of a file that the host itself will trust
}

func asWritten(_, value string) (resolved, error) { return resolved{values: []string{value}}, nil }

func pinnedImage(dir, value string) (resolved, error) {
	if _, err := digest.Parse(value[strings.LastIndex(value, "@")+1:]); err != nil || image.IsPath(value) {
		return resolved{}, errors.New("pin it by digest, as [REPOSITORY@]sha256:…, which cordon image pull and cordon image list --json print")
	}
	return address(dir, value)
}

// address refuses a name that would be mapped to another before it is looked up.
func address(dir, value string) (resolved, error) {
	if strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r >= unicode.MaxASCII }) {
		return resolved{}, errors.New("write it in ASCII with no spaces, and an international name in its xn-- form")
	}
	return asWritten(dir, value)
}

func port(dir, value string) (resolved, error) {
	if _, err := lasting.ParsePort(value); err != nil {
		return resolved{}, errors.New("write PORT or HOST_PORT:PORT, as in 8080:3000")
	}
	return asWritten(dir, value)
}

// locate returns the absolute form of a path in the file. Either slash separates folders.
func locate(dir, path string) (string, error) {
	path = filepath.FromSlash(strings.ReplaceAll(path, `\`, "/"))
	switch {
	case path == "":
		return "", errors.New("the path is empty")
	case strings.ContainsFunc(path, unicode.IsControl):
		return "", errors.New(`it has a control character, as \ starts an escape: write it with / or in 'single quotes'`)
	case strings.HasPrefix(path, "~"):
		return "", errors.New("~ is not expanded: write the whole path, or type the flag")
	case len(filepath.VolumeName(path)) > len("C:"): // Windows would sign in to the server, before any approval
		return "", errors.New("a network or device path must be typed as a flag")
	case filepath.IsAbs(path):
		return filepath.Clean(path), nil
	}
	return filepath.Join(dir, path), nil
}

// follow returns where a path leads, through every link. Its last parts need not exist.
func follow(path string) (string, error) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) && filepath.Dir(path) != path {
		parent, err := follow(filepath.Dir(path))
		return filepath.Join(parent, filepath.Base(path)), err
	}
	return filepath.EvalSymlinks(path)
}

func anyPath(dir, value string) (resolved, error) {
	path, err := locate(dir, value)
	if err == nil {
		path, err = follow(path)
	}
	if err == nil && !utf8.ValidString(path) { // in JSON it would become another name, which may be a link
		err = errors.New("it leads to a path that is not UTF-8")
	}
	within, _ := filepath.Rel(dir, path)
	return resolved{values: []string{path}, outside: !filepath.IsLocal(within)}, err
}

// writable is a folder that gets the command's files, at once or by cordon apply.
func writable(dir, value string) (resolved, error) {
	r, err := anyPath(dir, value)
	if err == nil && slices.ContainsFunc(strings.Split(filepath.ToSlash(r.values[0]), "/"), filename.IsGit) {
		err = errors.New("it is in git's own folder, where a new file could be a hook that runs on this machine")
	}
	return r, err
}

func workFolder(dir, value string) (resolved, error) {
	if r, err := writable(dir, value); err != nil {
		return r, err
	}
	return existing(dir, value)
}

func existing(dir, value string) (resolved, error) {
	r, err := anyPath(dir, value)
	if err == nil {
		_, err = os.Stat(r.values[0])
	}
	return r, err
}

func regularFile(dir, value string) (resolved, error) {
	r, err := anyPath(dir, value)
	if err == nil {
		err = checkRegular(r.values[0])
	}
	return r, err
}

// checkRegular keeps Cordon from waiting on a pipe or a device.
func checkRegular(path string) error {
	info, err := os.Stat(path)
	if err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	return err
}

const maxCertificates = 1 << 20

func certificates(dir, value string) (resolved, error) {
	r, err := regularFile(dir, value)
	if err != nil {
		return r, err
	}
	data, err := text.ReadFile(r.values[0], maxCertificates)
	r.content = digest.Of(data)
	return r, err
}

// splitInput divides [NAME=]PATH as --in does. The prefix is "NAME=" or "".
func splitInput(value string) (prefix, path string) {
	if name, path, named := strings.Cut(value, "="); named && !strings.ContainsAny(name, `/\`) {
		return name + "=", path
	}
	return "", value
}

// input always names what it resolves, since a link's name is not its target's.
func input(dir, value string) (resolved, error) {
	prefix, path := splitInput(value)
	if strings.HasPrefix(path, sandbox.DataPrefix) {
		return resolved{values: []string{value}, outside: true}, nil
	}
	r, err := existing(dir, path)
	if err != nil {
		return r, err
	}
	if prefix == "" {
		named, _ := locate(dir, path) // as it just did
		name := filepath.Base(named)
		if strings.ContainsAny(name, `=/\`) { // --in would divide it elsewhere
			return r, errors.New("it needs a name: write NAME=PATH")
		}
		prefix = name + "="
	}
	r.values[0] = prefix + r.values[0]
	return r, nil
}

// isRelativePattern reports whether what a pattern matches depends on the current folder.
func isRelativePattern(pattern string) bool {
	return !filepath.IsAbs(pattern) && (strings.Contains(filepath.ToSlash(pattern), "/") || pattern == "." || pattern == "..")
}

func included(dir, pattern string) (resolved, error) {
	if isRelativePattern(pattern) {
		pattern = filepath.Join(files.Literal(filepath.ToSlash(dir)), pattern)
	}
	return asWritten(dir, pattern)
}

// excluded also keeps the pattern as written, which can match within a folder that goes in.
func excluded(dir, pattern string) (resolved, error) {
	r, err := included(dir, pattern)
	if isRelativePattern(pattern) {
		r.values = append(r.values, pattern)
	}
	return r, err
}
