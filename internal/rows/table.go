// Package rows reads the rows of a batch, and keeps them and their results on disk.
package rows

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"sync/atomic"
)

// A Table holds a record for each row, in two files and no memory. Records can
// be put in any order, from many goroutines. One that a crash tore reads as absent.
type Table struct {
	index, data *os.File
	end         atomic.Int64
}

// An index entry is a record's offset, length and CRC-32, little-endian.
const entrySize = 8 + 4 + 4

// OpenTable opens the table at path, making it if need be.
func OpenTable(path string) (*Table, error) {
	index, err := os.OpenFile(path+".index", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	t := &Table{index: index}
	var end int64
	if t.data, err = os.OpenFile(path+".data", os.O_RDWR|os.O_CREATE, 0o600); err == nil {
		end, err = t.data.Seek(0, io.SeekEnd)
	}
	if err != nil {
		t.Close()
		return nil, err
	}
	t.end.Store(end)
	return t, nil
}

// Put stores a row's record. An empty one removes it.
func (t *Table) Put(row int, record []byte) error {
	at := t.end.Add(int64(len(record))) - int64(len(record))
	if _, err := t.data.WriteAt(record, at); err != nil {
		return err
	}
	le := binary.LittleEndian
	entry := le.AppendUint64(make([]byte, 0, entrySize), uint64(at))
	entry = le.AppendUint32(le.AppendUint32(entry, uint32(len(record))), crc32.ChecksumIEEE(record))
	_, err := t.index.WriteAt(entry, int64(row)*entrySize)
	return err
}

// locate reads a row's index entry. The size is 0 if it has none.
func (t *Table) locate(row int) (at, size uint64, sum uint32, err error) {
	var entry [entrySize]byte
	if _, err := t.index.ReadAt(entry[:], int64(row)*entrySize); err != nil {
		return 0, 0, 0, unlessEOF(err)
	}
	le := binary.LittleEndian
	at, size = le.Uint64(entry[:]), uint64(le.Uint32(entry[8:]))
	if end := uint64(t.end.Load()); at > end || size > end-at {
		return 0, 0, 0, nil
	}
	return at, size, le.Uint32(entry[12:]), nil
}

// Has reports whether the index has a record for a row. It does not read the record.
func (t *Table) Has(row int) bool {
	_, size, _, _ := t.locate(row)
	return size > 0
}

// Get returns a row's record, or nil if it has none.
func (t *Table) Get(row int) ([]byte, error) {
	at, size, sum, err := t.locate(row)
	if size == 0 {
		return nil, err
	}
	record := make([]byte, size)
	if _, err := t.data.ReadAt(record, int64(at)); err != nil || crc32.ChecksumIEEE(record) != sum {
		return nil, unlessEOF(err)
	}
	return record, nil
}

func unlessEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// Close closes the table's files.
func (t *Table) Close() error { return errors.Join(t.index.Close(), t.data.Close()) }
