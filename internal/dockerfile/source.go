package dockerfile

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/text"
)

// A source is the folder that COPY reads, less what is ignored. Paths in it start with a slash.
// All reading goes through root, which nothing can lead out of, and a name is found only
// in its folder's listing, so that no other spelling of an ignored file reaches it.
type source struct {
	root     *os.Root
	ignore   *patternmatcher.PatternMatcher
	listings map[string]map[string]fs.FileMode // the type of each name, by folder
}

// openSource opens dir for the Dockerfile at file, or for its own if file is "".
func openSource(dir, file string) (*source, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, fault.Invalid("cannot open the folder to build: %w", err)
	}
	s := &source{root: root, listings: map[string]map[string]fs.FileMode{}}
	if file == "" {
		file = filepath.Join(dir, "Dockerfile")
	}
	if err := s.readIgnored(file); err != nil {
		root.Close()
		return nil, fault.Invalid("cannot tell which files to ignore: %w", err)
	}
	return s, nil
}

// readIgnored reads the Dockerfile's own list, or else the folder's.
func (s *source) readIgnored(file string) error {
	beside, err := os.OpenRoot(filepath.Dir(file))
	var data []byte
	if err == nil {
		defer beside.Close()
		data, err = readText(beside, filepath.Base(file)+".dockerignore")
	}
	if errors.Is(err, fs.ErrNotExist) {
		data, err = readText(s.root, ".dockerignore")
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	patterns, err := ignorefile.ReadAll(bytes.NewReader(withNewlines(data)))
	if err == nil {
		s.ignore, err = patternmatcher.New(patterns)
	}
	if err != nil {
		return fmt.Errorf(".dockerignore: %w", err)
	}
	return nil
}

// dockerfile reads the file that the user named, or else the folder's own, which may not lead out of it.
func (s *source) dockerfile(file string) (name string, data []byte, err error) {
	if name = file; file != "" {
		data, err = text.ReadFile(file, maxFile)
	} else {
		name = filepath.Join(s.root.Name(), "Dockerfile")
		if data, err = readText(s.root, "Dockerfile"); errors.Is(err, fs.ErrNotExist) {
			return "", nil, fault.Invalid("%s has no Dockerfile: name one with -f", s.root.Name())
		}
	}
	if err != nil {
		return "", nil, fault.Invalid("cannot read the Dockerfile: %w", err)
	}
	return name, withNewlines(data), nil
}

// withNewlines mends a text whose lines all end in a lone CR, which would be read as one line.
func withNewlines(data []byte) []byte {
	if bytes.Contains(data, []byte("\n")) {
		return data
	}
	return bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
}

func readText(root *os.Root, name string) ([]byte, error) {
	f, _, err := openRegular(root, name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return text.Read(f.Name(), f, maxFile)
}

// openRegular does not wait, as opening a pipe would.
func openRegular(root *os.Root, name string) (*os.File, fs.FileInfo, error) {
	f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, nil, err
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not an ordinary file", f.Name())
	}
	if err != nil {
		f.Close()
		return nil, nil, err
	}
	return f, info, nil
}

// local spells a path for root.
func local(name string) string { return filepath.FromSlash(path.Join(".", name)) }

// list returns what is in a folder, whose path has no link in it.
func (s *source) list(dir string) (map[string]fs.FileMode, error) {
	if listing, ok := s.listings[dir]; ok {
		return listing, nil
	}
	f, err := s.root.Open(local(dir))
	if err != nil {
		return nil, err
	}
	entries, err := f.ReadDir(-1)
	f.Close()
	if err != nil {
		return nil, err
	}
	listing := map[string]fs.FileMode{}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		ignored, err := s.ignore.MatchesOrParentMatches(local(name))
		if err != nil {
			return nil, fault.Invalid(".dockerignore: %w", err)
		}
		if ignored && entry.IsDir() && s.mayExcept(name) {
			kept, err := s.list(name)
			if err != nil && !errors.Is(err, fs.ErrPermission) {
				return nil, err
			}
			ignored = len(kept) == 0
		}
		if !ignored {
			listing[entry.Name()] = entry.Type()
		}
	}
	s.listings[dir] = listing
	return listing, nil
}

