package vhdx

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

var errParent = errors.New("it depends on a parent disk, as a checkpoint does")

// Open checks the VHDX in r, which has size bytes, and returns its disk. The
// file is not trusted: Open reads at most 33 MiB, and keeps memory only for
// blocks that the file has room for. The file must not change afterwards.
func Open(r io.ReaderAt, size int64) (*Disk, error) {
	d, err := (&parser{r: r, size: uint64(max(size, 0))}).disk()
	if err != nil {
		return nil, fmt.Errorf("reading a VHDX: %w", err)
	}
	return d, nil
}

type parser struct {
	r     io.ReaderAt
	size  uint64
	parts []part // of the file, as far as they are known
}

type part struct {
	name           string
	offset, length uint64
}

func (p *parser) disk() (*Disk, error) {
	if err := p.claim("the header section", 0, mib); err != nil {
		return nil, err
	}
	if _, err := p.read(fileSignature, 0, len(fileSignature)); err != nil {
		return nil, err
	}
	if err := p.header(); err != nil {
		return nil, err
	}
	regions, err := p.regions()
	if err != nil {
		return nil, err
	}
	g, err := p.geometry(regions[metadataRegion])
	if err != nil {
		return nil, err
	}
	present, err := p.blocks(regions[blockTableRegion], g)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(p.parts, func(a, b part) int { return cmp.Compare(a.offset, b.offset) })
	for i, next := range p.parts[1:] {
		if this := p.parts[i]; this.offset+this.length > next.offset {
			return nil, fmt.Errorf("%s overlaps %s at offset %d", this.name, next.name, next.offset)
		}
	}
	return &Disk{file: p.r, geometry: g, present: present}, nil
}

// claim records a part of the file, if it is one.
func (p *parser) claim(name string, offset, length uint64) error {
	switch {
	case offset > p.size || length > p.size-offset:
		return fmt.Errorf("%s lies outside the file", name)
	case offset%mib != 0:
		return fmt.Errorf("%s is not aligned", name)
	case length == 0:
		return fmt.Errorf("%s is empty", name)
	case uint64(len(p.parts)) > p.size/mib: // each starts in a MiB of its own
		return fmt.Errorf("%s overlaps another part: there are more than the file has room for", name)
	}
	p.parts = append(p.parts, part{name, offset, length})
	return nil
}

func (p *parser) read(signature string, offset int64, length int) ([]byte, error) {
	b := make([]byte, length)
	if err := readFull(p.r, b, offset); err != nil {
		return nil, err
	}
	if string(b[:len(signature)]) != signature {
		return nil, fmt.Errorf("the signature %q is missing at offset %d", signature, offset)
	}
	return b, nil
}

// readBoth reads a structure that the file has twice. The format allows one
// to be torn, but not in a file that was closed cleanly.
func readBoth[T any](p *parser, signature string, offsets [2]int64, length int) (*[2]T, error) {
	var both [2]T
	for i, offset := range offsets {
		b, err := p.read(signature, offset, length)
		if err != nil {
			return nil, err
		}
		if le.Uint32(b[4:]) != checksum(b) {
			return nil, fmt.Errorf("the checksum at offset %d is wrong", offset+4)
		}
		if _, err := binary.Decode(b[8:], le, &both[i]); err != nil {
			return nil, err
		}
	}
	return &both, nil
}

func (p *parser) header() error {
	both, err := readBoth[header](p, "head", headerOffsets, headerSize)
	if err != nil {
		return err
	}
	h, other := both[0], both[1]
	if h.Sequence < other.Sequence {
		h, other = other, h
	}
	switch {
	case h.Sequence == other.Sequence && h != other:
		return errors.New("its two headers differ, and neither is the later")
	case h.Version != 1:
		return fmt.Errorf("its version is %d, not 1", h.Version)
	case h.Log != guid{}:
		return errors.New("its log may hold pending writes: it is in use, or was not closed cleanly")
	case h.LogLength == 0:
		return nil
	}
	return p.claim("the log", h.LogOffset, uint64(h.LogLength))
}

