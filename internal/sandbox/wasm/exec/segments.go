package exec

import (
	"encoding/binary"
	"math"
	"slices"

	"example.com/cordon/internal/sandbox/wasm/wire"
)

// Wasmtime 48.0.0 aborts on a module that has over 32,000 data segments spread
// thinly over more than 16 MiB. Go's linker writes up to 100,000.
const maxSegments = 1 << 14

// joinSegments returns a module with at most maxSegments data segments, which
// fill memory as the given one's do. It leaves alone a module that is not laid
// out as Go's are, and so one that is malformed: Wasmtime judges those.
func joinSegments(module []byte) []byte {
	const header, dataSection, dataCountSection = 8, 11, 12
	r := reader{rest: module}
	r.take(header)
	for len(r.rest) > 0 {
		before := module[:len(module)-len(r.rest)]
		id, body := r.number(), r.take(r.number())
		if r.bad || id == dataCountSection { // with a count, code may name a segment by its index
			break
		}
		if id == dataSection {
			if body = join(readSegments(body)); body == nil {
				break
			}
			return slices.Concat(before, binary.AppendUvarint([]byte{dataSection}, uint64(len(body))), body, r.rest)
		}
	}
	return module
}

type segment struct {
	head []byte // as encoded, up to the length
	gap  uint64 // from the end of the one before
	data []byte
}

// readSegments returns nil unless all are at constant, ascending addresses of the first memory.
func readSegments(section []byte) (segments []segment) {
	const most = 100_000 // Wasmtime's limit
	r, end := reader{rest: section}, uint64(0)
	count := r.number()
	for range min(count, most) {
		head := r.rest
		kind, address, closing := r.take(2), r.number(), r.take(1)
		head = head[:len(head)-len(r.rest)]
		data := r.take(r.number())
		// The address is an i32.const, whose last byte holds its sign.
		if r.bad || string(kind) != "\x00\x41" || closing[0] != 0x0b || head[len(head)-2]&0x40 != 0 || address < end {
			return nil
		}
		segments = append(segments, segment{head, address - end, data})
		end = address + uint64(len(data))
	}
	if count > most || len(r.rest) > 0 {
		return nil
	}
	return segments
}

// join fills the narrowest gaps with zeros, and encodes the section. It returns
// nil if there is no need, or if the section would be too large.
func join(segments []segment) []byte {
	if len(segments) <= maxSegments {
		return nil
	}
	var gaps []uint64
	for _, s := range segments[1:] {
		gaps = append(gaps, s.gap)
	}
	slices.Sort(gaps)
	widest, zeros := gaps[len(gaps)-maxSegments], uint64(0)
	var joined []segment
	for i, s := range segments {
		if i == 0 || s.gap > widest {
			joined = append(joined, segment{head: s.head, data: slices.Clone(s.data)})
			continue
		}
		if zeros += s.gap; zeros > wire.MaxBinary {
			return nil
		}
		last := &joined[len(joined)-1]
		last.data = append(append(last.data, make([]byte, s.gap)...), s.data...)
	}
	section := binary.AppendUvarint(nil, uint64(len(joined)))
	for _, s := range joined {
		section = append(binary.AppendUvarint(append(section, s.head...), uint64(len(s.data))), s.data...)
	}
	return section
}

// A reader takes a binary apart. Once it is bad, its results mean nothing.
type reader struct {
	rest []byte
	bad  bool
}

func (r *reader) take(n uint64) (taken []byte) {
	if r.bad = r.bad || n > uint64(len(r.rest)); !r.bad {
		taken, r.rest = r.rest[:n], r.rest[n:]
	}
	return taken
}

func (r *reader) number() uint64 {
	n, size := binary.Uvarint(r.rest)
	if r.bad = r.bad || size <= 0 || size > binary.MaxVarintLen32 || n > math.MaxUint32; !r.bad {
		r.rest = r.rest[size:]
	}
	return n
}