// mayExcept reports whether a "!" pattern could bring back something in an ignored folder.
func (s *source) mayExcept(dir string) bool {
	return slices.ContainsFunc(s.ignore.Patterns(), func(p *patternmatcher.Pattern) bool {
		return p.Exclusion() && (isPattern(p.String()) || strings.HasPrefix(p.String(), local(dir)+string(filepath.Separator)))
	})
}

func isPattern(name string) bool { return strings.ContainsAny(name, `*?[\`) }

// kind returns the type of what is at name, whose folder's path has no link in it.
func (s *source) kind(name string) (fs.FileMode, error) {
	if name == "/" {
		return fs.ModeDir, nil
	}
	above, err := s.kind(path.Dir(name))
	if err != nil || !above.IsDir() {
		return 0, errors.Join(err, fs.ErrNotExist)
	}
	listing, err := s.list(path.Dir(name))
	kind, ok := listing[path.Base(name)]
	if err == nil && !ok {
		err = fs.ErrNotExist
	}
	return kind, err
}

// A found is a file or folder that a COPY names.
type found struct {
	name string // as it was named
	real string // with its links followed
	kind fs.FileMode
}

func (s *source) resolve(name string) (f found, err error) {
	f.name = name
	f.real, err = follow(name, func(name string) (string, error) {
		if kind, err := s.kind(name); err != nil || kind != fs.ModeSymlink {
			return "", err
		}
		target, err := s.root.Readlink(local(name))
		return filepath.ToSlash(target), err
	})
	if err == nil {
		f.kind, err = s.kind(f.real)
	}
	return f, err
}

// find returns what one source of a COPY names. Only a pattern may name nothing.
func (s *source) find(typed string) (all []found, err error) {
	names := []string{path.Join("/", typed)}
	if isPattern(typed) {
		if names, err = s.glob(names[0]); err != nil {
			return nil, fault.Invalid("%.200q: %w", typed, err)
		}
	}
	for _, name := range names {
		f, err := s.resolve(name)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fault.Invalid("%.200q is not in %s: it is missing, is ignored by .dockerignore, or leads out of that folder", name[1:], s.root.Name())
		} else if err != nil {
			return nil, fault.Invalid("%.200q: %w", name[1:], err)
		}
		all = append(all, f)
	}
	return all, nil
}

// maxMatches bounds a pattern, which links to folders could multiply at each level.
const maxMatches = 100_000

func (s *source) glob(pattern string) ([]string, error) {
	if _, err := path.Match(pattern, ""); err != nil {
		return nil, err
	}
	names := []string{"/"}
	for part := range strings.SplitSeq(pattern[1:], "/") {
		var matches []string
		for _, dir := range names {
			f, err := s.resolve(dir)
			if errors.Is(err, fs.ErrNotExist) || err == nil && !f.kind.IsDir() {
				continue
			} else if err != nil {
				return nil, err
			}
			listing, err := s.list(f.real)
			if err != nil {
				return nil, err
			}
			for _, name := range slices.Sorted(maps.Keys(listing)) {
				if ok, _ := path.Match(part, name); ok {
					matches = append(matches, path.Join(dir, name))
				}
			}
			if len(matches) > maxMatches {
				return nil, fmt.Errorf("it matches more than the limit of %d names", maxMatches)
			}
		}
		names = matches
	}
	return names, nil
}

// follow returns name with no link in it, in a tree whose root nothing leads out of.
// target returns where a link leads, or "" for anything else.
func follow(name string, target func(name string) (string, error)) (string, error) {
	at := "/"
	for links := 0; name != ""; {
		var part string
		part, name, _ = strings.Cut(name, "/")
		next := path.Join(at, part)
		switch to, err := target(next); {
		case err != nil:
			return "", err
		case to == "":
			at = next
		case links == 40:
			return "", fault.Invalid("%.200q is a loop of links", next)
		default:
			if links, name = links+1, to+"/"+name; path.IsAbs(to) {
				at = "/"
			}
		}
	}
	return at, nil
}
