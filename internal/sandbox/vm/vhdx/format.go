// Package vhdx writes and reads the disk files of Hyper-V, as [MS-VHDX]
// specifies them, so that the host never has to mount one.
//
// It knows only disks that stand alone, have sectors of 512 bytes and were
// closed cleanly. Anything else is refused, and nothing is repaired.
package vhdx

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
)

const (
	kib = 1 << 10
	mib = 1 << 20 // regions and blocks start and end on multiples of this

	sectorSize = 512
	maxSize    = 4 << 40 // of a disk, which bounds its block table at 32 MiB

	// The file's first MiB has its signature, two headers and two region tables.
	fileSignature = "vhdxfile"
	headerSize    = 4 * kib
	tableSize     = 64 * kib // of the region table, and of the metadata table
	maxEntries    = 2047     // in either
)

var (
	headerOffsets      = [2]int64{64 * kib, 128 * kib}
	regionTableOffsets = [2]int64{192 * kib, 256 * kib}
)

var le = binary.LittleEndian

type guid struct {
	A    uint32
	B, C uint16
	D    [8]byte
}

var (
	blockTableRegion = guid{0x2dc27766, 0xf623, 0x4200, [8]byte{0x9d, 0x64, 0x11, 0x5e, 0x9b, 0xfd, 0x4a, 0x08}}
	metadataRegion   = guid{0x8b7ca206, 0x4790, 0x4b9a, [8]byte{0xb8, 0xfe, 0x57, 0x5f, 0x05, 0x0f, 0x88, 0x6e}}

	parametersItem     = guid{0xcaa16737, 0xfa36, 0x4d43, [8]byte{0xb3, 0xb6, 0x33, 0xf0, 0xaa, 0x44, 0xe7, 0x6b}}
	sizeItem           = guid{0x2fa54224, 0xcd1b, 0x4876, [8]byte{0xb2, 0x11, 0x5d, 0xbe, 0xd8, 0x3b, 0xf4, 0xb8}}
	idItem             = guid{0xbeca12ab, 0xb2e6, 0x4523, [8]byte{0x93, 0xef, 0xc3, 0x09, 0xe0, 0x00, 0xc7, 0x46}}
	logicalSectorItem  = guid{0x8141bf1d, 0xa96f, 0x4709, [8]byte{0xba, 0x47, 0xf2, 0x33, 0xa8, 0xfa, 0xab, 0x5f}}
	physicalSectorItem = guid{0xcda348c7, 0x445d, 0x4471, [8]byte{0x9c, 0xc9, 0xe9, 0x88, 0x52, 0x51, 0xc5, 0x56}}
	parentItem         = guid{0xa8d35f2d, 0xb30b, 0x454d, [8]byte{0xab, 0xf7, 0xd3, 0xd8, 0x48, 0x34, 0xab, 0x0c}}
)

// A header follows the signature "head" and a checksum.
type header struct {
	Sequence             uint64 // the header with the higher one is current
	FileWrite, DataWrite guid
	Log                  guid // zero unless the log may hold writes
	LogVersion, Version  uint16
	LogLength            uint32
	LogOffset            uint64
}

// A regionTable follows the signature "regi" and a checksum.
type regionTable struct {
	Count   uint32
	_       uint32
	Entries [maxEntries]region
}

type region struct {
	ID            guid
	Offset        uint64
	Length, Flags uint32
}

const regionRequired = 1

// A metadataTable follows the signature "metadata", at the start of its region.
type metadataTable struct {
	_       uint16
	Count   uint16
	_       [20]byte
	Entries [maxEntries]item
}

type item struct {
	ID                    guid
	Offset, Length, Flags uint32 // the offset is within the region
	_                     uint32
}

const (
	itemOfUser   = 1 // its ID is not one of the format's
	itemOfDisk   = 2 // it describes the disk, not the file
	itemRequired = 4
)

// metadata holds the items that every file has.
type metadata struct {
	parameters                    struct{ BlockSize, Flags uint32 }
	size                          uint64
	id                            guid
	logicalSector, physicalSector uint32
}

const hasParent = 2 // a flag of the parameters

type field struct {
	id    guid
	flags uint32
	value any
}

func (m *metadata) fields() []field {
	return []field{
		{parametersItem, itemRequired, &m.parameters},
		{sizeItem, itemRequired | itemOfDisk, &m.size},
		{idItem, itemRequired | itemOfDisk, &m.id},
		{logicalSectorItem, itemRequired | itemOfDisk, &m.logicalSector},
		{physicalSectorItem, itemRequired | itemOfDisk, &m.physicalSector},
	}
}

// An entry of the block table is a block's offset in the file, plus its state.
// The states up to unmapped have no data.
const (
	entrySize = 8

	stateZero     = 2
	stateUnmapped = 3
	statePresent  = 6
)

// A geometry says how a disk is cut into blocks. After each chunk of blocks,
// the block table has one entry that only a disk with a parent uses.
type geometry struct{ size, blockSize int64 }

func (g geometry) blocks() int64           { return (g.size + g.blockSize - 1) / g.blockSize }
func (g geometry) chunk() int64            { return sectorSize << 23 / g.blockSize }
func (g geometry) entry(block int64) int64 { return block + block/g.chunk() }
func (g geometry) entries() int64          { return g.entry(g.blocks()-1) + 1 }

// length is the block size, or less for the last block.
func (g geometry) length(block int64) int64 { return min(g.blockSize, g.size-block*g.blockSize) }

// checksum is that of a header or a region table, which keep it in bytes 4 to 8.
func checksum(b []byte) uint32 {
	h := crc32.New(crc32.MakeTable(crc32.Castagnoli))
	h.Write(b[:4])
	h.Write(make([]byte, 4))
	h.Write(b[8:])
	return h.Sum32()
}

func isZero(b []byte) bool { return bytes.Count(b, []byte{0}) == len(b) }
