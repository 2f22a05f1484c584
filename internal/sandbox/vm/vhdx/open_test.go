package vhdx

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
)

// An image is the bytes of a VHDX that Write made.
type image []byte

func (s sample) image(tb testing.TB) image {
	tb.Helper()
	_, file := s.vhdx(tb)
	b, err := os.ReadFile(file.Name())
	must(tb, err)
	return b
}

func (m image) open() (*Disk, error) { return Open(bytes.NewReader(m), int64(len(m))) }

func (m image) resum() {
	for i := range 2 {
		for _, b := range [][]byte{m[headerOffsets[i]:][:headerSize], m[regionTableOffsets[i]:][:tableSize]} {
			le.PutUint32(b[4:], checksum(b))
		}
	}
}

// A patch writes a value at an offset.
type patch struct {
	at    int64
	value any
}

// Offsets in an image. The second header is the current one.
const (
	oldHeader, newHeader = 64 * kib, 128 * kib
	regionsAt            = 192 * kib
	itemsAt              = metadataOffset + 32
	valuesAt             = metadataOffset + tableSize
	firstBlock           = 4 * mib
)

func inRegionTables(at int64, value any) []patch {
	return []patch{{regionsAt + at, value}, {regionsAt + tableSize + at, value}}
}

func addRegion(r region) []patch {
	return slices.Concat(inRegionTables(8, uint32(3)), inRegionTables(16+2*32, r))
}
func addItem(it item) []patch { return []patch{{metadataOffset + 10, uint16(6)}, {itemsAt + 5*32, it}} }
func setEntry(i int64, entry uint64) []patch {
	return []patch{{blockTableOffset + i*entrySize, entry}}
}

// patched returns a copy with right checksums, and a spare MiB at its end.
func (m image) patched(patches []patch) image {
	m = slices.Concat(m, make(image, mib))
	for _, p := range patches {
		put(m[p.at:], p.value)
	}
	m.resum()
	return m
}

