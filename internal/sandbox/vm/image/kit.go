package image

import (
	"archive/zip"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/text"
)

// A kit is a zip of what a host without apt cannot make for itself, with an
// index of their digests. A store has at most one, and prefers it to fetching.
const (
	kitVersion = 1
	kitIndex   = "kit.json"
	maxKit     = 1 << 30 // of the file, and of each part unpacked

	linuxPart  = "linux.cbor"
	loaderPart = "loader.efi"
	basePart   = "base.ext4"
	pdfPart    = "pdf.ext4"
)

// kitPrograms names the Linux programs of Cordon's that a kit holds.
func kitPrograms() []string { return []string{"cordon-guest", "cordon-gate"} }

func fetchedParts() []string { return []string{linuxPart, loaderPart, basePart, pdfPart} }

// KitAdvice tells a host that has no kit how to get one.
const KitAdvice = "on Debian (WSL will do) run `cordon image export-kit kit.zip`, which prints a digest; then here run `cordon image import-kit kit.zip DIGEST`"

type kitContents struct {
	Version int                      `json:"version"`
	Arch    string                   `json:"arch"`
	Parts   map[string]digest.Digest `json:"parts"`
}

// A kit is an open kit, whose index names every part.
type kit struct {
	archive *zip.Reader
	kitContents
}

func (s *Store) kitPath() string { return filepath.Join(s.config.Home, "images", "kit.zip") }

// part opens one of fetchedParts: the kit's, or without a kit the distribution's.
func (s *Store) part(ctx context.Context, name string) (*store.Entry, error) {
	if e, err := s.fromKit(name); e != nil || err != nil {
		return e, err
	}
	e, err := map[string]func(context.Context) (*store.Entry, error){
		linuxPart: s.fetchFirmwareKernel, loaderPart: s.fetchLoader, basePart: s.fetchBase, pdfPart: s.fetchPDF,
	}[name](ctx)
	if errors.Is(err, errNoApt) {
		return nil, fmt.Errorf("%w, and no kit: %s", err, KitAdvice)
	}
	return e, err
}

// KitProgram returns the path of the kit's copy of cordon-guest or
// cordon-gate, or "" if there is no kit.
func (s *Store) KitProgram(name string) (string, error) {
	e, err := s.fromKit(name)
	if e == nil {
		return "", err
	}
	return e.File.Name(), e.File.Close()
}

// fromKit opens a part of the imported kit, or returns nil if there is no kit.
func (s *Store) fromKit(name string) (*store.Entry, error) {
	f, err := os.Open(s.kitPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	var e *store.Entry
	k, err := openKit(f)
	if err == nil {
		e, err = s.config.Cache.Get("kit", key(k.Parts[name]), func(w io.Writer) error { return k.extract(w, name) })
	}
	if err != nil {
		return nil, fmt.Errorf("the kit %s: %w; import it again", f.Name(), err)
	}
	return e, nil
}

func openKit(f *os.File) (*kit, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	k := new(kit)
	if k.archive, err = zip.NewReader(f, info.Size()); err != nil {
		return nil, fmt.Errorf("it is not a kit: %w", err)
	}
	index, err := k.archive.Open(kitIndex)
	if err != nil {
		return nil, errors.New("it is not a kit: it has no " + kitIndex)
	}
	defer index.Close()
	data, err := io.ReadAll(io.LimitReader(index, maxDocument))
	switch err := cmp.Or(err, text.DecodeJSON(data, &k.kitContents)); {
	case errors.Is(err, text.ErrLater):
		return nil, fmt.Errorf("%w: use one release on both machines", err)
	case err != nil:
		return nil, fmt.Errorf("its %s is damaged: %w", kitIndex, err)
	case k.Arch != arch:
		return nil, fmt.Errorf("it is for %.20q, and this machine is %s", k.Arch, arch)
	}
	for _, name := range append(fetchedParts(), kitPrograms()...) {
		if k.Parts[name] == "" {
			return nil, fmt.Errorf("it lacks %s", name)
		}
	}
	return k, nil
}

// extract ends in an error unless what it wrote matches the part's digest.
func (k *kit) extract(w io.Writer, name string) error {
	r, err := k.archive.Open(name)
	if err != nil {
		return fmt.Errorf("it lacks %s", name)
	}
	defer r.Close()
	if info, err := r.Stat(); err == nil && uint64(info.Size()) > maxKit {
		return fmt.Errorf("its %s is larger than the limit of %s", name, text.Size(maxKit))
	}
	got, err := digest.Read(io.TeeReader(r, w))
	if err == nil && got != k.Parts[name] {
		return fmt.Errorf("its %s does not match its digest", name)
	}
	return err
}

// ImportKit makes the file at path this store's kit, if it has the digest want.
// Otherwise the kit that was here stays.
func (s *Store) ImportKit(path string, want digest.Digest) error {
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > maxKit) {
		return fault.Invalid("cannot import the kit %s: want a regular file of at most %s", path, text.Size(maxKit))
	}
	if err := store.MkdirAll(filepath.Dir(s.kitPath())); err != nil {
		return err
	}
	from, err := os.Open(path)
	if err != nil {
		return fault.Invalid("cannot import the kit: %w", err)
	}
	defer from.Close()
	return store.Write(s.kitPath(), 0o600, func(f *os.File) error {
		got, err := digest.Read(io.TeeReader(io.LimitReader(from, maxKit), f))
		if err != nil {
			return err
		}
		if got != want {
			return fault.Refused("%s does not have the digest %s: copy it again, with the digest that export-kit printed", path, want)
		}
		if err := checkKit(f); err != nil {
			return fault.Invalid("cannot import %s: %w", path, err)
		}
		return nil
	})
}

func checkKit(f *os.File) error {
	k, err := openKit(f)
	for _, name := range append(fetchedParts(), kitPrograms()...) {
		if err == nil {
			err = k.extract(io.Discard, name)
		}
	}
	return err
}

// ExportKit writes a kit to w, and returns its digest. program finds
// cordon-guest and cordon-gate. The same parts always give the same bytes.
func (s *Store) ExportKit(ctx context.Context, w io.Writer, program func(name string) (string, error)) (digest.Digest, error) {
	sum := sha256.New()
	archive := zip.NewWriter(io.MultiWriter(w, sum))
	contents := kitContents{kitVersion, arch, map[string]digest.Digest{}}
	add := func(name string, f *os.File) error {
		defer f.Close()
		part, err := archive.Create(name)
		if err == nil {
			contents.Parts[name], err = digest.Read(io.TeeReader(s.meter(ctx, "packing "+name).of(f), part))
		}
		return err
	}
	for _, name := range kitPrograms() {
		path, err := program(name)
		if err != nil {
			return "", err
		}
		f, err := os.Open(path)
		if err == nil {
			err = add(name, f)
		}
		if err != nil {
			return "", err
		}
	}
	for _, name := range fetchedParts() {
		e, err := s.part(ctx, name)
		if err == nil {
			err = add(name, e.File)
		}
		if err != nil {
			return "", err
		}
	}
	index, err := archive.Create(kitIndex)
	if err != nil {
		return "", err
	}
	if err := errors.Join(json.NewEncoder(index).Encode(contents), archive.Close()); err != nil {
		return "", err
	}
	return digest.FromSum(sum.Sum(nil)), nil
}
