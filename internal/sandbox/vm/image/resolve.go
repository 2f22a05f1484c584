package image

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
)

// A reference is a registry's name for an image. Local names have the same form.
type reference struct {
	remote name.Reference
	name   string        // its shortest spelling
	digest digest.Digest // if it has one
}

func parseReference(s string) (reference, error) {
	remote, err := name.ParseReference(s)
	if err != nil || strings.HasPrefix(s, "sha256:") || IsPath(s) {
		return reference{}, fault.Invalid("%.200q is not an image's name: want lower-case [REGISTRY/]NAME[:TAG][@DIGEST], such as python:3.13-slim", s)
	}
	ref := reference{remote: remote, name: strings.TrimSuffix(remote.Name(), ":latest")}
	if short, ok := strings.CutPrefix(ref.name, name.DefaultRegistry+"/"); ok {
		if bare := strings.TrimPrefix(short, "library/"); !strings.Contains(bare, "/") {
			ref.name = bare
		} else if first, _, _ := strings.Cut(short, "/"); !strings.Contains(first, ".") && first != "localhost" {
			ref.name = short
		}
	}
	if _, ok := remote.(name.Digest); ok {
		ref.digest = digest.Digest(remote.Identifier())
	}
	return ref, nil
}

func (r reference) pin(d digest.Digest) string {
	return strings.ToLower(r.remote.Context().Name()) + "@" + string(d)
}

func digestOf(pinned string) digest.Digest {
	return digest.Digest(pinned[strings.LastIndex(pinned, "@")+1:])
}

// IsPath reports whether what is spelt as an archive, rather than as a name.
func IsPath(what string) bool {
	endsIn := func(suffix string) bool { return strings.HasSuffix(strings.ToLower(what), suffix) }
	return filepath.IsAbs(what) || strings.HasPrefix(what, ".") ||
		slices.ContainsFunc([]string{".tar", ".tar.gz", ".tgz", ".tar.xz", ".txz", ".tar.zst"}, endsIn)
}

// Resolve returns the [REPOSITORY@]DIGEST of an image that the user named, and
// makes sure that it is here: it imports an archive, and pulls a reference
// unless an image here has that name. Never give it a name from a bundle.
func (s *Store) Resolve(ctx context.Context, what string) (string, error) {
	if what == "" {
		return "", nil
	}
	c, err := s.catalog()
	if err != nil {
		return "", err
	}
	if IsPath(what) {
		if d := c.imported(what); d != "" {
			return string(d), nil
		}
		d, err := s.Import(ctx, what, "")
		return string(d), err
	}
	if pinned, _ := c.find(what); pinned != "" {
		return pinned, nil
	}
	if _, err := os.Stat(what); err == nil && filepath.Ext(what) != "" {
		return "", fault.Invalid("no image here is called %.200q; to use the file of that name, write ./%[1]s", what)
	}
	pinned, err := s.Pull(ctx, what)
	if err != nil {
		return "", fmt.Errorf("%w%s", err, c.suggest(what))
	}
	return pinned, nil
}

// Pin is Resolve for a build. An image that is named by its digest need not be here.
func (s *Store) Pin(ctx context.Context, what string) (string, error) {
	if _, err := digest.Parse(what); err == nil {
		return what, nil
	}
	if ref, err := parseReference(what); err == nil && ref.digest != "" {
		return ref.pin(ref.digest), nil
	}
	return s.Resolve(ctx, what)
}

// imported returns the image that was made from a file with this content, or "".
func (c *catalog) imported(path string) digest.Digest {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || len(c.Images) == 0 {
		return ""
	}
	file, err := digest.File(path)
	for d, e := range c.Images {
		if err == nil && slices.Contains(e.Files, file) {
			return d
		}
	}
	return ""
}
