package share

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/types"

	"example.com/cordon/internal/bundle"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/signer"
	"example.com/cordon/internal/text"
)

const (
	typePrefix   = "application/vnd.cordon.bundle."
	artifactType = typePrefix + "v1"
	fileType     = artifactType + "+zip"
	emptyType    = "application/vnd.oci.empty.v1+json"
	emptyConfig  = "{}"
	// signatureKey is an annotation, and not a second layer, which earlier releases would refuse.
	signatureKey = "vnd.cordon.signature"
)

// A manifest is the OCI manifest of an artifact whose one layer is a bundle.
type manifest []byte

type document struct {
	SchemaVersion int               `json:"schemaVersion"`
	MediaType     types.MediaType   `json:"mediaType"`
	ArtifactType  string            `json:"artifactType"`
	Config        descriptor        `json:"config"`
	Layers        []descriptor      `json:"layers"`
	Annotations   map[string]string `json:"annotations,omitempty"`
}

type descriptor struct {
	MediaType   string            `json:"mediaType"`
	Digest      digest.Digest     `json:"digest"`
	Size        int64             `json:"size"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// describe writes no date, so a bundle has the same digest in every registry.
// The title is for other OCI clients: Pull never reads it.
func describe(name string, file, signature []byte) (manifest, error) {
	d := document{
		SchemaVersion: 2, MediaType: types.OCIManifestSchema1, ArtifactType: artifactType,
		Config: descriptor{MediaType: emptyType, Digest: digest.Of([]byte(emptyConfig)), Size: int64(len(emptyConfig))},
		Layers: []descriptor{{fileType, digest.Of(file), int64(len(file)), map[string]string{"org.opencontainers.image.title": name + ".cordon"}}},
	}
	if signature != nil {
		d.Annotations = map[string]string{signatureKey: string(signature)}
	}
	return json.Marshal(d)
}

// signature verifies the one that m carries. It is nil only if m has none.
func (m manifest) signature(identity digest.Digest) (*signer.Signature, error) {
	var d document
	err := json.Unmarshal(m, &d)
	armored, signed := d.Annotations[signatureKey]
	if err != nil || !signed {
		return nil, err
	}
	sig, err := signer.Verify(identity, []byte(armored))
	if err != nil {
		return nil, fmt.Errorf("its signature: %w", err)
	}
	return sig, nil
}

// file returns the bundle's descriptor, with its size within the limit.
func (m manifest) file() (descriptor, error) {
	const maxManifest = 64 << 10
	var d document
	switch {
	case len(m) > maxManifest || json.Unmarshal(m, &d) != nil || !strings.HasPrefix(d.ArtifactType, typePrefix):
		return descriptor{}, fault.Invalid("it is not a bundle; for an image, use `cordon image pull`")
	case d.ArtifactType != artifactType:
		return descriptor{}, fault.Invalid("its format is %.80q, and this Cordon reads %s: upgrade Cordon", d.ArtifactType, artifactType)
	case len(d.Layers) != 1 || d.Layers[0].MediaType != fileType:
		return descriptor{}, fault.Invalid("its manifest must list one layer, of type %s", fileType)
	}
	file := d.Layers[0]
	if file.Size <= 0 || file.Size > bundle.MaxSize {
		return descriptor{}, fault.Invalid("its manifest gives a size of %d bytes, and a bundle has from 1 byte to %s", file.Size, text.Size(bundle.MaxSize))
	}
	if _, err := digest.Parse(string(file.Digest)); err != nil {
		return descriptor{}, fault.Invalid("its manifest: %w", err)
	}
	return file, nil
}

// RawManifest implements remote.Taggable.
func (m manifest) RawManifest() ([]byte, error) { return m, nil }

// MediaType gives the upload its Content-Type.
func (manifest) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }
