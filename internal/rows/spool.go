package rows

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/fxamacker/cbor/v2"
	"github.com/klauspost/compress/zstd"
)

// A Spool keeps rows on disk, compressed, from when they are read until their results are written.
type Spool struct {
	data, lines *os.File
	packer      *zstd.Encoder
	encoder     *cbor.Encoder
	numbers     *bufio.Writer
	unpacker    *zstd.Decoder
	decoder     *cbor.Decoder
}

type spooled struct {
	_         struct{} `cbor:",toarray"`
	Line      int
	JSON, Err []byte
	Kept      [][]byte
}

// NewSpool makes a spool in two files whose names start with path.
func NewSpool(path string) (_ *Spool, err error) {
	s := new(Spool)
	const create = os.O_RDWR | os.O_CREATE | os.O_EXCL
	if s.data, err = os.OpenFile(path+".data", create, 0o600); err != nil {
		return nil, err
	}
	if s.lines, err = os.OpenFile(path+".lines", create, 0o600); err != nil {
		return nil, errors.Join(err, s.data.Close())
	}
	// Neither fails with these options, or starts a goroutine.
	s.packer, _ = zstd.NewWriter(s.data, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(128<<10))
	s.unpacker, _ = zstd.NewReader(io.NewSectionReader(s.data, 0, 1<<62), zstd.WithDecoderConcurrency(1))
	s.encoder, s.decoder, s.numbers = cbor.NewEncoder(s.packer), cbor.NewDecoder(s.unpacker), bufio.NewWriter(s.lines)
	return s, nil
}

// Add appends a row.
func (s *Spool) Add(row Row) error {
	record := spooled{Line: row.Line, JSON: row.JSON, Kept: row.Kept}
	if row.Err != nil {
		record.Err = []byte(row.Err.Error())
	}
	_, _ = s.numbers.Write(binary.LittleEndian.AppendUint64(s.numbers.AvailableBuffer(), uint64(row.Line))) // Finish reports it
	return s.encoder.Encode(&record)
}

// Finish follows the last Add, and precedes Line and Next.
func (s *Spool) Finish() error { return errors.Join(s.packer.Close(), s.numbers.Flush()) }

// Line returns the line of any row, or 0 if that cannot be read. It is safe for concurrent use.
func (s *Spool) Line(row int) int {
	var number [8]byte
	_, _ = s.lines.ReadAt(number[:], int64(row)*8)
	return int(binary.LittleEndian.Uint64(number[:]))
}

// Next returns each row in turn.
func (s *Spool) Next() (Row, error) {
	var record spooled
	if err := s.decoder.Decode(&record); err != nil {
		return Row{}, fmt.Errorf("the rows' scratch copy was damaged: %w", err)
	}
	row := Row{Line: record.Line, JSON: record.JSON, Kept: record.Kept}
	if len(record.Err) > 0 {
		row.Err = errors.New(string(record.Err))
	}
	return row, nil
}

// Close closes the spool's files.
func (s *Spool) Close() {
	s.unpacker.Close()
	s.data.Close()
	s.lines.Close()
}
