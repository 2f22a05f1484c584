package image

import (
	"context"
	"io"
	"os"

	"github.com/Microsoft/hcsshim/ext4/tar2ext4"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/vm/machine"
)

// A Root is an image as a read-only ext4 disk. The caller closes it.
type Root struct {
	machine.File
	Config Settings
}

// Settings is how an image wants its commands run. An empty field leaves the choice open.
type Settings struct {
	Env  []string // as NAME=value
	User string   // a name or number, with an optional ":group"
	Dir  string
}

// Root returns the root disk of the image d, or of the base image if d is "".
// It never fetches an image: one that is not here is refused.
func (s *Store) Root(ctx context.Context, d digest.Digest) (*Root, error) {
	if d != "" {
		return nil, fault.Refused("the image %s is not here; fetch it with: cordon image pull BUNDLE.cordon", d)
	}
	e, err := s.config.Cache.Get("root", key("base", arch), func(w io.Writer) error {
		base, err := s.baseTar(ctx)
		if err != nil {
			return err
		}
		return tar2ext4.Convert(base, w.(*os.File))
	})
	if err != nil {
		return nil, err
	}
	return &Root{File: fileOf(e)}, nil
}
