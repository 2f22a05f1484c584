package image

import (
	"archive/tar"
	"errors"
	"io"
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
	for files := tar.NewReader(data); ; {
		h, err := files.Next()
		if err == io.EOF {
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
