package image

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"os"
	"path/filepath"
	"time"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/text"
)

// Limits on one image.
const (
	maxSize     = 64 << 30 // of a blob, and of all layers unpacked
	maxDocument = 4 << 20
	maxLayers   = 256
)

var errDamaged = errors.New("a stored part of it is missing or does not match its digest; pull or import it again")

func (s *Store) blobDir() string { return filepath.Join(s.config.Home, "images", "blobs") }

func (s *Store) blobPath(d digest.Digest) string { return filepath.Join(s.blobDir(), d.Hex()) }

// put stores all that r yields under its digest. The caller holds the catalog's lock.
func (s *Store) put(ctx context.Context, what string, r io.Reader) (digest.Digest, error) {
	sum, incoming := sha256.New(), filepath.Join(s.blobDir(), "incoming-"+rand.Text())
	err := store.Write(incoming, 0o600, func(f *os.File) error {
		_, err := io.Copy(io.MultiWriter(f, sum), s.meter(ctx, what).of(r))
		return err
	})
	if err != nil {
		return "", err
	}
	d := digest.FromSum(sum.Sum(nil))
	return d, store.Rename(incoming, s.blobPath(d))
}

// putAs is put for a blob whose digest is known.
func (s *Store) putAs(ctx context.Context, what string, r io.Reader, want digest.Digest) error {
	got, err := s.put(ctx, what, r)
	if err == nil && got != want {
		return fmt.Errorf("%s does not match its digest %s", what, want)
	}
	return err
}

// A blob reads stored bytes, and ends in an error unless they match their digest.
type blob struct {
	file *os.File
	sum  hash.Hash
	want digest.Digest
}

func (s *Store) openBlob(d digest.Digest) (*blob, error) {
	f, err := os.Open(s.blobPath(d))
	if errors.Is(err, os.ErrNotExist) {
		err = errDamaged
	}
	return &blob{f, sha256.New(), d}, err
}

func (b *blob) Read(p []byte) (int, error) {
	n, err := b.file.Read(p)
	b.sum.Write(p[:n])
	if err == io.EOF && digest.FromSum(b.sum.Sum(nil)) != b.want {
		err = errDamaged
	}
	return n, err
}

func (s *Store) hasBlob(d digest.Digest) bool {
	b, err := s.openBlob(d)
	if err == nil {
		defer b.file.Close()
		_, err = io.Copy(io.Discard, b)
	}
	return err == nil
}

func (s *Store) readDocument(d digest.Digest) ([]byte, error) {
	b, err := s.openBlob(d)
	if err != nil {
		return nil, err
	}
	defer b.file.Close()
	return readSmall(b)
}

func readSmall(r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxDocument+1))
	if len(data) > maxDocument {
		return nil, fmt.Errorf("a manifest or configuration is larger than the limit of %s", text.Size(maxDocument))
	}
	return data, err
}

// A meter reads up to maxSize bytes until its context ends, and reports long reads.
type meter struct {
	ctx    context.Context
	what   string
	notice func(format string, args ...any)
	r      io.Reader
	total  int64
	told   time.Time
}

func (s *Store) meter(ctx context.Context, what string) *meter {
	return &meter{ctx: ctx, what: what, notice: s.config.Notice, told: time.Now()}
}

// of turns m to r, keeping its count.
func (m *meter) of(r io.Reader) *meter {
	m.r = r
	return m
}

func (m *meter) Read(p []byte) (int, error) {
	if err := m.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := m.r.Read(p)
	if m.total += int64(n); m.total > maxSize {
		return 0, errTooLarge
	}
	if time.Since(m.told) > 3*time.Second {
		m.told = time.Now()
		m.notice("%s: %s so far", m.what, text.Size(m.total))
	}
	return n, err
}

var errTooLarge = errors.New("it is larger than the limit of 64 GiB")
