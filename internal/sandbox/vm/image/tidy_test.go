package image

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/store"
)

func TestTidyKeepsOnlyTheBlobsOfListedImages(t *testing.T) {
	s := Open(Config{Home: t.TempDir(), Cache: store.OpenCache(t.TempDir())})
	listed, stray := digest.Of([]byte("listed")), digest.Of([]byte("stray"))
	download := filepath.Join(s.config.Cache.Dir(), "fetch", "run-killed")
	err := s.update(func(c *catalog) error {
		c.Images[listed] = &entry{Blobs: []digest.Digest{listed}}
		return os.WriteFile(s.blobPath(listed), nil, 0o600)
	})
	if err = errors.Join(err, os.WriteFile(s.blobPath(stray), nil, 0o600), os.MkdirAll(download, 0o700), os.WriteFile(download+".lock", nil, 0o600), s.Tidy()); err != nil {
		t.Fatal(err)
	}
	for path, stays := range map[string]bool{s.blobPath(listed): true, s.blobPath(stray): false, download: false} {
		if _, err := os.Stat(path); stays != (err == nil) {
			t.Errorf("%s should stay: %t, but %v", path, stays, err)
		}
	}
}
