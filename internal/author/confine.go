package author

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"example.com/cordon/internal/text"
)

// path is the manifest's, kept within the project if the build is confined.
func (b *builder) path(n *node) string {
	path := b.manifest.path(n)
	if err := b.confine(path); err != nil {
		b.fail(n, "%w", err)
	}
	return path
}

func (b *builder) confine(path string) error {
	if !b.tools.Confined {
		return nil
	}
	return checkInside(filepath.Dir(b.file), path)
}

// confineWIT covers all that wit.Load reads of a folder.
func (b *builder) confineWIT(path string) error {
	for _, pattern := range []string{"*", "deps/*", "deps/*/*"} {
		names, _ := fs.Glob(os.DirFS(path), pattern) // the patterns are sound
		for _, name := range names {
			if strings.HasPrefix(name, "deps") || strings.EqualFold(filepath.Ext(name), ".wit") {
				if err := b.confine(filepath.Join(path, name)); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// checkInside refuses a path that leads out of dir, by its name or by a link. It need not exist.
func checkInside(dir, path string) error {
	under := func(resolve func(string) (string, error)) bool {
		root, errRoot := resolve(dir)
		file, errFile := resolve(path)
		if errRoot != nil || errFile != nil {
			return os.IsNotExist(errFile)
		}
		name, err := filepath.Rel(root, file)
		return err == nil && filepath.IsLocal(name)
	}
	followed := func(path string) (string, error) {
		path, err := filepath.Abs(path)
		if err != nil {
			return "", err
		}
		return filepath.EvalSymlinks(path)
	}
	// After a link, ".." means one place to Abs and another to the system.
	if path == filepath.Clean(path) && under(filepath.Abs) && under(followed) {
		return nil
	}
	return fmt.Errorf("%s leads out of the project, and a test reads only what is in it: copy it in", text.Escape(path))
}
