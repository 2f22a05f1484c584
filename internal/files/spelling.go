package files

import (
	"io/fs"
	"os"
	"path"
	"slices"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/filename"
)

// A Tree is the part of an *os.Root that reads.
type Tree interface {
	Lstat(name string) (fs.FileInfo, error)
	Open(name string) (*os.File, error)
}

// A Speller tells a guest's name from the others that the host's filesystem
// takes for it. It lists each folder once, so the Tree must not change.
type Speller struct {
	Tree   Tree
	listed map[string][]string          // by folder, sorted
	folded map[string]map[string]string // the same, by filename.Fold, for the folders that need it
}

// Spell returns the slash-separated path name with its last part as its folder
// lists it. If the filesystem finds nothing by that name, the error is Lstat's.
func (s *Speller) Spell(name string) (string, error) {
	if _, err := s.Tree.Lstat(name); err != nil {
		return "", err
	}
	dir, base := path.Dir(name), path.Base(name)
	names, known := s.listed[dir]
	if !known {
		var err error
		if names, err = sortedNames(s.Tree, dir); err != nil {
			return "", err
		}
		if s.listed == nil {
			s.listed, s.folded = map[string][]string{}, map[string]map[string]string{}
		}
		s.listed[dir] = names
	}
	if _, exact := slices.BinarySearch(names, base); exact {
		return name, nil
	}
	if s.folded[dir] == nil {
		s.folded[dir] = map[string]string{}
		for _, other := range names {
			s.folded[dir][filename.Fold(other)] = other
		}
	}
	if other, ok := s.folded[dir][filename.Fold(base)]; ok {
		return path.Join(dir, other), nil
	}
	return "", fault.Refused("this filesystem takes %s for the name of another file", name)
}

// Exact reports whether every part of name is there, spelt as in name.
func (s *Speller) Exact(name string) bool {
	for ; name != path.Dir(name); name = path.Dir(name) {
		if spelt, err := s.Spell(name); err != nil || spelt != name {
			return false
		}
	}
	return true
}
