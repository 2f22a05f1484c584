// Package wit reads WIT, the WebAssembly interface language, and turns its
// functions into structural types.
//
// All of the syntax is parsed, but names are resolved only as far as a
// requested function reaches. So a file may hold resources, streams or
// references to absent packages, as long as no such function uses them.
package wit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

// Limits on the source. Those on a resolved type are in package value.
const (
	maxSource  = 8 << 20 // in all files together
	maxFiles   = 4_096
	maxChain   = 1_000 // names that lead to further names
	maxVersion = 128
)

// An API is a WIT package with its dependencies. It is not safe for concurrent use.
type API struct {
	root     *pkg
	packages map[string]*pkg
	// own and foreign index, by name, the functions of the package and of its dependencies.
	own, foreign map[string][]*function
	resolved     map[*definition]*value.Type // nil while a definition is being resolved
	signatures   map[*function]value.Func
}

// Load reads a file, or a folder of .wit files. A folder's deps/ holds further
// packages, each a file or a folder. Flaws in the text are given as file:line.
func Load(path string) (*API, error) {
	var l loader
	root, err := l.load(path)
	if err != nil {
		return nil, err
	}
	deps := filepath.Join(path, "deps")
	if isDir(deps) {
		entries, err := visible(deps)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if !isDir(entry) && !isWIT(entry) {
				continue
			}
			dep, err := l.load(entry)
			if err != nil {
				return nil, err
			}
			l.others = append(l.others, dep)
		}
	}
	return link(root, l.others)
}

type loader struct {
	others      []*pkg
	files, size int
}

// load reads one package.
func (l *loader) load(path string) (*pkg, error) {
	p := newPkg()
	if !isDir(path) {
		return p, l.file(path, p)
	}
	entries, err := visible(path)
	if err != nil {
		return nil, err
	}
	before := l.files
	for _, entry := range entries {
		if isWIT(entry) {
			if err := l.file(entry, p); err != nil {
				return nil, err
			}
		}
	}
	if l.files == before {
		return nil, &fs.PathError{Op: "read", Path: path, Err: errors.New("the folder has no .wit files")}
	}
	return p, nil
}

func (l *loader) file(path string, into *pkg) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() { // opening a pipe could wait for ever
		return &fs.PathError{Op: "read", Path: path, Err: errors.New("not a regular file")}
	}
	source, err := text.ReadFile(path, maxSource)
	if err != nil {
		return err
	}
	l.files++
	if l.size += len(source); l.size > maxSource || l.files > maxFiles {
		return fmt.Errorf("%s: the WIT files together pass the limit of %s or %d files", text.Escape(path), text.Size(maxSource), maxFiles)
	}
	nested, err := parse(path, string(source), into)
	l.others = append(l.others, nested...)
	return err
}

// visible lists a folder in order, without the hidden files that editors and
// archivers leave behind.
func visible(dir string) ([]string, error) {
	entries, err := os.ReadDir(dir)
	var paths []string
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), ".") {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths, err
}

func isWIT(path string) bool { return strings.EqualFold(filepath.Ext(path), ".wit") }

func isDir(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// link indexes the packages and their functions.
func link(root *pkg, others []*pkg) (*API, error) {
	a := &API{
		root:       root,
		packages:   map[string]*pkg{},
		own:        map[string][]*function{},
		foreign:    map[string][]*function{},
		resolved:   map[*definition]*value.Type{},
		signatures: map[*function]value.Func{},
	}
	for _, p := range append([]*pkg{root}, others...) {
		if old := a.packages[p.name]; old != nil {
			return nil, p.pos.errorf("package %s is already defined at %s", p.name, old.pos)
		}
		if p.name != "" {
			a.packages[p.name] = p
		}
		index := a.foreign
		if p == root {
			index = a.own
		}
		for _, f := range p.funcs {
			index[f.name] = append(index[f.name], f)
		}
	}
	return a, nil
}
