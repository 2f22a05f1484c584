package image

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"example.com/cordon/internal/digest"
)

// Export writes an image that is here to w as an OCI archive, and returns its
// digest, which Import gives it again. The same image and name give the same bytes.
func (s *Store) Export(ctx context.Context, what string, w io.Writer) (digest.Digest, error) {
	p, err := s.parcel(what)
	if err == nil {
		err = s.export(ctx, p, tar.NewWriter(w))
	}
	if err != nil {
		return "", fmt.Errorf("cannot export the image: %w", err)
	}
	return p.digest, nil
}

func memberOf(d digest.Digest) string { return "blobs/sha256/" + d.Hex() }

func (s *Store) export(ctx context.Context, p *parcel, out *tar.Writer) error {
	written := map[string]bool{} // a layer may repeat
	add := func(name string, size int64, content io.Reader) error {
		if written[name] {
			return nil
		}
		written[name] = true
		if err := out.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: size}); err != nil {
			return err
		}
		_, err := io.Copy(out, content)
		return err
	}
	files, err := p.layout()
	if err != nil {
		return err
	}
	for _, f := range files {
		if err := add(f.name, int64(len(f.data)), bytes.NewReader(f.data)); err != nil {
			return err
		}
	}
	all := s.meter(ctx, "exporting")
	for _, d := range p.blobs {
		about, err := s.describe(d)
		if err != nil {
			return err
		}
		b, err := s.openBlob(d)
		if err != nil {
			return err
		}
		err = add(memberOf(d), about.Size, all.of(b))
		b.file.Close()
		if err != nil {
			return err
		}
	}
	return out.Close()
}

type layoutFile struct {
	name string
	data []byte
}

// layout returns all of an archive but its configuration and layers. Docker
// reads manifest.json unless it keeps its images in containerd.
func (p *parcel) layout() ([]layoutFile, error) {
	var members, tags []string
	for _, d := range p.blobs {
		members = append(members, memberOf(d))
	}
	top := p.manifests[0].describe()
	top.Annotations = map[string]string{}
	if p.digest == p.blobs[0] {
		top.Annotations["vnd.cordon.digest"] = "config"
	}
	if tag, err := name.NewTag(p.name); err == nil {
		full := tag.Name()
		if short, ok := strings.CutPrefix(full, name.DefaultRegistry+"/"); ok {
			full = "docker.io/" + short
		}
		tags = []string{full}
		top.Annotations["io.containerd.image.name"], top.Annotations["org.opencontainers.image.ref.name"] = full, tag.TagStr()
	}
	index, err := json.Marshal(v1.IndexManifest{SchemaVersion: 2, MediaType: types.OCIImageIndex, Manifests: []v1.Descriptor{top}})
	if err != nil {
		return nil, err
	}
	list, err := json.Marshal([]map[string]any{{"Config": members[0], "Layers": members[1:], "RepoTags": tags}})
	files := []layoutFile{{"oci-layout", []byte(`{"imageLayoutVersion":"1.0.0"}`)}, {"index.json", index}, {"manifest.json", list}}
	for _, m := range p.manifests {
		files = append(files, layoutFile{memberOf(digest.Of(m.data)), m.data})
	}
	return files, err
}
