package image

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path"
	"strconv"
	"strings"
)

const debMagic = "!<arch>\n"

// walkDeb calls visit with each regular file of a Debian package.
func walkDeb(deb io.ReaderAt, visit func(name string, content io.Reader) error) error {
	member, err := debData(deb)
	if err != nil {
		return err
	}
	data, err := decompress(member)
	if err != nil {
		return err
	}
	defer data.Close()
	return walkFiles(data, visit)
}

// walkFetchedDeb is walkDeb for a package from apt, and so for a host that has
// dpkg-deb, which undoes xz many times faster.
func walkFetchedDeb(ctx context.Context, deb string, visit func(name string, content io.Reader) error) error {
	var said bytes.Buffer
	cmd := exec.CommandContext(ctx, "dpkg-deb", "--fsys-tarfile", "--", deb)
	cmd.Stderr = &said
	data, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	walked := walkFiles(data, visit)
	_, _ = io.Copy(io.Discard, data) // so that it can end
	if err := cmd.Wait(); err != nil {
		return fmt.Errorf("dpkg-deb: %.200q: %w", bytes.TrimSpace(said.Bytes()), cmp.Or(ctx.Err(), err))
	}
	return walked
}

func walkFiles(data io.Reader, visit func(name string, content io.Reader) error) error {
	for files := tar.NewReader(data); ; {
		h, err := files.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil && h.Typeflag == tar.TypeReg {
			err = visit(path.Clean("/"+h.Name), files)
		}
		if err != nil {
			return err
		}
	}
}

// debData finds data.tar, which is among the first members of the ar archive.
func debData(deb io.ReaderAt) (*io.SectionReader, error) {
	var header [60]byte
	at := int64(len(debMagic))
	for range 8 {
		if _, err := deb.ReadAt(header[:], at); err != nil {
			break
		}
		size, err := strconv.ParseUint(strings.TrimSpace(string(header[48:58])), 10, 40)
		if err != nil {
			break
		}
		if at += int64(len(header)); strings.HasPrefix(string(header[:]), "data.tar") {
			return io.NewSectionReader(deb, at, int64(size)), nil
		}
		at += int64(size + size%2)
	}
	return nil, errors.New("it is not a whole Debian package")
}
