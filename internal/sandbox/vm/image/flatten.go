package image

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/Microsoft/hcsshim/ext4/tar2ext4"
)

// A layerReader calls visit with each entry of each layer, lowest first. It
// fails unless all that it read was what the image's digest names.
type layerReader func(visit func(at place, h *tar.Header, content io.Reader) error) error

func (s *Store) layers(ctx context.Context, o *outline) layerReader {
	return func(visit func(place, *tar.Header, io.Reader) error) error {
		m := s.meter(ctx, "reading the layers")
		for i, layer := range o.layers {
			b, err := s.openBlob(layer.Digest)
			if err != nil {
				return err
			}
			err = readLayer(b, m, i, visit)
			if _, unsound := io.Copy(io.Discard, s.meter(ctx, "checking a layer").of(b)); unsound != nil {
				err = unsound
			}
			b.file.Close()
			if err != nil {
				return err
			}
		}
		return nil
	}
}

func readLayer(r io.Reader, m *meter, layer int, visit func(place, *tar.Header, io.Reader) error) error {
	plain, err := decompress(r)
	if err != nil {
		return err
	}
	defer plain.Close()
	files := tar.NewReader(m.of(plain))
	for entry := 0; ; entry++ {
		h, err := files.Next()
		if err == io.EOF {
			return nil
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return fmt.Errorf("layer %d is not a whole tar: %w", layer+1, err)
		}
		if err := visit(place{layer, entry}, h, files); err != nil {
			return fmt.Errorf("%.200q: %w", h.Name, err)
		}
	}
}

var errEmpty = errors.New("it holds no files")

// flatten writes one tar of what the layers add up to. It reads them twice:
// for the names, and then for the content of the files that remain.
func flatten(w io.Writer, read layerReader) error {
	t := tree{root: newFolder()}
	if err := read(func(at place, h *tar.Header, _ io.Reader) error { return t.apply(at, h) }); err != nil {
		return err
	}
	if len(t.root.children) == 0 {
		return errEmpty
	}
	f := flattener{out: tar.NewWriter(w), tree: &t, files: map[place]*linked{}}
	if err := f.folder("", t.root); err != nil {
		return err
	}
	err := read(func(at place, _ *tar.Header, content io.Reader) error {
		if file := f.files[at]; file != nil {
			return f.file(file, content)
		}
		return nil
	})
	if err != nil {
		return err
	}
	return f.out.Close()
}

type flattener struct {
	out    *tar.Writer
	tree   *tree
	files  map[place]*linked
	buffer [64 << 10]byte
}

// linked is anything but a folder, with all its names.
type linked struct {
	header *tar.Header
	names  []string
}

// folder writes the folders under dir, and notes all else.
func (f *flattener) folder(prefix string, dir *node) error {
	for _, base := range slices.Sorted(maps.Keys(dir.children)) {
		n, name := dir.children[base].node, prefix+base
		if len(base) > 255 || len(name) > maxPath || strings.ContainsRune(base, 0) {
			return fmt.Errorf("%.200q: its name is too long, or has a NUL", name)
		}
		if err := f.tree.charge(len(prefix)); err != nil {
			return err
		}
		if n.children == nil {
			if f.files[n.content] == nil {
				f.files[n.content] = &linked{header: n.header}
			}
			f.files[n.content].names = append(f.files[n.content].names, name)
			continue
		}
		if err := f.header(n.header, name); err != nil {
			return err
		}
		if err := f.folder(name+"/", n); err != nil {
			return err
		}
	}
	return nil
}

func (f *flattener) header(h *tar.Header, name string) error {
	named := *h
	named.Name = name
	return f.out.WriteHeader(&named)
}

func (f *flattener) file(file *linked, content io.Reader) error {
	if err := f.header(file.header, file.names[0]); err != nil {
		return err
	}
	if _, err := io.CopyBuffer(f.out, content, f.buffer[:]); err != nil {
		return err
	}
	for _, name := range file.names[1:] {
		if err := f.header(&tar.Header{Typeflag: tar.TypeLink, Linkname: file.names[0]}, name); err != nil {
			return err
		}
	}
	return nil
}

// writeDisk makes disk an ext4 file system of what the layers add up to.
func writeDisk(disk io.ReadWriteSeeker, read layerReader) error {
	r, w := io.Pipe()
	flattened := make(chan error, 1)
	go func() {
		out := bufio.NewWriterSize(w, 1<<20)
		err := flatten(out, read)
		if err == nil {
			err = out.Flush()
		}
		w.CloseWithError(err)
		flattened <- err
	}()
	err := tar2ext4.Convert(r, disk, tar2ext4.MaximumDiskSize(2*maxSize))
	r.Close()
	if cause := <-flattened; cause != nil && (err == nil || !errors.Is(cause, io.ErrClosedPipe)) {
		return cause
	}
	return err
}
