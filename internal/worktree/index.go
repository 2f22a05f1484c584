package worktree

import (
	"bytes"
	"cmp"
	"crypto"
	_ "crypto/sha1" // git's names, and no check of ours
	_ "crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// An index is git's list of tracked files, in the terms of gitformat-index(5).
// go-git reads none that is split, sparse or of SHA-256.
type index struct {
	hash    crypto.Hash
	entries []indexEntry
	sparse  bool   // an entry may stand for a whole folder
	link    []byte // the extension of a split index
}

type indexEntry struct {
	stat            []byte // statSize bytes, then the object's name
	flags, extended uint16
	name            string
}

const (
	statSize = 40

	hasExtended  = 0x4000 // of flags
	stageMask    = 0x3000
	lengthMask   = 0x0fff
	skipWorktree = 0x4000 // of extended
)

var (
	be       = binary.BigEndian
	errIndex = errors.New("it is damaged")
)

func decodeIndex(data []byte, hash crypto.Hash) (*index, error) {
	const head, maxName = 12, 4096
	if len(data) < head+hash.Size() || string(data[:4]) != "DIRC" || be.Uint32(data[4:]) < 2 || be.Uint32(data[4:]) > 4 {
		return nil, errIndex
	}
	x, rest, compressed := &index{hash: hash}, data[head:len(data)-hash.Size()], be.Uint32(data[4:]) == 4
	// In version 4, each entry of a few bytes can repeat the whole of the last name.
	last, room := "", 16*len(data)
	for range be.Uint32(data[8:]) {
		e, size := decodeEntry(rest, statSize+hash.Size(), compressed, last)
		if size == 0 || size > len(rest) {
			return nil, errIndex
		}
		if room -= len(e.name); room < 0 || len(e.name) > maxName {
			return nil, errors.New("its names are too long")
		}
		x.entries, last, rest = append(x.entries, e), e.name, rest[size:]
	}
	for len(rest) > 0 {
		if len(rest) < 8 || uint64(be.Uint32(rest[4:])) > uint64(len(rest)-8) {
			return nil, errIndex
		}
		name, body := string(rest[:4]), rest[8:][:be.Uint32(rest[4:])]
		switch {
		case name == "link":
			x.link = body
		case name == "sdir":
			x.sparse = true
		case name[0] < 'A' || name[0] > 'Z': // the others are optional
			return nil, fmt.Errorf("it has the unknown extension %q", name)
		}
		rest = rest[8+len(body):]
	}
	return x, nil
}

// decodeEntry returns the entry at the start of b, and its size, which is 0 if it is malformed.
func decodeEntry(b []byte, fixed int, compressed bool, last string) (e indexEntry, size int) {
	if len(b) < fixed+4 {
		return e, 0
	}
	e.stat, e.flags, size = b[:fixed], be.Uint16(b[fixed:]), fixed+2
	if e.flags&hasExtended != 0 {
		e.extended, size = be.Uint16(b[size:]), size+2
	}
	if compressed {
		drop := -1 // from the end of the last name
		for more := true; more; size++ {
			if size == len(b) {
				return e, 0
			}
			if drop, more = (drop+1)<<7|int(b[size]&0x7f), b[size]&0x80 != 0; drop > len(last) {
				return e, 0
			}
		}
		e.name = last[:len(last)-drop]
	}
	own, _, whole := bytes.Cut(b[size:], []byte{0})
	if !whole {
		return e, 0
	}
	e.name, size = e.name+string(own), size+len(own)+1
	if !compressed {
		size += -size & 7
	}
	return e, size
}

// join makes a split index whole. Its first entries replace some of the shared
// index's, whose names they keep, and the rest are new.
func (x *index) join(shared *index) error {
	deleted, rest := decodeBitmap(x.link[x.hash.Size():], len(shared.entries))
	replaced, _ := decodeBitmap(rest, len(shared.entries))
	if deleted == nil || replaced == nil {
		return errIndex
	}
	var whole []indexEntry
	for i, e := range shared.entries {
		if replaced[i] {
			if len(x.entries) == 0 {
				return errIndex
			}
			x.entries[0].name = e.name
			e, x.entries = x.entries[0], x.entries[1:]
		}
		if !deleted[i] {
			whole = append(whole, e)
		}
	}
	x.entries, x.link = append(whole, x.entries...), nil
	return nil
}

// decodeBitmap reads n bits in the EWAH format, and returns what follows them. Both are nil if it is malformed.
func decodeBitmap(b []byte, n int) (bits []bool, rest []byte) {
	const head, tail = 8, 4
	if len(b) < head+tail || uint64(be.Uint32(b[4:])) > uint64(len(b)-head-tail)/8 {
		return nil, nil
	}
	words := b[head:][:8*int(be.Uint32(b[4:]))]
	bits, rest = make([]bool, 0, n), b[head+len(words)+tail:]
	add := func(word, times uint64) {
		for i := uint64(0); i < 64*times && len(bits) < n; i++ {
			bits = append(bits, word>>(i%64)&1 != 0)
		}
	}
	for literals := uint64(0); len(words) > 0; words = words[8:] {
		if word := be.Uint64(words); literals > 0 {
			add(word, 1)
			literals--
		} else { // a bit, how many words of it there are, and how many literal words follow
			add(-(word & 1), word>>1&0xffffffff)
			literals = word >> 33
		}
	}
	return bits[:n], rest
}

// encode writes x in version 3.
func (x *index) encode() []byte {
	slices.SortStableFunc(x.entries, func(a, b indexEntry) int {
		return cmp.Or(strings.Compare(a.name, b.name), cmp.Compare(a.flags&stageMask, b.flags&stageMask))
	})
	b := be.AppendUint32(be.AppendUint32([]byte("DIRC"), 3), uint32(len(x.entries)))
	for _, e := range x.entries {
		start, flags := len(b), e.flags&^(hasExtended|lengthMask)|uint16(min(len(e.name), lengthMask))
		if b = append(b, e.stat...); e.extended == 0 {
			b = be.AppendUint16(b, flags)
		} else {
			b = be.AppendUint16(be.AppendUint16(b, flags|hasExtended), e.extended)
		}
		b = append(b, e.name...)
		b = append(b, make([]byte, 8-(len(b)-start)%8)...)
	}
	if x.sparse {
		b = append(b, "sdir\x00\x00\x00\x00"...)
	}
	sum := x.hash.New()
	sum.Write(b)
	return sum.Sum(b)
}

// add tracks a file by its mode, size and object alone.
func (x *index) add(name string, mode, size uint32, object []byte) {
	stat := make([]byte, statSize)
	be.PutUint32(stat[24:], mode)
	be.PutUint32(stat[36:], size)
	x.entries = append(x.entries, indexEntry{stat: append(stat, object...), name: name})
}
