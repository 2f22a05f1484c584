package image

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/text"
)

const catalogVersion = 1

// A catalog lists the images that are here in full. It says nothing of their
// content, which is always traced from an image's digest.
type catalog struct {
	Version int                      `json:"version"`
	Images  map[digest.Digest]*entry `json:"images"`
	Names   map[string]string        `json:"names"` // to [REPOSITORY@]DIGEST
}

type entry struct {
	Blobs []digest.Digest `json:"blobs"`
	Files []digest.Digest `json:"files,omitempty"` // the archives that it came from
}

func (s *Store) catalogPath() string { return filepath.Join(s.config.Home, "images", "catalog.json") }

func (s *Store) catalog() (*catalog, error) {
	c := new(catalog)
	err := store.ReadJSON(s.catalogPath(), c)
	switch _, unreadable := errors.AsType[*fs.PathError](err); {
	case errors.Is(err, fs.ErrNotExist):
		return &catalog{catalogVersion, map[digest.Digest]*entry{}, map[string]string{}}, nil
	case unreadable:
		return nil, err
	case errors.Is(err, text.ErrLater):
		return nil, fmt.Errorf("cannot read %s: %w; use that release", s.catalogPath(), err)
	case err != nil || !c.isSound():
		return nil, fmt.Errorf("%s is damaged: restore it, or move its folder away and add the images again", s.catalogPath())
	}
	return c, nil
}

func (c *catalog) isSound() bool {
	for d, e := range c.Images {
		if _, err := digest.Parse(string(d)); err != nil || e == nil {
			return false
		}
	}
	for _, pinned := range c.Names {
		if c.Images[digestOf(pinned)] == nil {
			return false
		}
	}
	return c.Images != nil && c.Names != nil
}

// update changes the catalog under its lock. Whether or not change succeeds,
// it then removes the blobs that no listed image needs.
func (s *Store) update(change func(*catalog) error) error {
	lock, err := store.Lock(s.catalogPath(), "the images")
	if err != nil {
		return err
	}
	defer lock.Close()
	c, err := s.catalog()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(s.blobDir(), 0o700); err != nil {
		return err
	}
	defer s.sweep()
	if err := change(c); err != nil {
		return err
	}
	return store.WriteJSON(s.catalogPath(), 0o600, c)
}

// sweep leaves for the next time whatever it cannot remove.
func (s *Store) sweep() {
	c, err := s.catalog()
	if err != nil {
		return
	}
	needed := map[string]bool{}
	for _, e := range c.Images {
		for _, d := range e.Blobs {
			needed[d.Hex()] = true
		}
	}
	files, _ := os.ReadDir(s.blobDir())
	for _, file := range files {
		if !needed[file.Name()] {
			os.Remove(filepath.Join(s.blobDir(), file.Name()))
		}
	}
}

// prove makes the root disk of an image whose blobs are stored, which checks them all.
func (s *Store) prove(ctx context.Context, d digest.Digest) error {
	o, err := s.outline(d)
	if err != nil {
		return err
	}
	root, err := s.root(ctx, d, o)
	if err != nil {
		return err
	}
	return root.Close()
}

// admit lists an image whose blobs are stored and checked.
func (s *Store) admit(c *catalog, name, pinned string) error {
	d := digestOf(pinned)
	o, err := s.outline(d)
	if err != nil {
		return err
	}
	e := cmp.Or(c.Images[d], new(entry))
	c.Images[d], e.Blobs = e, o.blobs()
	if old := c.Names[name]; old != "" && digestOf(old) != d {
		s.config.Notice("%s no longer names %s, which is still here", name, digestOf(old).Short())
	}
	if name != "" {
		c.Names[name] = pinned
	}
	return nil
}

// An Image is one line of a listing.
type Image struct {
	Digest digest.Digest `json:"digest"`
	Names  []string      `json:"names"`
	Size   int64         `json:"size"` // as stored, with the layers that it shares
}

// List returns the images that are here, by name.
func (s *Store) List() ([]Image, error) {
	c, err := s.catalog()
	if err != nil {
		return nil, err
	}
	list := []Image{}
	for d, e := range c.Images {
		image := Image{Digest: d, Names: c.namesOf(d)}
		for _, blob := range e.Blobs {
			if info, err := os.Stat(s.blobPath(blob)); err == nil {
				image.Size += info.Size()
			}
		}
		list = append(list, image)
	}
	slices.SortFunc(list, func(a, b Image) int { return cmp.Or(slices.Compare(a.Names, b.Names), cmp.Compare(a.Digest, b.Digest)) })
	return list, nil
}

func (c *catalog) namesOf(d digest.Digest) []string {
	names := []string{}
	for name, pinned := range c.Names {
		if digestOf(pinned) == d {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Remove forgets a name, and the image too if it has no other. Given a digest,
// it removes the image with all its names. It reports whether the image is gone.
func (s *Store) Remove(what string) (gone bool, err error) {
	err = s.update(func(c *catalog) error {
		pinned, name := c.find(what)
		if pinned == "" {
			return fault.Invalid("no image here is called %.200q%s", what, c.suggest(what))
		}
		d := digestOf(pinned)
		maps.DeleteFunc(c.Names, func(n, p string) bool { return n == name || name == "" && digestOf(p) == d })
		if gone = len(c.namesOf(d)) == 0; !gone {
			return nil
		}
		if s.config.Users != nil && s.config.Users(d) != nil {
			return fault.Refused("the sandbox %s starts from the image %s: remove that first, with cordon sandbox rm", text.List(s.config.Users(d)), what)
		}
		delete(c.Images, d)
		return s.config.Cache.Remove(rootKind, key(d, arch))
	})
	return gone, err
}

// find looks up a name, a reference, or a digest that may be cut short. It
// returns the pinned form or "", and the name that matched, if one did.
func (c *catalog) find(what string) (pinned, name string) {
	if ref, err := parseReference(what); err == nil {
		if ref.digest != "" && c.Images[ref.digest] != nil {
			return ref.pin(ref.digest), ""
		}
		if ref.digest == "" && c.Names[ref.name] != "" {
			return c.Names[ref.name], ref.name
		}
	}
	digits := strings.TrimPrefix(what, "sha256:")
	for d := range c.Images {
		if len(digits) >= 12 && strings.HasPrefix(d.Hex(), digits) {
			if pinned != "" {
				return "", ""
			}
			pinned = string(d)
		}
	}
	return pinned, ""
}

func (c *catalog) suggest(what string) string {
	return text.Suggest(what, slices.Sorted(maps.Keys(c.Names)))
}
