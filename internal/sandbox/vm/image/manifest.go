package image

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
)

// A manifest is an OCI or Docker manifest or index, as it is sent.
type manifest struct {
	data     []byte
	kind     types.MediaType
	variants int // of an index
}

func (m manifest) RawManifest() ([]byte, error)        { return m.data, nil }
func (m manifest) MediaType() (types.MediaType, error) { return m.kind, nil }

func (m manifest) describe() v1.Descriptor {
	return v1.Descriptor{MediaType: m.kind, Size: int64(len(m.data)), Digest: hashOf(digest.Of(m.data))}
}

func hashOf(d digest.Digest) v1.Hash { return v1.Hash{Algorithm: "sha256", Hex: d.Hex()} }

// describe returns the size of a stored blob, and its type if it is a layer.
func (s *Store) describe(d digest.Digest) (v1.Descriptor, error) {
	b, err := s.openBlob(d)
	if err != nil {
		return v1.Descriptor{}, err
	}
	defer b.file.Close()
	head, kind := make([]byte, 4), types.OCIUncompressedLayer
	_, _ = b.file.Read(head) // a failure shows again when the blob is used
	if bytes.HasPrefix(head, []byte(gzipMagic)) {
		kind = types.OCILayer
	} else if bytes.HasPrefix(head, []byte(zstdMagic)) {
		kind = types.OCILayerZStd
	}
	size, err := b.file.Seek(0, io.SeekEnd)
	return v1.Descriptor{MediaType: kind, Size: size, Digest: hashOf(d)}, err
}

// newManifest makes an OCI manifest of stored blobs: a configuration, and then the layers.
func (s *Store) newManifest(blobs []digest.Digest) (m manifest, err error) {
	all := make([]v1.Descriptor, len(blobs))
	for i, d := range blobs {
		if all[i], err = s.describe(d); err != nil {
			return m, err
		}
	}
	all[0].MediaType, m.kind = types.OCIConfigJSON, types.OCIManifestSchema1
	m.data, err = json.Marshal(v1.Manifest{SchemaVersion: 2, MediaType: m.kind, Config: all[0], Layers: all[1:]})
	return m, err
}

func (s *Store) readManifest(d digest.Digest) (manifest, error) {
	data, err := s.readDocument(d)
	if err != nil {
		return manifest{}, err
	}
	var doc struct {
		MediaType types.MediaType
		Manifests []struct{}
	}
	if err := json.Unmarshal(data, &doc); err != nil {
		return manifest{}, errors.New("a manifest has a malformed media type")
	}
	if doc.MediaType == "" && len(doc.Manifests) > 0 { // only OCI lets it be left out
		doc.MediaType = types.OCIImageIndex
	} else if doc.MediaType == "" {
		doc.MediaType = types.OCIManifestSchema1
	}
	return manifest{data, doc.MediaType, len(doc.Manifests)}, nil
}

// A parcel is a stored image in the form that other tools take.
type parcel struct {
	digest    digest.Digest
	name      string          // that it was asked for by, if any
	manifests []manifest      // from its outermost index down to its manifest
	blobs     []digest.Digest // its configuration, and then its layers
}

// parcel finds an image that is here. It makes a manifest for one that came without.
func (s *Store) parcel(what string) (*parcel, error) {
	c, err := s.catalog()
	if err != nil {
		return nil, err
	}
	pinned, name := c.find(what)
	if pinned == "" {
		return nil, fault.Invalid("no image here is called %.200q%s", what, c.suggest(what))
	}
	p := &parcel{digest: digestOf(pinned), name: name}
	o, err := s.outline(p.digest)
	if err != nil {
		return nil, err
	}
	last := len(o.documents) - 1
	p.blobs = o.blobs()[last:]
	if last == 0 {
		m, err := s.newManifest(p.blobs)
		p.manifests = []manifest{m}
		return p, err
	}
	for _, d := range o.documents[:last] {
		m, err := s.readManifest(d)
		if err != nil {
			return nil, err
		}
		p.manifests = append(p.manifests, m)
	}
	return p, nil
}
