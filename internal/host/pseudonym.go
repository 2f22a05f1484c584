package host

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"example.com/cordon/internal/store"
	"example.com/cordon/internal/text"
)

// PseudonymVersion is the version of the file that has the caller's pseudonym key.
const PseudonymVersion = 1

type pseudonymFile struct {
	Version int    `json:"version"`
	Key     []byte `json:"key"`
}

// PseudonymKey returns the key for the pseudonyms of the contracts of this name. It is
// derived from the caller's own, which is made on first use and never replaced.
func (h *Host) PseudonymKey(contract string) ([]byte, error) {
	path := filepath.Join(h.Home, "pseudonym-key.json")
	data, err := store.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		data, err = makePseudonymKey(path)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot get your pseudonym key: %w", err)
	}
	var saved pseudonymFile
	if text.DecodeJSON(data, &saved) != nil || saved.Version != PseudonymVersion || len(saved.Key) != sha256.Size { // the decoder's error could quote the key
		return nil, fmt.Errorf("your pseudonym key is damaged, or from a later Cordon: restore %s, or delete it to get a new key and new pseudonyms", path)
	}
	mac := hmac.New(sha256.New, saved.Key)
	mac.Write([]byte("cordon pseudonym key 1 " + contract))
	return mac.Sum(nil), nil
}

// makePseudonymKey returns the file's content, whichever process wrote it.
func makePseudonymKey(path string) ([]byte, error) {
	lock, err := store.Lock(path, "your pseudonym key")
	if err != nil {
		return nil, err
	}
	defer func() { _ = lock.Remove() }() // it is empty, if it stays
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		key := make([]byte, sha256.Size)
		rand.Read(key)
		if err := store.WriteJSON(path, 0o600, pseudonymFile{PseudonymVersion, key}); err != nil {
			return nil, err
		}
	}
	return store.ReadFile(path)
}