func wantRefusal(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

func TestOpenRefuses(t *testing.T) {
	good, unknown := chunks.image(t), guid{A: 0xabc}
	spare := uint64(len(good))
	for name, c := range map[string]struct {
		patches []patch
		want    string
	}{
		"another format":        {[]patch{{0, []byte("conectix")}}, `"vhdxfile" is missing`},
		"another version":       {[]patch{{newHeader + 66, uint16(2)}}, "version is 2"},
		"rival headers":         {[]patch{{oldHeader + 8, uint64(2)}, {oldHeader + 16, unknown}}, "headers differ"},
		"rival region tables":   {[]patch{{regionsAt + 8, uint32(1)}}, "region tables differ"},
		"a parent flag":         {[]patch{{valuesAt + 4, uint32(hasParent)}}, "parent disk"},
		"a parent locator":      {addItem(item{ID: parentItem}), "parent disk"},
		"a sector bitmap":       {setEntry(4096, spare|statePresent), "parent disk"},
		"a partial block":       {setEntry(1, spare|7), "state 7"},
		"an unknown state":      {setEntry(1, spare|4), "state 4"},
		"a pending log":         {[]patch{{newHeader + 48, unknown}}, "pending writes"},
		"a log in header one":   {[]patch{{oldHeader + 8, uint64(3)}, {oldHeader + 48, unknown}}, "pending writes"},
		"a log outside":         {[]patch{{newHeader + 72, spare + mib}}, "the log lies outside"},
		"a table outside":       {inRegionTables(16+16, spare+mib), "the block table lies outside"},
		"a table too long":      {inRegionTables(16+24, uint32(1<<31)), "the block table lies outside"},
		"metadata outside":      {inRegionTables(48+16, uint64(1<<64-mib)), "the metadata lies outside"},
		"a block outside":       {setEntry(1, spare+mib|statePresent), "a block lies outside"},
		"a block that wraps":    {setEntry(1, 1<<64-mib|statePresent), "a block lies outside"},
		"an item outside":       {[]patch{{itemsAt + 16, uint32(mib - 4)}}, "outside the room"},
		"an item in its table":  {[]patch{{itemsAt + 16, uint32(8)}}, "outside the room"},
		"a block misaligned":    {setEntry(1, firstBlock+512|statePresent), "not aligned"},
		"a block twice":         {setEntry(1, firstBlock|statePresent), "a block overlaps a block"},
		"a block many times":    {[]patch{{blockTableOffset, slices.Repeat([]uint64{firstBlock | statePresent}, 4096)}}, "more than the file has room for"},
		"blocks too large":      {[]patch{{valuesAt, uint32(2 * mib)}, {valuesAt + 8, uint64(4 * mib)}, {blockTableOffset + 8, uint64(firstBlock + mib | statePresent)}}, "a block overlaps a block"},
		"a block on headers":    {setEntry(1, statePresent), "overlaps"},
		"a block on the log":    {setEntry(1, logOffset|statePresent), "overlaps"},
		"a block on its table":  {setEntry(1, blockTableOffset|statePresent), "overlaps"},
		"a log on metadata":     {[]patch{{newHeader + 68, uint32(2 * mib)}}, "the log overlaps the metadata"},
		"regions that overlap":  {addRegion(region{unknown, metadataOffset, mib, 0}), "overlaps"},
		"an empty region":       {addRegion(region{unknown, spare, 0, 0}), "is empty"},
		"a required region":     {addRegion(region{unknown, spare, mib, regionRequired}), "unknown region 00000abc"},
		"a region twice":        {addRegion(region{blockTableRegion, spare, mib, 0}), "twice"},
		"a region missing":      {inRegionTables(8, uint32(1)), "lacks a block table or metadata"},
		"too many regions":      {inRegionTables(8, uint32(maxEntries+1)), "too many regions"},
		"a required item":       {addItem(item{ID: unknown, Flags: itemRequired}), "unknown metadata item 00000abc"},
		"a user's item":         {addItem(item{ID: sizeItem, Flags: itemRequired | itemOfUser}), "unknown metadata item"},
		"an item twice":         {addItem(item{ID: sizeItem, Offset: tableSize, Length: 8}), "twice"},
		"an item missing":       {[]patch{{metadataOffset + 10, uint16(4)}}, "lacks a metadata item"},
		"an item too long":      {[]patch{{itemsAt + 20, uint32(9)}}, "wrong length"},
		"too many items":        {[]patch{{metadataOffset + 10, uint16(maxEntries + 1)}}, "too many metadata items"},
		"no block size":         {[]patch{{valuesAt, uint32(0)}}, "block size"},
		"an odd block size":     {[]patch{{valuesAt, uint32(3 * mib)}}, "block size"},
		"a huge block size":     {[]patch{{valuesAt, uint32(512 * mib)}}, "block size"},
		"no size":               {[]patch{{valuesAt + 8, uint64(0)}}, "a disk of 0 bytes"},
		"an odd size":           {[]patch{{valuesAt + 8, uint64(513)}}, "whole sectors"},
		"a huge size":           {[]patch{{valuesAt + 8, uint64(1 << 63)}}, "at most 4 TiB"},
		"a size past its table": {[]patch{{valuesAt + 8, uint64(maxSize)}}, "too short"},
		"large sectors":         {[]patch{{valuesAt + 32, uint32(4096)}}, "sectors have 4096"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := good.patched(c.patches).open()
			wantRefusal(t, err, c.want)
		})
	}
}

func TestOpenRefusesABadChecksum(t *testing.T) {
	m := small.image(t)
	for _, at := range append(headerOffsets[:], regionTableOffsets[:]...) {
		m[at+headerSize-1]++
		_, err := m.open()
		wantRefusal(t, err, "checksum")
		m[at+headerSize-1]--
	}
}

func TestAFileCutShortIsNeverAShortDisk(t *testing.T) {
	m := small.image(t)
	for _, size := range []int{0, 8, mib, firstBlock, len(m) - mib + 511} {
		_, err := m[:size].open()
		wantRefusal(t, err, "outside the file")
	}
	d, err := Open(bytes.NewReader(m[:firstBlock]), int64(len(m)))
	must(t, err)
	_, err = d.ReadAt(make([]byte, 1), 0)
	for _, err := range []error{err, d.CopyTo(t.Context(), new(counter))} {
		if !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("got %v", err)
		}
	}
}

