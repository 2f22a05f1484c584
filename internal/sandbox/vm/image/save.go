package image

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
)

// A Base is what a command's root will be saved on. It holds the layers open,
// so the image may be removed while the command runs. The caller closes it.
type Base struct {
	store   *Store
	layers  []*blob
	diffIDs []digest.Digest
}

// Base returns the image d to save on. The Base is empty if d cannot take another
// layer: it is the Busybox image, which has none, or has the most, or lacks one.
func (s *Store) Base(d digest.Digest) *Base {
	o, err := s.outline(d)
	if err != nil || len(o.layers) == maxLayers || len(o.layers) != len(o.diffIDs) {
		return &Base{store: s}
	}
	b := &Base{store: s, diffIDs: o.diffIDs}
	for _, layer := range o.layers {
		held, err := s.openBlob(layer.Digest)
		if err != nil {
			b.Close()
			return &Base{store: s}
		}
		b.layers = append(b.layers, held)
	}
	return b
}

// Layered reports whether Save takes only the changes to the image, and not a whole root.
func (b *Base) Layered() bool { return len(b.layers) > 0 }

// Close lets go of the layers.
func (b *Base) Close() {
	for _, layer := range b.layers {
		layer.file.Close()
	}
}

// Save adds an image of b's layers and the tar in r, which is not trusted. It
// neither reads those layers nor makes a root disk: the first run does both.
// The tar must be plain, so that a guest's files take no more room than they did on its disk.
func (b *Base) Save(ctx context.Context, name string, r io.Reader, settings Settings) (digest.Digest, error) {
	s, in := b.store, bufio.NewReader(r)
	if isCompressed(in) {
		return "", fault.Invalid("cannot save the image: the guest sent a compressed layer")
	}
	return s.add(ctx, "", name, in, func(layer digest.Digest) (digest.Digest, error) {
		if err := b.check(ctx, layer); err != nil {
			return "", err
		}
		configuration, err := json.Marshal(struct {
			platform
			Config Settings `json:"config"`
			RootFS rootFS   `json:"rootfs"`
		}{platform{"linux", arch}, settings, rootFS{"layers", append(slices.Clone(b.diffIDs), layer)}})
		if err != nil {
			return "", err
		}
		d, err := s.put(ctx, "its configuration", bytes.NewReader(configuration))
		if err != nil {
			return "", err
		}
		blobs := []digest.Digest{d}
		for _, held := range b.layers {
			if _, err = os.Stat(s.blobPath(held.want)); err != nil {
				err = s.putAs(ctx, "a layer of its base", io.NewSectionReader(held.file, 0, maxSize), held.want)
			}
			if err != nil {
				return "", err
			}
			blobs = append(blobs, held.want)
		}
		m, err := s.newManifest(append(blobs, layer))
		if err != nil {
			return "", err
		}
		return s.put(ctx, "its manifest", bytes.NewReader(m.data))
	})
}

// check refuses a layer that no disk could be made of. A guest's layer names
// every folder that it writes in and every file that it links to, so it is checked alone.
func (b *Base) check(ctx context.Context, layer digest.Digest) error {
	read := b.store.layers(ctx, &outline{layers: []descriptor{{Digest: layer}}})
	err := writeDisk(nullDisk{}, func(visit func(place, *tar.Header, io.Reader) error) error {
		return read(func(at place, h *tar.Header, content io.Reader) error {
			if isSparse(h) {
				return errors.New("the guest sent it as a sparse file")
			}
			return visit(at, h, content)
		})
	})
	if errors.Is(err, errEmpty) && b.Layered() {
		return nil
	}
	return err
}

// isSparse reports whether an entry can be larger than what the tar holds of it.
func isSparse(h *tar.Header) bool {
	for key := range h.PAXRecords {
		if strings.HasPrefix(key, "GNU.sparse.") {
			return true
		}
	}
	return h.Typeflag == tar.TypeGNUSparse
}

// A nullDisk forgets what is written to it.
type nullDisk struct{}

func (nullDisk) Read([]byte) (int, error)                { return 0, io.EOF }
func (nullDisk) Write(p []byte) (int, error)             { return len(p), nil }
func (nullDisk) Seek(offset int64, _ int) (int64, error) { return offset, nil }
