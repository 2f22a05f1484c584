package image

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/gofrs/flock"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
)

// draftPrefix starts the names that hold a Draft's images. No registry can have it.
const draftPrefix = "unfinished-build.invalid/"

// A Draft is an image that is being built, a layer at a time. Each stage of it
// is listed under a passing name until the next one is. The caller closes it.
type Draft struct {
	Settings Settings // for the caller to replace

	store    *Store
	building *flock.Flock           // shared by all drafts
	nameless map[digest.Digest]bool // the user's images that had no name, which a stage may equal
	prefix   string                 // of this draft's names
	stages   int
	at       digest.Digest // the last stage; "" if there is nothing yet
	saved    Settings      // those of at
	view     view
}

// Draft starts from the image that base names, which it pulls if need be, or from
// nothing if base is "". Unless another draft is open, it removes what killed ones left.
func (s *Store) Draft(ctx context.Context, base string) (*Draft, error) {
	if IsPath(base) {
		return nil, fault.Invalid("%.200q is a file, not an image's name: add it with cordon image import FILE NAME", base)
	}
	pinned, err := s.Resolve(ctx, base)
	if err != nil {
		return nil, err
	}
	folder := filepath.Dir(s.catalogPath())
	d := &Draft{store: s, building: flock.New(filepath.Join(folder, "drafts.lock")), nameless: map[digest.Digest]bool{},
		prefix: draftPrefix + strings.ToLower(rand.Text()) + ":", at: digestOf(pinned)}
	if d.at != "" {
		if d.saved, err = s.Settings(d.at); err != nil {
			return nil, err
		}
	}
	c, err := s.catalog()
	if err := cmp.Or(err, os.MkdirAll(folder, 0o700)); err != nil {
		return nil, err
	}
	for image := range c.Images {
		d.nameless[image] = len(c.namesOf(image)) == 0
	}
	d.Settings, d.nameless[d.at] = d.saved, true
	alone, err := d.building.TryLock()
	if alone {
		err = errors.Join(d.discard(draftPrefix, ""), d.building.Unlock())
	}
	if err != nil {
		return nil, err
	}
	return d, d.building.RLock()
}

// discard removes the names that start with prefix, but for one, and the images that only they held.
func (d *Draft) discard(prefix, spared string) error {
	return d.store.update(func(c *catalog) error {
		for name, pinned := range c.Names {
			if !strings.HasPrefix(name, prefix) || name == spared {
				continue
			}
			delete(c.Names, name)
			if image := digestOf(pinned); len(c.namesOf(image)) == 0 && !d.nameless[image] {
				delete(c.Images, image)
				_ = d.store.config.Cache.Remove(rootKind, key(image, arch)) // or else it is pruned in time
			}
		}
		return nil
	})
}

// Close removes the stages.
func (d *Draft) Close() error { return errors.Join(d.discard(d.prefix, ""), d.building.Unlock()) }

// advance moves on to the image that save lists under name.
func (d *Draft) advance(save func(name string) error) error {
	d.stages++
	name := fmt.Sprint(d.prefix, d.stages)
	if err := save(name); err != nil {
		return err
	}
	c, err := d.store.catalog()
	if err != nil {
		return err
	}
	if c.Names[name] == "" {
		return errors.New("the image so far was removed during the build")
	}
	d.at, d.saved = digestOf(c.Names[name]), d.Settings
	return d.discard(d.prefix, name)
}

// Add adds the layer that write makes.
func (d *Draft) Add(ctx context.Context, write func(*tar.Writer) error) error {
	base := &Base{store: d.store}
	if d.at != "" {
		if base = d.store.Base(d.at); !base.Layered() {
			return fault.Invalid("the image cannot take another layer: it has the limit of %d, or lacks one", maxLayers)
		}
	}
	defer base.Close()
	return d.advance(func(name string) error {
		r, w := io.Pipe()
		written := make(chan error, 1)
		go func() {
			layer := tar.NewWriter(w)
			err := write(layer)
			if err == nil {
				err = layer.Close()
			}
			w.CloseWithError(err)
			written <- err
		}()
		_, err := base.Save(ctx, name, r, d.Settings)
		r.Close()
		if cause := <-written; cause != nil && (err == nil || !errors.Is(cause, io.ErrClosedPipe)) {
			return cause
		}
		return err
	})
}

// settle gives the last stage the draft's Settings, with an empty layer if they have changed.
func (d *Draft) settle(ctx context.Context) error {
	switch {
	case d.at == "":
		return fault.Invalid("the image holds no files")
	case reflect.DeepEqual(d.Settings, d.saved):
		return nil
	}
	return d.Add(ctx, func(*tar.Writer) error { return nil })
}

// Run has run start a command on the image so far, and save its root under a name.
func (d *Draft) Run(ctx context.Context, run func(image digest.Digest, saveAs string) error) error {
	if err := d.settle(ctx); err != nil {
		return err
	}
	return d.advance(func(name string) error { return run(d.at, name) })
}

// Finish checks the whole image by making its root disk, and only then gives it names.
func (d *Draft) Finish(ctx context.Context, names []string) (digest.Digest, error) {
	if err := d.settle(ctx); err != nil {
		return "", err
	}
	if err := cmp.Or(d.store.prove(ctx, d.at), ctx.Err()); err != nil {
		return "", err
	}
	return d.at, d.store.update(func(c *catalog) error {
		for _, typed := range names {
			name, err := localName(typed)
			if err == nil {
				err = d.store.admit(c, name, string(d.at))
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}
