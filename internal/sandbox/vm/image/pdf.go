package image

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"example.com/cordon/internal/distro"
	"example.com/cordon/internal/store"
)

// PDF returns a root disk with Poppler's pdfinfo and pdftoppm, and basic fonts.
// It is made from the distribution's packages, or the host's files, on first use.
// The caller closes it.
func (s *Store) PDF(ctx context.Context) (*Root, error) { return s.rootPart(ctx, pdfPart) }

func (s *Store) fetchPDF(ctx context.Context) (*store.Entry, error) {
	return s.config.Cache.Until(ctx).Get(rootKind, key("pdf", arch), func(w io.Writer) error {
		if fromHost() {
			programs, files, err := hostPoppler(ctx)
			if err != nil {
				return fmt.Errorf("%w: %s", err, distro.Install(distro.Poppler))
			}
			s.config.Notice("making the PDF image from this host's Poppler, once")
			return writeDisk(w.(*os.File), hostLayer(programs, files))
		}
		return s.fetchAll(ctx, "Poppler and its fonts", popplerPackages, func(debs []string) error {
			s.config.Notice("making the root disk of the PDF image, once")
			if err := unpackAll(ctx, debs); err != nil {
				return err
			}
			return writeDisk(w.(*os.File), popplerLayers(s.meter(ctx, "reading the packages"), debs))
		})
	})
}

// popplerPackages asks what a system with nothing on it would install, and
// leaves out the libraries that only pdftocairo uses.
func popplerPackages(ctx context.Context, a apt) (names []string, _ error) {
	out, err := a.run(ctx, "apt-get", "install", "--simulate", "--no-install-recommends",
		"-o", "Dir::State::status="+os.DevNull, "-o", "Dir::Cache::pkgcache=",
		"poppler-utils", "poppler-data", "fonts-liberation", "fonts-dejavu-core")
	for line := range strings.Lines(out) {
		if f := strings.Fields(line); len(f) > 1 && f[0] == "Inst" && !hasPrefix(f[1], "libcairo", "libpixman", "libx11", "libxcb", "libxext", "libxrender") {
			names = append(names, f[1])
		}
	}
	return names, err
}

// unpackAll writes the files of each package as a tar beside it. dpkg-deb
// undoes xz several times faster than Go does, and runs none of a package's scripts.
func unpackAll(ctx context.Context, debs []string) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.NumCPU())
	for _, deb := range debs {
		group.Go(func() error {
			files, err := apt{dir: filepath.Dir(deb)}.run(ctx, "dpkg-deb", "--fsys-tarfile", deb)
			if err != nil {
				return err
			}
			return os.WriteFile(deb+".tar", []byte(files), 0o600)
		})
	}
	return group.Wait()
}

// popplerLayers has a layer for each package, over the links that put /lib in
// /usr, since packages name either.
func popplerLayers(m *meter, debs []string) layerReader {
	return func(visit func(place, *tar.Header, io.Reader) error) error {
		for i, h := range []*tar.Header{
			{Typeflag: tar.TypeDir, Name: "tmp", Mode: 0o1777},
			{Typeflag: tar.TypeSymlink, Name: "lib", Linkname: "usr/lib", Mode: 0o777},
			{Typeflag: tar.TypeSymlink, Name: "lib64", Linkname: "usr/lib64", Mode: 0o777},
		} {
			if err := visit(place{0, i}, h, strings.NewReader("")); err != nil {
				return err
			}
		}
		for i, deb := range debs {
			f, err := os.Open(deb + ".tar")
			if err != nil {
				return err
			}
			err = readLayer(f, m, i+1, func(at place, h *tar.Header, content io.Reader) error {
				if h.Typeflag == tar.TypeDir || !popplerNeeds(path.Clean("/"+h.Name)) {
					return nil
				}
				return visit(at, h, content)
			})
			if err := errors.Join(err, f.Close()); err != nil {
				return err
			}
		}
		return nil
	}
}

// popplerNeeds keeps the disk small, since it is hashed on each use.
func popplerNeeds(name string) bool {
	if hasPrefix(name, "/lib", "/usr/lib") {
		return strings.Contains(path.Base(name), ".so") && !strings.Contains(name, "/gconv/")
	}
	return hasPrefix(name, "/usr/bin/pdfinfo", "/usr/bin/pdftoppm", "/etc/fonts/", "/usr/share/fontconfig/", "/usr/share/fonts/", "/usr/share/poppler/")
}

func hasPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}
