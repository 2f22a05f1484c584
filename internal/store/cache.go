package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"example.com/cordon/internal/digest"
)

// A Cache holds data that can be rebuilt from a source. An entry is the file
// KIND/SOURCE, beside a record of the digests of its source and of itself.
// One that does not match its record is rebuilt, never used.
type Cache struct {
	// These may be set before the Cache is used.
	Notice Notice                                       // is told of waits
	Max    int64                                        // the size that it is trimmed to after each build; 0 for any
	Keep   func(kind string, source digest.Digest) bool // picks entries that Trim must leave

	dir string
	ctx context.Context // see Until
}

// OpenCache returns the cache in dir, which is made on first use.
func OpenCache(dir string) *Cache { return &Cache{dir: dir} }

// Until returns the same cache, which waits for another's build only as long as
// ctx lasts. Otherwise it waits as Lock does.
func (c *Cache) Until(ctx context.Context) *Cache {
	other := *c
	other.ctx = ctx
	return &other
}

func (c *Cache) lock(kind string, source digest.Digest) (*Held, error) {
	what := fmt.Sprintf("an entry of the cache (%s)", kind)
	if c.ctx == nil {
		return Lock(c.path(kind, source), what)
	}
	return LockContext(c.ctx, c.Notice, c.path(kind, source), what)
}

// Dir returns the cache's folder.
func (c *Cache) Dir() string { return c.dir }

// An Entry is an open cache entry, verified on this descriptor. The caller closes File.
type Entry struct {
	File   *os.File
	Size   int64
	Digest digest.Digest
}

const recordVersion = 1

type record struct {
	Version int           `json:"version"`
	Source  digest.Digest `json:"source"`
	Digest  digest.Digest `json:"digest"`
	Size    int64         `json:"size"`
}

// Get opens the entry made from source, first calling build if there is no
// sound one. The writer that build gets is an *os.File.
func (c *Cache) Get(kind string, source digest.Digest, build func(io.Writer) error) (*Entry, error) {
	return c.get(kind, source, build, func(e *Entry) (digest.Digest, error) {
		return digest.Read(io.NewSectionReader(e.File, 0, e.Size))
	})
}

// Bytes is Get for an entry that is wanted in memory. The bytes returned are
// the bytes verified.
func (c *Cache) Bytes(kind string, source digest.Digest, build func(io.Writer) error) ([]byte, digest.Digest, error) {
	var data []byte
	e, err := c.get(kind, source, build, func(e *Entry) (digest.Digest, error) {
		data = make([]byte, e.Size)
		_, err := io.ReadFull(e.File, data)
		return digest.Of(data), err
	})
	if err != nil {
		return nil, "", err
	}
	return data, e.Digest, e.File.Close()
}

// Open opens an entry without verifying it. Like Get, it counts as a use, and
// keeps Trim from the entry until the file is closed.
func (c *Cache) Open(kind string, source digest.Digest) (*os.File, error) {
	path := c.path(kind, source)
	f, err := os.Open(path)
	if err == nil {
		share(f)
		_ = os.Chtimes(path+".json", time.Time{}, time.Now()) // a read-only cache still serves
	}
	return f, err
}

// Size returns the size that an entry seems to have, or 0. It verifies nothing.
func (c *Cache) Size(kind string, source digest.Digest) int64 {
	info, err := os.Stat(c.path(kind, source))
	if err != nil {
		return 0
	}
	return info.Size()
}

// Remove forgets an entry.
func (c *Cache) Remove(kind string, source digest.Digest) error {
	path := c.path(kind, source)
	return errors.Join(os.RemoveAll(path+".json"), os.RemoveAll(path))
}

func (c *Cache) path(kind string, source digest.Digest) string {
	return filepath.Join(c.dir, kind, source.Hex())
}

// A measure computes the digest of an open entry.
type measure func(*Entry) (digest.Digest, error)

func (c *Cache) get(kind string, source digest.Digest, build func(io.Writer) error, m measure) (*Entry, error) {
	if e, err := c.open(kind, source, m); err == nil {
		return e, nil
	}
	lock, err := c.lock(kind, source)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	if e, err := c.open(kind, source, m); err == nil { // another process built it meanwhile
		return e, nil
	}
	if err := errors.Join(c.Remove(kind, source), create(c.path(kind, source), source, build)); err != nil {
		return nil, err
	}
	_, _ = c.Trim() // which the lock keeps from this entry; what it cannot remove is no reason to fail
	return c.open(kind, source, m)
}

func create(path string, source digest.Digest, build func(io.Writer) error) error {
	r := record{Version: recordVersion, Source: source}
	err := Write(path, 0o600, func(f *os.File) (err error) {
		if err = build(f); err != nil {
			return err
		}
		if r.Size, err = f.Seek(0, io.SeekEnd); err != nil {
			return err
		}
		r.Digest, err = digest.Read(io.NewSectionReader(f, 0, r.Size))
		return err
	})
	if err != nil {
		return err
	}
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return WriteFile(path+".json", 0o600, data)
}

func (c *Cache) open(kind string, source digest.Digest, m measure) (*Entry, error) {
	path := c.path(kind, source)
	var r record
	if err := ReadJSON(path+".json", &r); err != nil {
		return nil, err
	}
	f, err := c.Open(kind, source)
	if err != nil {
		return nil, err
	}
	e := &Entry{File: f, Size: r.Size, Digest: r.Digest}
	if info, err := f.Stat(); err == nil && r.Source == source && r.Size == info.Size() {
		if found, err := m(e); err == nil && found == r.Digest {
			return e, nil
		}
	}
	f.Close()
	return nil, fmt.Errorf("cache entry %s does not match its record", path)
}
