package quarantine

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"

	"github.com/klauspost/compress/zlib"

	"example.com/cordon/internal/release/quarantine/plain"
)

// writePNG streams, where image/png would need the whole picture in memory.
func writePNG(ctx context.Context, w io.Writer, a answer) error {
	r, err := a.raster()
	if err != nil {
		return err
	}
	const depth = 8
	colorType := map[uint8]byte{plain.Gray: 0, plain.RGB: 2, plain.RGBA: 6}[r.Channels]
	header := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, r.Width), r.Height)
	if _, err := io.WriteString(w, "\x89PNG\r\n\x1a\n"); err != nil {
		return err
	}
	if _, err := (chunks{w, "IHDR"}).Write(append(header, depth, colorType, 0, 0, 0)); err != nil {
		return err
	}
	data := bufio.NewWriterSize(chunks{w, "IDAT"}, 64<<10)
	z := zlib.NewWriter(data)
	if err := a.rows(ctx, z, r); err != nil {
		return err
	}
	if err := errors.Join(z.Close(), data.Flush()); err != nil {
		return err
	}
	_, err = chunks{w, "IEND"}.Write(nil)
	return err
}

// chunks makes a PNG chunk of each write.
type chunks struct {
	w    io.Writer
	kind string
}

func (c chunks) Write(p []byte) (int, error) {
	body := append([]byte(c.kind), p...)
	if err := plain.Write(c.w, uint32(len(p)), body, crc32.ChecksumIEEE(body)); err != nil {
		return 0, err
	}
	return len(p), nil
}
