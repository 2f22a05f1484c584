package gitobject

import (
	"bytes"
	"compress/zlib"
	"context"
	"crypto"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
)

// A forgery is a pack that is built by hand. What real git writes is tested in package worktree.
type forgery struct {
	data    []byte
	offsets map[ID]int
	zip     *zlib.Writer
}

func newForgery() *forgery {
	zip, _ := zlib.NewWriterLevel(nil, zlib.NoCompression)
	return &forgery{data: make([]byte, 12), offsets: map[ID]int{}, zip: zip}
}

// piece adds an entry that claims to be id and to have size bytes.
func (f *forgery) piece(id ID, k kind, size uint64, base string, body []byte) ID {
	f.offsets[id] = len(f.data)
	b := bytes.NewBuffer(append(append(f.data, pieceHeader(k, size)...), base...))
	f.zip.Reset(b)
	_, _ = f.zip.Write(body)
	_ = f.zip.Close()
	f.data = b.Bytes()
	return id
}

func (f *forgery) add(k kind, data string) ID {
	return f.piece(object{k, []byte(data)}.id(crypto.SHA1), k, uint64(len(data)), "", []byte(data))
}

func (f *forgery) commit(tree ID, parents ...ID) ID {
	c := commit{tree: tree, parents: parents, written: "1 +0000", committed: "1 +0000"}
	return f.add(commitKind, string(c.rewrite(Person{"a", "a"}, Person{"a", "a"}, nil).data))
}

// folder adds a tree with n entries that are all the same.
func (f *forgery) folder(n int, mode Mode, id ID) ID {
	var b strings.Builder
	for i := range n {
		fmt.Fprintf(&b, "%s %06d\x00%s", mode, i, string(id))
	}
	return f.add(treeKind, b.String())
}

func (f *forgery) file(id ID) ID { return f.commit(f.folder(1, File, id)) }

func section(b []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(b), 0, int64(len(b)))
}

func (f *forgery) index() []byte {
	ids, index := slices.Sorted(maps.Keys(f.offsets)), []byte(indexMagic)
	for first := range 256 {
		n, _ := slices.BinarySearchFunc(ids, first+1, func(id ID, next int) int { return int(id[0]) - next })
		index = be.AppendUint32(index, uint32(n))
	}
	for _, id := range ids {
		index = append(index, id...)
	}
	index = append(index, make([]byte, 4*len(ids))...)
	for _, id := range ids {
		index = be.AppendUint32(index, uint32(f.offsets[id]))
	}
	return index
}

func checkPack(ctx context.Context, data, index []byte, tip ID) error {
	_, err := Check(ctx, &Store{hash: crypto.SHA1}, OfPack(crypto.SHA1, section(data), section(index)), tip, func(Change) error { return nil })
	return err
}

// delta has a base of one byte.
func delta(to uint64, orders string) []byte {
	return append(binary.AppendUvarint(binary.AppendUvarint(nil, 1), to), orders...)
}

var forged = ID(strings.Repeat("f", 20))

