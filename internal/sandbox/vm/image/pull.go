package image

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"golang.org/x/sync/errgroup"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/text"
)

// Pull fetches an image from its registry, with the user's Docker credentials,
// and returns its REPOSITORY@DIGEST. A tag is looked up afresh. A digest that
// is here and sound needs no registry.
func (s *Store) Pull(ctx context.Context, what string) (pinned string, err error) {
	if d := digestOf(what); s.isWhole(d) {
		if ref, err := parseReference(what); err == nil {
			return ref.pin(d), nil
		}
		return string(d), nil
	}
	if strings.HasPrefix(what, "sha256:") {
		return "", fault.Refused("the image %.80s is not here, and no registry is named for it: add its archive with `cordon image import FILE`", what)
	}
	ref, err := parseReference(what)
	if err != nil {
		return "", err
	}
	s.config.Notice("pulling %s", ref.remote.Name())
	err = s.update(func(c *catalog) error {
		d, err := s.download(ctx, ref)
		if err == nil {
			err = s.prove(ctx, d)
		}
		if err != nil {
			return err
		}
		pinned = ref.pin(d)
		return s.admit(c, ref.name, pinned)
	})
	if err != nil {
		return "", fmt.Errorf("cannot pull %s: %w", ref.name, adviseLogin(err, ref.remote))
	}
	return pinned, nil
}

func registryOptions() []remote.Option {
	return []remote.Option{remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithUserAgent("cordon")}
}

func adviseLogin(err error, ref name.Reference) error {
	if refusal, ok := errors.AsType[*transport.Error](err); ok && (refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden) {
		return fmt.Errorf("%w; check the name, or sign in with `docker login %s`", err, ref.Context().RegistryStr())
	}
	return err
}

// isWhole reports whether the image is listed, and every part of it matches its digest.
func (s *Store) isWhole(d digest.Digest) bool {
	c, err := s.catalog()
	if err != nil || c.Images[d] == nil {
		return false
	}
	for _, blob := range c.Images[d].Blobs {
		if !s.hasBlob(blob) {
			return false
		}
	}
	return true
}

// A repository is read only by digest, once the tag is looked up. So the
// addresses that a manifest may give for its layers are never followed.
type repository struct {
	name.Repository
	puller *remote.Puller
}

func (r repository) open(ctx context.Context, d digest.Digest) (io.ReadCloser, error) {
	layer, err := r.puller.Layer(ctx, r.Digest(string(d)))
	if err != nil {
		return nil, err
	}
	return layer.Compressed()
}

func (r repository) document(ctx context.Context, d digest.Digest, isConfiguration bool) ([]byte, error) {
	if !isConfiguration {
		found, err := r.puller.Get(ctx, r.Digest(string(d)))
		if err != nil {
			return nil, err
		}
		return readSmall(bytes.NewReader(found.Manifest))
	}
	body, err := r.open(ctx, d)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return readSmall(body)
}

func (s *Store) download(ctx context.Context, ref reference) (digest.Digest, error) {
	puller, err := remote.NewPuller(registryOptions()...)
	if err != nil {
		return "", err
	}
	repo := repository{ref.remote.Context(), puller}
	found, err := puller.Get(ctx, ref.remote)
	if err != nil {
		return "", err
	}
	top := digest.Of(found.Manifest)
	if ref.digest != "" && top != ref.digest {
		return "", errors.New("the registry sent another image")
	}
	o, err := trace(top, func(d digest.Digest, isConfiguration bool) (data []byte, err error) {
		if data = found.Manifest; d != top {
			if data, err = repo.document(ctx, d, isConfiguration); err != nil {
				return nil, err
			}
		}
		return data, s.putAs(ctx, "a manifest or configuration", bytes.NewReader(data), d)
	})
	if err != nil {
		return "", err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for i, layer := range o.layers {
		group.Go(func() error {
			if s.hasBlob(layer.Digest) {
				return nil
			}
			what := fmt.Sprintf("layer %d of %d (%s)", i+1, len(o.layers), text.Size(layer.Size))
			s.config.Notice("fetching %s", what)
			body, err := repo.open(ctx, layer.Digest)
			if err != nil {
				return err
			}
			defer body.Close()
			return s.putAs(ctx, what, io.LimitReader(body, layer.Size), layer.Digest)
		})
	}
	return top, group.Wait()
}
