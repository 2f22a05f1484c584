package convert

import (
	"bytes"
	"encoding/binary"
	"io"
)

// A turn says how to read a stored picture to get upright rows.
type turn struct {
	columns   bool // its columns are the rows
	lastFirst bool // the last of them is the top
	backwards bool // each runs from right to left
}

// turns is indexed by EXIF's orientation.
var turns = [9]turn{
	2: {backwards: true},
	3: {lastFirst: true, backwards: true},
	4: {lastFirst: true},
	5: {columns: true},
	6: {columns: true, backwards: true},
	7: {columns: true, lastFirst: true, backwards: true},
	8: {columns: true, lastFirst: true},
}

// orientation reads a JPEG's EXIF segment. Anything else is upright already.
func orientation(r io.Reader) turn {
	const app1, startOfScan = 0xe1, 0xda
	var h [4]byte
	if _, err := io.ReadFull(r, h[:2]); err != nil || string(h[:2]) != "\xff\xd8" {
		return turn{}
	}
	for {
		if _, err := io.ReadFull(r, h[:]); err != nil || h[0] != 0xff || h[1] == startOfScan {
			return turn{}
		}
		segment := make([]byte, max(2, binary.BigEndian.Uint16(h[2:]))-2)
		if _, err := io.ReadFull(r, segment); err != nil {
			return turn{}
		}
		if tiff, ok := bytes.CutPrefix(segment, []byte("Exif\x00\x00")); ok && h[1] == app1 {
			return tiffOrientation(tiff)
		}
	}
}

func tiffOrientation(tiff []byte) turn {
	const tag, entrySize = 0x112, 12
	if len(tiff) < 8 {
		return turn{}
	}
	var order binary.ByteOrder = binary.BigEndian
	if tiff[0] == 'I' {
		order = binary.LittleEndian
	}
	at := int64(order.Uint32(tiff[4:]))
	if at+2 > int64(len(tiff)) {
		return turn{}
	}
	entries := tiff[at+2:]
	for n := order.Uint16(tiff[at:]); n > 0 && len(entries) >= entrySize; n, entries = n-1, entries[entrySize:] {
		if value := int(order.Uint16(entries[8:])); order.Uint16(entries) == tag && value < len(turns) {
			return turns[value]
		}
	}
	return turn{}
}
