// Package bundle reads and writes .cordon files: a contract and the blobs it names.
package bundle

import (
	"archive/zip"
	"bufio"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"os"
	"strings"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/text"
)

// Limits on a bundle. MaxSize holds for the file and for all that it unpacks to.
const (
	MaxBlob = 512 << 20
	MaxSize = 1 << 30
)

const (
	contractEntry = "contract.cbor"
	blobPrefix    = "blobs/sha256/"
)

// A Bundle is a checked contract, what follows from it, and exactly the blobs that it names, each
// verified. It is held in memory, so nothing can change after the check.
type Bundle struct {
	*flow.Analysis
	blobs map[digest.Digest][]byte
}

// New checks that blobs are exactly those that c names. The caller must not
// change their bytes afterwards.
func New(c *contract.Contract, blobs map[digest.Digest][]byte) (*Bundle, error) {
	return check(c, blobs, func(name digest.Digest) digest.Digest { return digest.Of(blobs[name]) })
}

// check is New, given the digest that each blob really has.
func check(c *contract.Contract, blobs map[digest.Digest][]byte, hash func(name digest.Digest) digest.Digest) (*Bundle, error) {
	size := len(c.Encoded())
	for _, d := range c.Blobs() {
		blob, ok := blobs[d]
		if !ok {
			return nil, errMissing(d)
		}
		if size += len(blob); len(blob) > MaxBlob || size > MaxSize {
			return nil, errTooLarge
		}
		if found := hash(d); found != d {
			return nil, fault.Refused("a blob is not the one that the contract names: want %s, found %s", d, found)
		}
	}
	if len(blobs) != len(c.Blobs()) {
		return nil, fault.Refused("the bundle holds a blob that the contract does not name")
	}
	analysis, err := flow.Analyze(c)
	if err != nil {
		return nil, fault.Invalid("%w", err)
	}
	return &Bundle{analysis, maps.Clone(blobs)}, nil
}

func errMissing(d digest.Digest) error {
	return fault.Refused("the blob %s, which the contract names, is missing", d)
}

var errTooLarge = fault.Invalid("larger than the limit of %s for a blob or %s for a bundle", text.Size(MaxBlob), text.Size(MaxSize))

// Blob returns a blob that the contract names. The caller must not change it.
func (b *Bundle) Blob(d digest.Digest) []byte { return b.blobs[d] }

// Write writes the bundle. The bytes depend on nothing but the contract: there
// are no dates, and no compression, whose output could change with its library.
func (b *Bundle) Write(w io.Writer) error {
	archive := zip.NewWriter(w)
	add := func(name string, data []byte) error {
		const version, firstOf1980 = 20, 0x21
		entry, err := archive.CreateRaw(&zip.FileHeader{
			Name: name, Method: zip.Store, CreatorVersion: version, ReaderVersion: version,
			ModifiedDate: firstOf1980, //nolint:staticcheck // CreateRaw writes this field, not Modified
			CRC32:        crc32.ChecksumIEEE(data), CompressedSize64: uint64(len(data)), UncompressedSize64: uint64(len(data)),
		})
		if err == nil {
			_, err = entry.Write(data)
		}
		return err
	}
	if err := add(contractEntry, b.Contract.Encoded()); err != nil {
		return err
	}
	for _, d := range b.Contract.Blobs() {
		if err := add(blobPrefix+d.Hex(), b.blobs[d]); err != nil {
			return err
		}
	}
	return archive.Close()
}

// Open reads and checks the bundle at path.
func Open(path string) (*Bundle, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, fault.Invalid("%w", err)
	}
	if !info.Mode().IsRegular() {
		return nil, fault.Invalid("%s is not a bundle file; make one with cordon build", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, fault.Invalid("%w", err)
	}
	defer f.Close()
	b, err := Read(f, info.Size())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return b, nil
}

