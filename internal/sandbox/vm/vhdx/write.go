package vhdx

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
)

// Where Write puts things. The blocks follow their table.
const (
	logOffset        = 1 * mib
	metadataOffset   = 2 * mib
	blockTableOffset = 3 * mib
)

// MinSize is that of the smallest virtual disk that Windows allows.
const MinSize = 3 * mib

// Write makes the empty file dst a dynamic VHDX of the raw disk src, whose size
// must be a multiple of 512 bytes; zeros bring a small one up to MinSize. It does
// not read the holes of src, and stores no MiB that is all zeros. It leaves the
// offset of src anywhere.
func Write(ctx context.Context, dst, src *os.File) error {
	if err := write(ctx, dst, src); err != nil {
		return fmt.Errorf("writing %s: %w", dst.Name(), err)
	}
	return nil
}

func write(ctx context.Context, dst, src *os.File) error {
	from, err := src.Stat()
	if err != nil {
		return err
	}
	to, err := dst.Stat()
	if err != nil {
		return err
	}
	if to.Size() != 0 {
		return errors.New("the file is not empty")
	}
	if err := errors.Join(checkSize(uint64(from.Size())), checkAttachable(to)); err != nil {
		return err
	}
	g := geometry{size: max(from.Size(), MinSize), blockSize: mib}
	table := make([]byte, (g.entries()*entrySize+mib-1)&^(mib-1))
	for block := range g.blocks() {
		// A block that is merely absent may read as anything.
		le.PutUint64(table[g.entry(block)*entrySize:], stateZero)
	}
	if err := writeBlocks(ctx, dst, src, geometry{from.Size(), g.blockSize}, table); err != nil {
		return err
	}
	// The signature comes last, so that a file left unfinished is no VHDX.
	if _, err := dst.WriteAt(table, blockTableOffset); err != nil {
		return err
	}
	_, err = dst.WriteAt(front(g, len(table)), 0)
	return err
}

func checkSize(size uint64) error {
	if size == 0 || size > maxSize || size%sectorSize != 0 {
		return fmt.Errorf("a disk of %d bytes: it must be whole sectors of %d bytes, and at most %d TiB", size, sectorSize, maxSize>>40)
	}
	return nil
}

// writeBlocks copies the blocks of src that have data, and enters them in table.
func writeBlocks(ctx context.Context, dst io.WriterAt, src *os.File, g geometry, table []byte) error {
	buf, end := make([]byte, g.blockSize), int64(blockTableOffset+len(table))
	for block := int64(0); block < g.blocks(); block++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		at, err := nextData(src, block*g.blockSize, g.size)
		if err != nil || at >= g.size {
			return err
		}
		block = at / g.blockSize
		clear(buf[g.length(block):])
		if _, err := src.ReadAt(buf[:g.length(block)], block*g.blockSize); err != nil {
			return err
		}
		if isZero(buf) {
			continue
		}
		if _, err := dst.WriteAt(buf, end); err != nil {
			return err
		}
		le.PutUint64(table[g.entry(block)*entrySize:], uint64(end)|statePresent)
		end += g.blockSize
	}
	return nil
}

// front returns all that comes before the block table.
func front(g geometry, tableLength int) []byte {
	b := make([]byte, blockTableOffset)
	copy(b, fileSignature)

	h := header{FileWrite: newGUID(), DataWrite: newGUID(), Version: 1, LogOffset: logOffset, LogLength: mib}
	regions := regionTable{Count: 2, Entries: [maxEntries]region{
		{blockTableRegion, blockTableOffset, uint32(tableLength), regionRequired},
		{metadataRegion, metadataOffset, mib, regionRequired},
	}}
	for i := range 2 {
		h.Sequence++
		putSummed(b[headerOffsets[i]:][:headerSize], "head", &h)
		putSummed(b[regionTableOffsets[i]:][:tableSize], "regi", &regions)
	}

	m := metadata{size: uint64(g.size), id: newGUID(), logicalSector: sectorSize, physicalSector: sectorSize}
	m.parameters.BlockSize = uint32(g.blockSize)
	var items metadataTable
	at := uint32(tableSize)
	for i, f := range m.fields() {
		n := put(b[metadataOffset+at:], f.value)
		items.Entries[i] = item{ID: f.id, Offset: at, Length: n, Flags: f.flags}
		items.Count++
		at += n
	}
	copy(b[metadataOffset:], "metadata")
	put(b[metadataOffset+8:], &items)
	return b
}

func put(b []byte, v any) uint32 {
	n, err := binary.Encode(b, le, v)
	if err != nil {
		panic(err) // every size is a constant
	}
	return uint32(n)
}

func putSummed(b []byte, signature string, v any) {
	copy(b, signature)
	put(b[8:], v)
	le.PutUint32(b[4:], checksum(b))
}

func newGUID() guid {
	var b [16]byte
	rand.Read(b[:])
	return guid{le.Uint32(b[:]), le.Uint16(b[4:]), le.Uint16(b[6:]), [8]byte(b[8:])}
}
