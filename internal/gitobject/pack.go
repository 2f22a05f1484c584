package gitobject

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/zlib"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

// An index starts with indexMagic and 256 running counts. Then come the sorted
// IDs, their checksums, their offsets, and the offsets that need 8 bytes.
const (
	indexMagic  = "\xfftOc\x00\x00\x00\x02"
	indexHeader = len(indexMagic) + 256*4
	longOffset  = 1 << 31
)

var be = binary.BigEndian

// A pack is read through its index, which is only a hint: Store.read hashes what it leads to.
type pack struct {
	idSize      int
	data, index *io.SectionReader
}

// find returns the offset of an object, or errMissing.
func (p pack) find(m *meter, id ID) (int64, error) {
	err := m.spend(stepCost)
	read := func(at int64, n int) []byte {
		b := make([]byte, n)
		if err == nil {
			_, err = p.index.ReadAt(b, at)
		}
		return b
	}
	header := read(0, indexHeader)
	counts, ok := bytes.CutPrefix(header, []byte(indexMagic))
	if !ok {
		return 0, cmp.Or(err, errors.New("a pack's index is not of version 2"))
	}
	upTo := func(first int) int64 { return int64(be.Uint32(counts[4*first:])) }
	low, high, all, size := int64(0), upTo(int(id[0])), upTo(255), int64(p.idSize)
	if id[0] > 0 {
		low = upTo(int(id[0]) - 1)
	}
	for low < high && err == nil {
		i := (low + high) / 2
		switch found := ID(read(int64(indexHeader)+i*size, p.idSize)); {
		case found < id:
			low = i + 1
		case found > id:
			high = i
		default:
			offsets := int64(indexHeader) + all*(size+4)
			at := int64(be.Uint32(read(offsets+4*i, 4)))
			if at >= longOffset {
				at = int64(be.Uint64(read(offsets+4*all+8*(at-longOffset), 8)))
			}
			return at, err
		}
	}
	return 0, cmp.Or(err, errMissing)
}

// A piece is an entry of a pack: a whole object, or a delta on the one at base.
type piece struct {
	kind       kind
	size       uint64
	body, base int64
}

func (p pack) piece(m *meter, at int64) (piece, error) {
	if at < 0 || at >= p.data.Size() {
		return piece{}, errDamaged
	}
	if err := m.spend(stepCost); err != nil {
		return piece{}, err
	}
	b := make([]byte, 64) // more than any header; past the pack's end, the body fails
	if _, err := p.data.ReadAt(b, at); err != nil && !errors.Is(err, io.EOF) {
		return piece{}, err
	}
	e, n := piece{kind: kind(b[0] >> 4 & 7), size: uint64(b[0] & 15)}, 1
	if b[0] >= 0x80 {
		more, length := binary.Uvarint(b[1:9])
		if length <= 0 {
			return e, errDamaged
		}
		e.size, n = e.size|more<<4, n+length
	}
	var err error
	switch e.kind {
	case commitKind, treeKind, blobKind:
	case offsetDelta:
		back := int64(b[n] & 0x7f)
		for end := n + 7; b[n] >= 0x80 && n < end; {
			n++
			back = (back+1)<<7 | int64(b[n]&0x7f)
		}
		e.base, n = at-back, n+1
	case idDelta:
		e.base, err = p.find(m, ID(b[n:n+p.idSize]))
		n += p.idSize
	default:
		err = errDamaged
	}
	e.body = at + int64(n)
	return e, err
}

func (p pack) read(m *meter, at int64) (object, error) {
	var chain []piece
	for whole := false; !whole; {
		if len(chain) > maxDeltas {
			return object{}, fmt.Errorf("it has a chain of more than %d deltas", maxDeltas)
		}
		e, err := p.piece(m, at)
		if err != nil {
			return object{}, err
		}
		chain, at, whole = append(chain, e), e.base, e.kind <= blobKind
	}
	var o object
	for _, e := range slices.Backward(chain) {
		r, err := zlib.NewReader(bufio.NewReaderSize(metered{io.NewSectionReader(p.data, e.body, p.data.Size()-e.body), m}, 4<<10))
		if err != nil {
			return o, err
		}
		data, err := m.rest(r, e.size)
		if err != nil {
			return o, err
		}
		if e.kind <= blobKind {
			o = object{e.kind, data}
		} else if o.data, err = patch(m, o.data, data); err != nil {
			return o, err
		}
	}
	return o, nil
}

// patch applies a delta: two sizes, then orders to copy from base or to insert.
func patch(m *meter, base, delta []byte) ([]byte, error) {
	r := bytes.NewBuffer(delta)
	from, err1 := binary.ReadUvarint(r)
	size, err2 := binary.ReadUvarint(r)
	if err1 != nil || err2 != nil || from != uint64(len(base)) {
		return nil, errDamaged
	}
	out, err := m.room(size)
	if err != nil {
		return nil, err
	}
	for r.Len() > 0 {
		order := r.Next(1)[0]
		var part []byte
		if order < 0x80 {
			if part = r.Next(int(order)); order == 0 || len(part) < int(order) {
				return nil, errDamaged
			}
		} else {
			var fields uint64 // an offset of 4 bytes and a length of 3, less the bytes that are 0
			for i := range 7 {
				if order>>i&1 == 1 {
					b, err := r.ReadByte()
					if err != nil {
						return nil, errDamaged
					}
					fields |= uint64(b) << (8 * i)
				}
			}
			start, length := fields&0xffffffff, cmp.Or(fields>>32, 1<<16)
			if start+length > from {
				return nil, errDamaged
			}
			part = base[start : start+length]
		}
		if uint64(len(out)+len(part)) > size {
			return nil, errDamaged
		}
		out = append(out, part...)
	}
	if uint64(len(out)) != size {
		return nil, errDamaged
	}
	return out, nil
}
