package gitobject

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"maps"
	"slices"

	"github.com/go-git/go-git/v5/plumbing/hash"
)

// A Pack names what Write wrote: the last commit, and the checksum that git names a pack by.
type Pack struct{ Tip, Sum ID }

// Write writes a pack with no deltas, and its index. It has the new commits,
// rewritten under these names, and the new trees and blobs that they lead to.
func (h *History) Write(ctx context.Context, data, index io.Writer, author, committer Person) (Pack, error) {
	algorithm := h.known.hash
	renamed, commits := map[ID]ID{h.tip: h.tip}, map[ID]object{}
	for _, c := range h.commits {
		o := c.rewrite(author, committer, renamed)
		renamed[c.id] = o.id(algorithm)
		commits[renamed[c.id]] = o
	}
	ids := slices.AppendSeq(slices.Collect(maps.Keys(commits)), maps.Keys(h.objects))
	slices.Sort(ids)

	// A bufio.Writer keeps its first error for Flush.
	sum, m := hash.New(algorithm), &meter{ctx: ctx}
	out := bufio.NewWriter(io.MultiWriter(data, sum))
	at, _ := out.Write(be.AppendUint32([]byte("PACK\x00\x00\x00\x02"), uint32(len(ids))))
	var counts [256]uint32
	var names, checksums, offsets []byte
	var packed bytes.Buffer
	deflater := zlib.NewWriter(nil)
	for _, id := range ids {
		o, ok := commits[id]
		if !ok {
			var err error
			if o, err = h.offered.read(m, id); err != nil {
				return Pack{}, err
			}
		}
		packed.Reset()
		packed.Write(pieceHeader(o.kind, uint64(len(o.data))))
		deflater.Reset(&packed)
		_, _ = deflater.Write(o.data) // to memory
		_ = deflater.Close()
		for first := int(id[0]); first < len(counts); first++ {
			counts[first]++
		}
		if int64(at) >= longOffset { // which is twice maxContent
			return Pack{}, errors.New("the pack is too large")
		}
		names, checksums, offsets = append(names, id...), be.AppendUint32(checksums, crc32.ChecksumIEEE(packed.Bytes())), be.AppendUint32(offsets, uint32(at))
		at += packed.Len()
		_, _ = out.Write(packed.Bytes())
	}
	if err := out.Flush(); err != nil {
		return Pack{}, err
	}
	name, table := sum.Sum(nil), []byte(indexMagic)
	for _, n := range counts {
		table = be.AppendUint32(table, n)
	}
	table = slices.Concat(table, names, checksums, offsets, name)
	sum.Reset()
	_, _ = sum.Write(table)
	_, errData := data.Write(name)
	_, errIndex := index.Write(sum.Sum(table))
	return Pack{renamed[h.tip], ID(name)}, errors.Join(errData, errIndex)
}

func pieceHeader(k kind, size uint64) []byte {
	first := byte(k)<<4 | byte(size&15)
	if size < 16 {
		return []byte{first}
	}
	return binary.AppendUvarint([]byte{first | 0x80}, size>>4)
}