func (p *parser) regions() (map[guid]region, error) {
	both, err := readBoth[regionTable](p, "regi", regionTableOffsets, tableSize)
	switch {
	case err != nil:
		return nil, err
	case both[0] != both[1]:
		return nil, errors.New("its two region tables differ")
	case both[0].Count > maxEntries:
		return nil, errors.New("it has too many regions")
	}
	known := map[guid]string{blockTableRegion: "the block table", metadataRegion: "the metadata"}
	regions := map[guid]region{}
	for _, r := range both[0].Entries[:both[0].Count] {
		if known[r.ID] == "" && r.Flags&regionRequired != 0 {
			return nil, fmt.Errorf("it requires the unknown region %08x", r.ID.A)
		}
		if _, ok := regions[r.ID]; ok {
			return nil, fmt.Errorf("it has the region %08x twice", r.ID.A)
		}
		if err := p.claim(cmp.Or(known[r.ID], "a region"), r.Offset, uint64(r.Length)); err != nil {
			return nil, err
		}
		regions[r.ID] = r
	}
	if regions[blockTableRegion].Length == 0 || regions[metadataRegion].Length < mib {
		return nil, errors.New("it lacks a block table or metadata")
	}
	return regions, nil
}

func (p *parser) geometry(r region) (geometry, error) {
	m, err := p.metadata(r)
	if err != nil {
		return geometry{}, err
	}
	switch size := m.parameters.BlockSize; {
	case m.parameters.Flags&hasParent != 0:
		return geometry{}, errParent
	case size < mib || size > 256*mib || size&(size-1) != 0:
		return geometry{}, fmt.Errorf("its block size, %d, is not a power of two from 1 to 256 MiB", size)
	case m.logicalSector != sectorSize:
		return geometry{}, fmt.Errorf("its sectors have %d bytes, not %d", m.logicalSector, sectorSize)
	}
	return geometry{size: int64(m.size), blockSize: int64(m.parameters.BlockSize)}, checkSize(m.size)
}

func (p *parser) metadata(r region) (*metadata, error) {
	b, err := p.read("metadata", int64(r.Offset), tableSize)
	if err != nil {
		return nil, err
	}
	var table metadataTable
	if _, err := binary.Decode(b[8:], le, &table); err != nil {
		return nil, err
	}
	if table.Count > maxEntries {
		return nil, errors.New("it has too many metadata items")
	}
	var m metadata
	fields, seen := m.fields(), map[guid]bool{}
	for _, it := range table.Entries[:table.Count] {
		i := slices.IndexFunc(fields, func(f field) bool { return f.id == it.ID && it.Flags&itemOfUser == 0 })
		switch {
		case it.ID == parentItem:
			return nil, errParent
		case i < 0 && it.Flags&itemRequired != 0:
			return nil, fmt.Errorf("it requires the unknown metadata item %08x", it.ID.A)
		case i < 0:
			continue
		case seen[it.ID]:
			return nil, fmt.Errorf("it has the metadata item %08x twice", it.ID.A)
		case int(it.Length) != binary.Size(fields[i].value):
			return nil, fmt.Errorf("the metadata item %08x has the wrong length", it.ID.A)
		case it.Offset < tableSize || it.Offset > r.Length-it.Length:
			return nil, fmt.Errorf("the metadata item %08x lies outside the room for items", it.ID.A)
		}
		seen[it.ID] = true
		value := io.NewSectionReader(p.r, int64(r.Offset)+int64(it.Offset), int64(it.Length))
		if err := binary.Read(value, le, fields[i].value); err != nil {
			return nil, err
		}
	}
	if len(seen) != len(fields) {
		return nil, errors.New("it lacks a metadata item")
	}
	return &m, nil
}

// blocks returns those that are present, in the disk's order.
func (p *parser) blocks(r region, g geometry) ([]block, error) {
	entries, chunk := g.entries(), g.chunk()
	if entries*entrySize > int64(r.Length) {
		return nil, errors.New("the block table is too short for the disk")
	}
	table := bufio.NewReaderSize(io.NewSectionReader(p.r, int64(r.Offset), entries*entrySize), tableSize)
	var present []block
	var b [entrySize]byte
	for i := range entries {
		if _, err := io.ReadFull(table, b[:]); err != nil {
			return nil, err
		}
		entry := le.Uint64(b[:])
		switch state, offset := entry&7, entry&^7; {
		case state <= stateUnmapped:
		case i%(chunk+1) == chunk:
			return nil, errParent
		case state != statePresent:
			return nil, fmt.Errorf("entry %d of the block table has the state %d, which no disk without a parent has", i, state)
		default:
			number := i - i/(chunk+1)
			if err := p.claim("a block", offset, uint64(g.length(number))); err != nil {
				return nil, err
			}
			present = append(present, block{number, int64(offset)})
		}
	}
	return present, nil
}