func TestBombsAreRefused(t *testing.T) {
	onX := func(d []byte) func(*forgery) ID {
		return func(f *forgery) ID {
			return f.file(f.piece(forged, idDelta, uint64(len(d)), string(f.add(blobKind, "x")), d))
		}
	}
	for name, c := range map[string]struct {
		build func(*forgery) ID
		want  string
	}{
		"a huge file":       {func(f *forgery) ID { return f.file(f.piece(forged, blobKind, 1<<40, "", nil)) }, "larger than 128"},
		"more than it says": {func(f *forgery) ID { return f.file(f.piece(forged, blobKind, 1, "", make([]byte, 1<<20))) }, "damaged"},
		"another's ID":      {func(f *forgery) ID { return f.file(f.piece(forged, blobKind, 1, "", []byte("x"))) }, "damaged"},
		"a huge delta":      {onX(delta(1<<40, "\x90\x01")), "larger than 128"},
		"past the base":     {onX(delta(2, "\x90\x02")), "damaged"},
		"past the result":   {onX(delta(1, "\x90\x01\x90\x01")), "damaged"},
		"a delta on itself": {func(f *forgery) ID { return f.file(f.piece(forged, offsetDelta, 0, "\x00", nil)) }, "4095 deltas"},
		"before the pack":   {func(f *forgery) ID { return f.file(f.piece(forged, offsetDelta, 0, "\x7f", nil)) }, "damaged"},
		"a billion folders": {func(f *forgery) ID {
			id := f.add(treeKind, "")
			for range 9 {
				id = f.folder(10, Folder, id)
			}
			return f.commit(id)
		}, "more than 500000 paths"},
		"a huge commit": {func(f *forgery) ID { return f.add(commitKind, strings.Repeat("x", maxCommit+1)) }, "larger than 1"},
		"a huge tree":   {func(f *forgery) ID { return f.commit(f.add(treeKind, strings.Repeat("x", maxTree+1))) }, "larger than 16"},
		"a huge link": {func(f *forgery) ID {
			return f.commit(f.folder(1, Link, f.add(blobKind, strings.Repeat("x", maxPath+1))))
		}, "target is longer"},
		"many parents": {func(f *forgery) ID { return f.commit(forged, slices.Repeat([]ID{forged}, maxParents+1)...) }, "16 parents"},
		"many commits": {func(f *forgery) ID {
			empty := f.add(treeKind, "")
			id := f.commit(empty)
			for range maxCommits {
				id = f.commit(empty, id)
			}
			return id
		}, "10000 commits"},
	} {
		f := newForgery()
		tip := c.build(f)
		if err := checkPack(t.Context(), f.data, f.index(), tip); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

// These limits take seconds to reach, so the count starts near each.
func TestTotalsAreLimited(t *testing.T) {
	f := newForgery()
	tip := f.commit(f.folder(100, File, f.add(blobKind, strings.Repeat("x", 1000))))
	for want, h := range map[string]History{
		"change more than 1": {content: maxContent - 50_000},
		"take more than 128": {held: maxHeld - 3700}, // room for the commit and the tree, and not the paths
		"of reading":         {meter: meter{used: maxWork - 200_000}},
		"2000000 entries":    {entries: maxEntries - 99},
	} {
		h.known, h.offered, h.meter.ctx = &Store{hash: crypto.SHA1}, OfPack(crypto.SHA1, section(f.data), section(f.index())), t.Context()
		h.roots, h.objects, h.trees, h.allow = map[ID]ID{}, map[ID]bool{}, map[ID]tree{}, func(Change) error { return nil }
		if err := h.visit(tip); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := checkPack(ctx, f.data, f.index(), tip); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func sample() (*forgery, ID) {
	f, d := newForgery(), delta(2, "\x90\x01\x01y")
	id := object{blobKind, []byte("xy")}.id(crypto.SHA1)
	return f, f.file(f.piece(id, idDelta, uint64(len(d)), string(f.add(blobKind, "x")), d))
}

func TestDamageAnywhereIsAnError(t *testing.T) {
	f, tip := sample()
	index := f.index()
	if err := checkPack(t.Context(), f.data, index, tip); err != nil {
		t.Fatal(err)
	}
	for i := 12; i < len(f.data); i++ {
		flipped := slices.Clone(f.data)
		flipped[i] ^= 0xff
		if checkPack(t.Context(), flipped, index, tip) == nil || checkPack(t.Context(), f.data[:i], index, tip) == nil {
			t.Errorf("damage at %d was accepted", i)
		}
	}
	for i := range index {
		if checkPack(t.Context(), f.data, index[:i], tip) == nil {
			t.Errorf("an index of %d bytes was accepted", i)
		}
	}
}

func FuzzPack(f *testing.F) {
	good, tip := sample()
	f.Add(good.data, good.index())
	f.Fuzz(func(t *testing.T, data, index []byte) {
		o, err := OfPack(crypto.SHA1, section(data), section(index)).read(&meter{ctx: t.Context(), used: maxWork - 1<<24}, tip)
		if err == nil && o.id(crypto.SHA1) != tip {
			t.Error("read another object")
		}
	})
}
