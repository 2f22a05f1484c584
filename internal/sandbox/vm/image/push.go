package image

import (
	"context"
	"fmt"
	"io"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/text"
)

// Push uploads an image that is here, with the user's Docker credentials, and
// returns its REPOSITORY@DIGEST there. The tag must name its registry, so that
// a slip cannot publish an image on Docker Hub.
func (s *Store) Push(ctx context.Context, what, to string) (pinned string, err error) {
	tag, err := name.NewTag(to, name.WithDefaultRegistry(""))
	if err != nil || tag.RegistryStr() == "" || IsPath(to) {
		return "", fault.Invalid("cannot push to %.200q: want lower-case REGISTRY/NAME[:TAG], such as registry.example.com/acme/agent:v1", to)
	}
	p, err := s.parcel(what)
	if err != nil {
		return "", fmt.Errorf("cannot push the image: %w", err)
	}
	why := "it came without a manifest"
	// A registry refuses an index that lists what it lacks.
	for i := len(p.manifests) - 1; i >= 0; i-- {
		if p.manifests[i].variants > 1 {
			p.manifests, why = p.manifests[i+1:], "only its linux/"+arch+" variant is here"
			break
		}
	}
	if err := s.upload(ctx, p, tag); err != nil {
		return "", fmt.Errorf("cannot push to %s: %w", tag.Name(), adviseLogin(err, tag))
	}
	d := digest.Of(p.manifests[0].data)
	if d != p.digest {
		s.config.Notice("the image %s has another digest in the registry, because %s", p.digest.Short(), why)
	}
	return reference{remote: tag}.pin(d), nil
}

func (s *Store) upload(ctx context.Context, p *parcel, tag name.Tag) error {
	pusher, err := remote.NewPusher(registryOptions()...)
	if err != nil {
		return err
	}
	for i, d := range p.blobs {
		about, err := s.describe(d)
		if err != nil {
			return err
		}
		what := "the configuration"
		if i > 0 {
			what = fmt.Sprintf("layer %d of %d (%s)", i, len(p.blobs)-1, text.Size(about.Size))
		}
		layer, err := partial.CompressedToLayer(outgoing{about, func() (io.ReadCloser, error) {
			b, err := s.openBlob(d)
			if err != nil {
				return nil, err
			}
			s.config.Notice("sending %s", what)
			return struct {
				io.Reader
				io.Closer
			}{s.meter(ctx, what).of(b), b.file}, nil
		}})
		if err == nil {
			err = pusher.Upload(ctx, tag.Context(), layer)
		}
		if err != nil {
			return err
		}
	}
	for i := len(p.manifests) - 1; i > 0; i-- {
		if err := pusher.Put(ctx, tag.Digest(string(digest.Of(p.manifests[i].data))), p.manifests[i]); err != nil {
			return err
		}
	}
	return pusher.Put(ctx, tag, p.manifests[0])
}

// An outgoing blob is opened only if the registry lacks it.
type outgoing struct {
	about v1.Descriptor
	open  func() (io.ReadCloser, error)
}

func (o outgoing) Digest() (v1.Hash, error)            { return o.about.Digest, nil }
func (o outgoing) Size() (int64, error)                { return o.about.Size, nil }
func (o outgoing) MediaType() (types.MediaType, error) { return o.about.MediaType, nil }
func (o outgoing) Compressed() (io.ReadCloser, error)  { return o.open() }
