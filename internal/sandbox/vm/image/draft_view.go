package image

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"path"
	"slices"

	"example.com/cordon/internal/digest"
)

// A view is the files of one of a Draft's stages.
type view struct {
	of     digest.Digest
	layers []descriptor
	tree   *tree
}

// find returns what is at name, or nil. It reads each layer once, however many stages share it.
func (d *Draft) find(ctx context.Context, name string) (*node, error) {
	v := &d.view
	if v.tree == nil {
		v.tree = &tree{root: newFolder()}
	}
	if v.of != d.at {
		o, err := d.store.outline(d.at)
		if err != nil {
			return nil, err
		}
		known := len(v.layers)
		if known > len(o.layers) || !slices.EqualFunc(v.layers, o.layers[:known], func(a, b descriptor) bool { return a.Digest == b.Digest }) {
			v.tree, known = &tree{root: newFolder()}, 0
		}
		err = d.store.layers(ctx, &outline{layers: o.layers[known:]})(func(at place, h *tar.Header, _ io.Reader) error {
			return v.tree.apply(place{known + at.layer, at.entry}, h)
		})
		if err != nil {
			*v = view{}
			return nil, err
		}
		v.of, v.layers = d.at, o.layers
	}
	above, base := path.Split(path.Clean("/" + name))
	switch dir, err := v.tree.folder(above, false); {
	case errors.Is(err, errNotFolder):
	case err != nil || base == "":
		return dir, err
	case dir.children[base] != nil:
		return dir.children[base].node, nil
	}
	return nil, nil
}

// Lstat describes what the image so far has at name, or returns nil.
func (d *Draft) Lstat(ctx context.Context, name string) (*tar.Header, error) {
	n, err := d.find(ctx, name)
	if n == nil {
		return nil, err
	}
	h := *n.header
	return &h, nil
}

// ReadFile returns a small file of the image so far, or nothing if it has none at name.
func (d *Draft) ReadFile(ctx context.Context, name string) (data []byte, err error) {
	n, err := d.find(ctx, name)
	if n == nil {
		return nil, err
	}
	if n.header.Size > maxDocument {
		return nil, errors.New("the image's " + name + " is too large")
	}
	err = d.store.layers(ctx, &outline{layers: d.view.layers[n.content.layer:][:1]})(func(at place, _ *tar.Header, content io.Reader) (err error) {
		if at.entry == n.content.entry {
			data, err = io.ReadAll(content)
		}
		return err
	})
	return data, err
}