// Read checks a bundle. What is no bundle at all is fault.ErrInvalid; one whose
// parts are not bound together as they must be is fault.ErrRefused.
func Read(r io.ReaderAt, size int64) (*Bundle, error) {
	if size > MaxSize+maxDirectory {
		return nil, errTooLarge
	}
	metered := &meter{r, maxDirectory}
	archive, err := zip.NewReader(metered, size)
	if err != nil {
		return nil, fault.Invalid("not a bundle: %w", err)
	}
	metered.left = 2 * MaxSize
	entries, err := list(archive)
	if err != nil {
		return nil, err
	}
	data, _, err := unpack(entries[contractEntry])
	if err != nil {
		return nil, err
	}
	delete(entries, contractEntry)
	c, err := contract.Decode(data)
	if err != nil {
		return nil, fault.Refused("%s: %w", contractEntry, err)
	}
	named := map[*zip.File]digest.Digest{}
	for _, d := range c.Blobs() {
		named[entries[blobPrefix+d.Hex()]] = d
	}
	if d, ok := named[nil]; ok {
		return nil, errMissing(d)
	}
	for _, entry := range archive.File {
		if entries[entry.Name] != nil && named[entry] == "" {
			return nil, fault.Refused("the bundle holds %.100q, which the contract does not name", entry.Name)
		}
	}
	// Only now that the names are right is anything large unpacked.
	blobs, found := map[digest.Digest][]byte{}, map[digest.Digest]digest.Digest{}
	for _, d := range c.Blobs() {
		if blobs[d], found[d], err = unpack(entries[blobPrefix+d.Hex()]); err != nil {
			return nil, err
		}
	}
	return check(c, blobs, func(name digest.Digest) digest.Digest { return found[name] })
}

// list returns the archive's files by name, having checked what they claim to unpack to.
func list(archive *zip.Reader) (map[string]*zip.File, error) {
	entries := map[string]*zip.File{}
	var total uint64
	for _, entry := range archive.File {
		size := entry.UncompressedSize64
		if strings.HasPrefix(blobPrefix, entry.Name) && strings.HasSuffix(entry.Name, "/") && size == 0 {
			continue // zip tools add the folders
		}
		if entries[entry.Name] != nil {
			return nil, fault.Refused("the bundle holds %.100q twice", entry.Name)
		}
		if total += size; size > MaxBlob || total > MaxSize {
			return nil, errTooLarge
		}
		entries[entry.Name] = entry
	}
	switch entry := entries[contractEntry]; {
	case entry == nil:
		return nil, fault.Invalid("not a bundle: it has no %s", contractEntry)
	case entry.UncompressedSize64 > contract.MaxEncoded:
		return nil, fault.Invalid("%s is larger than the limit of %s", contractEntry, text.Size(contract.MaxEncoded))
	}
	return entries, nil
}

func unpack(entry *zip.File) (data []byte, sum digest.Digest, err error) {
	data = make([]byte, entry.UncompressedSize64)
	r, err := entry.Open()
	if err == nil {
		defer r.Close()
		if sum, err = digest.Fill(data, r); err == nil {
			_, err = io.Copy(io.Discard, r) // checks the CRC, and fails at any byte past the size that the entry claimed
		}
	}
	if err != nil {
		return nil, "", fault.Refused("%.100q is damaged or was changed: %w", entry.Name, err)
	}
	return data, sum, nil
}

// maxDirectory bounds the zip's list of entries, which package zip reads whole.
const maxDirectory = 4 << 20

// A meter fails once more than left bytes have been asked of it.
type meter struct {
	io.ReaderAt
	left int64
}

func (m *meter) ReadAt(p []byte, off int64) (int, error) {
	if m.left -= int64(len(p)); m.left < 0 {
		return 0, errors.New("it has too many entries")
	}
	return m.ReaderAt.ReadAt(p, off)
}

// Save writes the bundle to path, whole or not at all.
func (b *Bundle) Save(path string) error {
	if err := store.CheckWritable(path); err != nil {
		return err
	}
	return store.Write(path, 0o644, func(f *os.File) error {
		w := bufio.NewWriter(f)
		return errors.Join(b.Write(w), w.Flush())
	})
}
