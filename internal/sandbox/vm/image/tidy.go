package image

import (
	"os"
	"path/filepath"

	"example.com/cordon/internal/store"
)

// Tidy removes what a killed pull, import or download left. It waits for a pull or import that is under way.
func (s *Store) Tidy() error {
	if blobs, _ := os.ReadDir(s.blobDir()); len(blobs) > 0 {
		lock, err := store.Lock(s.catalogPath(), "the images")
		if err != nil {
			return err
		}
		defer lock.Close()
		s.sweep()
	}
	_, err := store.Sweep(filepath.Join(s.config.Cache.Dir(), "fetch"))
	return err
}
