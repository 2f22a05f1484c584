package image

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"

	"example.com/cordon/internal/digest"
)

const maxMembers = 10_000

// An archive has the files of a tar that an image archive could need, by name.
type archive map[string]*io.SectionReader

func scanArchive(file *io.SectionReader) (archive, error) {
	a, links := archive{}, map[string]string{}
	files := tar.NewReader(file)
	for end := int64(0); ; {
		h, err := files.Next()
		at, _ := file.Seek(0, io.SeekCurrent)
		if err == io.EOF && at-end < 512 { // the reader accepts a tar that stops between two files
			err = io.ErrUnexpectedEOF
		}
		if err == io.EOF {
			break
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return nil, fmt.Errorf("it is not a whole tar (plain, gzip, xz or zstd): %w", err)
		}
		if end = at; h.Typeflag == tar.TypeReg && h.PAXRecords["GNU.sparse.major"] == "" && h.PAXRecords["GNU.sparse.size"] == "" {
			end += h.Size
		}
		if len(a)+len(links) >= maxMembers || len(h.Name) > 255 || len(h.Linkname) > 255 {
			continue
		}
		switch name := path.Clean("/" + h.Name)[1:]; h.Typeflag {
		case tar.TypeReg:
			a[name] = io.NewSectionReader(file, at, h.Size)
		case tar.TypeSymlink: // as docker save writes a layer that repeats
			links[name] = path.Join(path.Dir(name), h.Linkname)
		case tar.TypeLink:
			links[name] = path.Clean("/" + h.Linkname)[1:]
		}
	}
	for name, target := range links {
		if _, isLink := links[target]; !isLink && a[target] != nil {
			a[name] = a[target]
		}
	}
	return a, nil
}

func (a archive) open(name string) (io.Reader, error) {
	member := a[path.Clean(name)]
	if member == nil {
		return nil, fmt.Errorf("the archive lacks %.200q", name)
	}
	return io.NewSectionReader(member, 0, member.Size()), nil
}

func (a archive) read(name string) ([]byte, error) {
	r, err := a.open(name)
	if err != nil {
		return nil, err
	}
	return readSmall(r)
}

// A savedImage is an entry in the manifest.json of docker save.
type savedImage struct {
	Config string
	Layers []string
}

// saved returns nil unless docker save wrote the archive.
func (a archive) saved() []savedImage {
	var images []savedImage
	if data, err := a.read("manifest.json"); err != nil || json.Unmarshal(data, &images) != nil || len(images) == 0 || images[0].Config == "" {
		return nil
	}
	return images
}

var errSeveral = errors.New("it holds several images: save one to each archive")

// addSaved stores an image that has no manifest. Its configuration names it,
// and the layers in their uncompressed form.
func (s *Store) addSaved(ctx context.Context, a archive, images []savedImage) (digest.Digest, error) {
	image := images[0]
	if slices.ContainsFunc(images, func(other savedImage) bool { return other.Config != image.Config }) {
		return "", errSeveral
	}
	configuration, err := a.read(image.Config)
	if err != nil {
		return "", err
	}
	top, err := s.put(ctx, "its configuration", bytes.NewReader(configuration))
	if err != nil {
		return "", err
	}
	o, err := s.outline(top)
	if err != nil {
		return "", err
	}
	if len(o.layers) != len(image.Layers) {
		return "", errors.New("its manifest and its configuration list different layers")
	}
	all := s.meter(ctx, "importing the layers")
	for i, layer := range o.layers {
		r, err := a.open(image.Layers[i])
		if err != nil {
			return "", err
		}
		plain, err := decompress(r)
		if err != nil {
			return "", err
		}
		if err := errors.Join(s.putAs(ctx, fmt.Sprint("layer ", i+1), all.of(plain), layer.Digest), plain.Close()); err != nil {
			return "", err
		}
	}
	return top, nil
}

// addOCI stores the image of an OCI layout, under the digest that a registry would give it.
// One that had no manifest before it was exported gets its own digest back.
func (s *Store) addOCI(ctx context.Context, a archive) (digest.Digest, error) {
	data, err := a.read("index.json")
	if err != nil {
		return "", err
	}
	var index document
	if err := json.Unmarshal(data, &index); err != nil {
		return "", fmt.Errorf("index.json is malformed: %w", err)
	}
	index.Manifests = slices.DeleteFunc(index.Manifests, descriptor.isAttachment)
	top, err := choose(index.Manifests)
	if err != nil {
		return "", err
	}
	if slices.ContainsFunc(index.Manifests, func(m descriptor) bool { return m.Platform.runsHere() && m.Digest != top }) {
		return "", errSeveral
	}
	all := s.meter(ctx, "importing the layers")
	keep := func(d digest.Digest) error {
		name := memberOf(d)
		r, err := a.open(name)
		if err != nil {
			return err
		}
		return s.putAs(ctx, name, all.of(r), d)
	}
	o, err := trace(top, func(d digest.Digest, _ bool) ([]byte, error) {
		if err := keep(d); err != nil {
			return nil, err
		}
		return s.readDocument(d)
	})
	if err == nil && index.Manifests[0].Annotations.NamedBy == "config" {
		top = o.documents[len(o.documents)-1]
		o, err = s.outline(top)
	}
	if err != nil {
		return "", err
	}
	for _, layer := range o.layers {
		if err := keep(layer.Digest); err != nil {
			return "", err
		}
	}
	return top, nil
}