func TestOpenPassesOverWhatIsOptionalOrStale(t *testing.T) {
	good, unknown := small.image(t), guid{A: 0xabc}
	d, err := good.patched(slices.Concat(
		addRegion(region{unknown, uint64(len(good)), mib, 0}),
		addItem(item{ID: unknown}),
		[]patch{{oldHeader + 48, unknown}},
		setEntry(0, firstBlock|stateUnmapped),
	)).open()
	must(t, err)
	b := []byte{1, 1, 1, 1}
	if _, err := d.ReadAt(b, 0); err != nil || !isZero(b) {
		t.Errorf("an unmapped block reads as %v, %v", b, err)
	}
}

// A counter counts the bytes written to it.
type counter struct{ bytes, end int64 }

func (c *counter) WriteAt(p []byte, at int64) (int, error) {
	c.bytes, c.end = c.bytes+int64(len(p)), max(c.end, at+int64(len(p)))
	return len(p), nil
}

func TestCostFollowsDataAndNotSize(t *testing.T) {
	raw, file := sample{256 << 30, []int64{200 << 30}}.raw(t), blank(t, 0)
	_, err := raw.WriteAt(make([]byte, 3*mib), 0)
	must(t, err)
	if at, err := nextData(raw, 64*mib, 256<<30); at != 200<<30 || err != nil {
		t.Fatalf("the hole ends at %d, %v", at, err)
	}
	must(t, Write(t.Context(), file, raw))
	if got, want := sizeOf(t, file), int64(blockTableOffset+3*mib+mib); got != want {
		t.Errorf("the file has %d bytes, not the %d of its tables and one block", got, want)
	}
	d, err := Open(file, sizeOf(t, file))
	must(t, err)
	var c counter
	must(t, d.CopyTo(t.Context(), &c))
	if want := (counter{64 * kib, 200<<30 + 64*kib}); c != want {
		t.Errorf("CopyTo wrote %+v, not %+v", c, want)
	}
}

func TestWriteRefuses(t *testing.T) {
	wantRefusal(t, Write(t.Context(), blank(t, 0), blank(t, 0)), "a disk of 0 bytes")
	wantRefusal(t, Write(t.Context(), blank(t, 0), blank(t, 513)), "whole sectors")
	wantRefusal(t, Write(t.Context(), blank(t, 0), blank(t, maxSize+512)), "at most 4 TiB")
	wantRefusal(t, Write(t.Context(), blank(t, 1), blank(t, 512)), "not empty")
}

func TestCopyingEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	d, err := small.image(t).open()
	must(t, err)
	for _, err := range []error{d.CopyTo(ctx, new(counter)), Write(ctx, blank(t, 0), small.raw(t))} {
		if !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	}
}

// FuzzOpen lays its input over the structures of a good file, and mends the checksums.
func FuzzOpen(f *testing.F) {
	m := small.image(f)
	const n = 256
	f.Add([]byte(m[newHeader:][:n]), []byte(m[regionsAt:][:n]), []byte(m[metadataOffset:][:n]), []byte(m[valuesAt:][:n]), []byte(m[blockTableOffset:][:n]), uint32(0))
	f.Fuzz(func(t *testing.T, header, regions, items, values, table []byte, cut uint32) {
		for at, b := range map[int][]byte{newHeader: header, regionsAt: regions, regionsAt + tableSize: regions, metadataOffset: items, valuesAt: values, blockTableOffset: table} {
			clear(m[at:][:n])
			copy(m[at:][:n], b)
		}
		m.resum()
		file := m[:len(m)-int(cut%uint32(len(m)))]
		d, err := file.open()
		if err != nil {
			return
		}
		var c counter
		must(t, d.CopyTo(t.Context(), &c))
		if c.bytes > int64(len(file)) || c.end > d.Size() {
			t.Errorf("CopyTo wrote %+v, from a file of %d bytes and a disk of %d", c, len(file), d.Size())
		}
		if n, err := d.ReadAt(make([]byte, 2), d.Size()-1); n != 1 || !errors.Is(err, io.EOF) {
			t.Errorf("the last byte: %d, %v", n, err)
		}
	})
}
