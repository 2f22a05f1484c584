package image

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/Microsoft/hcsshim/ext4/tar2ext4"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/store"
)

const rootKind = "root"

// A Root is an image as a read-only ext4 disk. The caller closes it.
type Root struct {
	machine.File
	Config Settings
}

// Root returns the root disk of the image d, or of the base image if d is "".
// It never fetches an image: one that is not here is refused.
func (s *Store) Root(ctx context.Context, d digest.Digest) (*Root, error) {
	if d == "" {
		return s.rootPart(ctx, basePart)
	}
	c, err := s.catalog()
	if err != nil {
		return nil, err
	}
	if c.Images[d] == nil {
		return nil, fault.Refused("the image %s is not here: fetch it with `cordon image pull BUNDLE.cordon`, or add its archive with `cordon image import FILE`", d)
	}
	o, err := s.outline(d)
	if err != nil {
		return nil, fault.Refused("image %s: %w", d.Short(), err)
	}
	root, err := s.root(ctx, d, o)
	if err != nil {
		return nil, fmt.Errorf("image %s: %w", d.Short(), err)
	}
	return root, nil
}

// Settings returns those of the image d, which is here.
func (s *Store) Settings(d digest.Digest) (Settings, error) {
	o, err := s.outline(d)
	if err != nil {
		return Settings{}, fault.Refused("image %s: %w", d.Short(), err)
	}
	return o.settings, nil
}

func (s *Store) root(ctx context.Context, d digest.Digest, o *outline) (*Root, error) {
	e, err := s.config.Cache.Until(ctx).Get(rootKind, key(d, arch), func(w io.Writer) error {
		s.config.Notice("making the root disk of %s, once", d.Short())
		return writeDisk(w.(*os.File), s.layers(ctx, o))
	})
	if err != nil {
		return nil, err
	}
	return &Root{fileOf(e), o.settings}, nil
}

// rootPart opens a part that is a root disk.
func (s *Store) rootPart(ctx context.Context, name string) (*Root, error) {
	e, err := s.part(ctx, name)
	if err != nil {
		return nil, err
	}
	return &Root{File: fileOf(e)}, nil
}

func (s *Store) fetchBase(ctx context.Context) (*store.Entry, error) {
	return s.config.Cache.Until(ctx).Get(rootKind, key("base", arch), func(w io.Writer) error {
		base, err := s.baseTar(ctx)
		if err != nil {
			return err
		}
		return tar2ext4.Convert(base, w.(*os.File))
	})
}
