package image

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
)

// Import adds the image in the file at path, or on standard input for "-": an
// OCI archive, a docker save archive or a root tar, compressed or not. It gets
// only the name given here, if any: a name in the file could shadow another image.
func (s *Store) Import(ctx context.Context, path, name string) (digest.Digest, error) {
	f := os.Stdin
	if path != "-" {
		var err error
		if f, err = os.Open(path); err != nil {
			return "", fault.Invalid("cannot import the image: %w", err)
		}
		defer f.Close()
	}
	if info, err := f.Stat(); err == nil && info.IsDir() {
		return "", fault.Invalid("%s is a folder: make a tar of it, with tar -C %[1]s -cf image.tar .", path)
	}
	s.config.Notice("importing %s", path)
	return s.add(ctx, path, name, f, func(whole digest.Digest) (digest.Digest, error) {
		d, err := s.unpack(ctx, whole)
		if err != nil {
			return "", err
		}
		return d, s.prove(ctx, d)
	})
}

// unpack stores the image in the blob whole.
func (s *Store) unpack(ctx context.Context, whole digest.Digest) (digest.Digest, error) {
	stored, err := os.Open(s.blobPath(whole))
	if err != nil {
		return "", err
	}
	defer stored.Close()
	size, err := stored.Seek(0, io.SeekEnd)
	if err != nil {
		return "", err
	}
	a, err := scanArchive(io.NewSectionReader(stored, 0, size))
	if err != nil {
		return "", err
	}
	switch saved := a.saved(); {
	case a["oci-layout"] != nil && a["index.json"] != nil:
		return s.addOCI(ctx, a)
	case saved != nil:
		return s.addSaved(ctx, a, saved)
	}
	return s.addRoot(ctx, whole, Settings{})
}

// CheckName refuses what could not be the name of an imported image.
func CheckName(name string) error {
	_, err := localName(name)
	return err
}

func localName(name string) (string, error) {
	ref, err := parseReference(name)
	if err == nil && ref.digest != "" {
		return "", fault.Invalid("the name %.200q cannot have a digest in it: that comes from the content", name)
	}
	return ref.name, err
}

// add stores r, decompressed, and lists the image that unpack makes of that blob and checks.
func (s *Store) add(ctx context.Context, path, name string, r io.Reader, unpack func(digest.Digest) (digest.Digest, error)) (d digest.Digest, err error) {
	if name != "" {
		if name, err = localName(name); err != nil {
			return "", err
		}
	}
	err = s.update(func(c *catalog) error {
		sum := sha256.New()
		plain, err := decompress(io.TeeReader(r, sum))
		if err != nil {
			return err
		}
		defer plain.Close()
		whole, err := s.put(ctx, "importing", plain)
		if err != nil {
			return err
		}
		if d, err = unpack(whole); err != nil {
			return err
		}
		if err := s.admit(c, name, string(d)); err != nil {
			return err
		}
		if e, file := c.Images[d], digest.FromSum(sum.Sum(nil)); path != "" && !slices.Contains(e.Files, file) {
			e.Files = append(e.Files, file)
		}
		return nil
	})
	if err == nil {
		return d, nil
	}
	path = cmp.Or(path, "the image")
	if _, isHost := errors.AsType[*fs.PathError](err); isHost || ctx.Err() != nil {
		return "", fmt.Errorf("cannot import %s: %w", path, err)
	}
	return "", fault.Invalid("cannot import %s: %w", path, err)
}

func (s *Store) addRoot(ctx context.Context, layer digest.Digest, settings Settings) (digest.Digest, error) {
	configuration, err := configurationOf(layer, settings)
	if err != nil {
		return "", err
	}
	return s.put(ctx, "its configuration", bytes.NewReader(configuration))
}
