// Package filestest stands in for a filesystem that ignores case, which a test
// cannot count on mounting.
package filestest

import (
	"io/fs"
	"os"
	"path"
	"strings"
)

// Folding is a files.Tree that finds the files of Root by their names in any case.
type Folding struct{ Root *os.Root }

// Lstat is that of Root.
func (f Folding) Lstat(name string) (fs.FileInfo, error) { return f.Root.Lstat(f.find(name)) }

// Open is that of Root.
func (f Folding) Open(name string) (*os.File, error) { return f.Root.Open(f.find(name)) }

func (f Folding) find(name string) string {
	found := "."
	for part := range strings.SplitSeq(name, "/") {
		entries, _ := fs.ReadDir(f.Root.FS(), found) // Root reports what is missing
		for _, entry := range entries {
			if strings.EqualFold(entry.Name(), part) {
				part = entry.Name()
			}
		}
		found = path.Join(found, part)
	}
	return found
}
