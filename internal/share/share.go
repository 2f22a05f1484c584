// Package share moves bundles to and from OCI registries. It believes nothing
// that a registry says: what arrives is checked as any bundle is.
package share

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/static"

	"example.com/cordon/internal/bundle"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/signer"
)

// Push uploads b and its signature, if any, with the user's Docker credentials, and returns its REPOSITORY@DIGEST.
func Push(ctx context.Context, reference string, b *bundle.Bundle, sig *signer.Signature) (pinned string, err error) {
	ref, err := parse(reference)
	if err != nil {
		return "", err
	}
	if _, ok := ref.(name.Digest); ok {
		return "", fault.Invalid("cannot push to a digest: name a tag, such as %s:v1", ref.Context())
	}
	defer func() { err = advise(err, "push to", ref) }()
	var file bytes.Buffer
	if err := b.Write(&file); err != nil {
		return "", err
	}
	m, err := describe(b.Contract.Name(), file.Bytes(), sig.Armored())
	if err != nil {
		return "", err
	}
	pusher, err := remote.NewPusher(options()...)
	if err != nil {
		return "", err
	}
	for _, blob := range [][]byte{[]byte(emptyConfig), file.Bytes()} {
		if err := pusher.Upload(ctx, ref.Context(), static.NewLayer(blob, "")); err != nil {
			return "", err
		}
	}
	if err := pusher.Put(ctx, ref, m); err != nil {
		return "", err
	}
	return pin(ref, m), nil
}

// A Pulled is a bundle as it came from a registry.
type Pulled struct {
	*bundle.Bundle
	Signature *signer.Signature // nil if it has none
	Pinned    string            // its REPOSITORY@DIGEST
}

// Pull downloads and checks a bundle and its signature.
func Pull(ctx context.Context, reference string) (_ *Pulled, err error) {
	ref, err := parse(reference)
	if err != nil {
		return nil, err
	}
	defer func() { err = advise(err, "pull", ref) }()
	puller, err := remote.NewPuller(options()...)
	if err != nil {
		return nil, err
	}
	found, err := puller.Get(ctx, ref)
	if err != nil {
		return nil, err
	}
	m := manifest(found.Manifest)
	if _, ok := ref.(name.Digest); ok && ref.Identifier() != string(digest.Of(m)) {
		return nil, fault.Refused("the registry sent another manifest")
	}
	want, err := m.file()
	if err != nil {
		return nil, err
	}
	// It is asked for by digest, so an address in the manifest is never followed.
	layer, err := puller.Layer(ctx, ref.Context().Digest(string(want.Digest)))
	if err != nil {
		return nil, err
	}
	body, err := layer.Compressed()
	if err != nil {
		return nil, err
	}
	defer body.Close()
	file := make([]byte, want.Size)
	if _, err := io.ReadFull(body, file); err != nil {
		return nil, fmt.Errorf("the download is incomplete or damaged: %w", err)
	}
	if digest.Of(file) != want.Digest {
		return nil, fault.Refused("the registry sent a file that does not match its digest")
	}
	b, err := bundle.Read(bytes.NewReader(file), want.Size)
	if err != nil {
		return nil, err
	}
	sig, err := m.signature(b.Contract.Identity())
	if err != nil {
		return nil, err
	}
	return &Pulled{b, sig, pin(ref, m)}, nil
}

func options() []remote.Option {
	return []remote.Option{remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithUserAgent("cordon")}
}

// parse has no default registry, so that a slip cannot publish a bundle on Docker Hub.
func parse(reference string) (name.Reference, error) {
	ref, err := name.ParseReference(reference, name.WithDefaultRegistry(""))
	if err != nil || ref.Context().RegistryStr() == "" || reference[0] == '.' {
		return nil, fault.Invalid("%.200q is not a reference: want lower-case REGISTRY/NAME[:TAG][@DIGEST], such as registry.example.com/acme/shipping:v1", reference)
	}
	return ref, nil
}

func pin(ref name.Reference, m manifest) string {
	return ref.Context().Name() + "@" + string(digest.Of(m))
}

func advise(err error, verb string, ref name.Reference) error {
	if err == nil {
		return nil
	}
	if answer, ok := errors.AsType[*transport.Error](err); ok {
		switch answer.StatusCode {
		case http.StatusUnauthorized, http.StatusForbidden:
			err = fmt.Errorf("%w; check the name, or sign in with `docker login %s`", err, ref.Context().RegistryStr())
		case http.StatusNotFound:
			err = fmt.Errorf("%w; check the name and the tag", err)
		}
	}
	return fmt.Errorf("cannot %s %s: %w", verb, ref.Name(), err)
}
