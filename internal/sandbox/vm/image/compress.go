package image

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"io"
	"slices"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/ulikunitz/xz"
)

const (
	gzipMagic = "\x1f\x8b\x08"
	xzMagic   = "\xfd7zXZ\x00"
	zstdMagic = "\x28\xb5\x2f\xfd"
	lz4Magic  = "\x02\x21\x4c\x18"
)

// isCompressed reports whether decompress would change what in holds.
func isCompressed(in *bufio.Reader) bool {
	head, _ := in.Peek(6) // a failure shows again at the first read
	return slices.ContainsFunc([]string{gzipMagic, xzMagic, zstdMagic, lz4Magic}, func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) })
}

// decompress undoes gzip, xz, zstd or the kernel's LZ4, and passes anything else through.
func decompress(r io.Reader) (io.ReadCloser, error) {
	in := bufio.NewReaderSize(r, 1<<16)
	head, _ := in.Peek(6) // a failure shows again at the first read
	switch {
	case bytes.HasPrefix(head, []byte(gzipMagic)):
		return gzip.NewReader(in)
	case bytes.HasPrefix(head, []byte(xzMagic)):
		out, err := xz.NewReader(in)
		return io.NopCloser(out), err
	case bytes.HasPrefix(head, []byte(zstdMagic)):
		out, err := zstd.NewReader(in, zstd.WithDecoderMaxWindow(128<<20), zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		return out.IOReadCloser(), nil
	case bytes.HasPrefix(head, []byte(lz4Magic)):
		return io.NopCloser(lz4.NewReader(in)), nil
	}
	return io.NopCloser(in), nil
}
