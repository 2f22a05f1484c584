// Package gitobject takes commits from a git repository that cannot be trusted.
// It reads only what one commit leads to, checks that within limits, and packs
// it anew. It never runs git, and passes on no file of the other repository.
//
// The pack reader is our own, since go-git's sets no limit on its work, and
// reads one kind of hash in a build.
package gitobject

import (
	"bufio"
	"bytes"
	"compress/zlib"
	"context"
	"crypto"
	_ "crypto/sha256" // for repositories that use it
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/hash"

	"example.com/cordon/internal/text"
)

// The limits, which docs/guides/work.md states.
const (
	maxCommits = 10_000
	maxParents = 16
	maxCommit  = 1 << 20   // bytes in a commit
	maxTree    = 16 << 20  // bytes in a tree
	maxObject  = 128 << 20 // bytes in any object, or delta
	maxChanges = 500_000   // paths that change, counted in each commit
	maxContent = 1 << 30   // bytes in the files at those paths
	maxHeld    = 128 << 20 // bytes in the commits, the trees and those paths, which stay in memory
	maxEntries = 2_000_000 // in all the trees that are read
	maxDepth   = 128       // names in a path
	maxPath    = 4095      // bytes in a path, or in a link's target
	maxName    = 255
	maxPacks   = 1024
	maxDeltas  = 4095    // in one chain, which is git's own limit
	maxWork    = 4 << 30 // bytes that are read, inflated or built from deltas
	stepCost   = 1 << 10 // what a look-up counts as
)

// An ID is the hash of an object, as raw bytes.
type ID string

func (id ID) String() string { return hex.EncodeToString([]byte(id)) }

// ParseID reads an ID in hexadecimal.
func ParseID(h crypto.Hash, s string) (ID, error) {
	raw, err := hex.DecodeString(s)
	if err != nil || len(raw) != h.Size() {
		return "", fmt.Errorf("%.80q is not the ID of an object", s)
	}
	return ID(raw), nil
}

// A kind is a type of object, numbered as in a pack.
type kind byte

const (
	commitKind kind = 1 + iota
	treeKind
	blobKind
	offsetDelta kind = 6
	idDelta     kind = 7
)

var kindNames = []string{commitKind: "commit", treeKind: "tree", blobKind: "blob"}

type object struct {
	kind kind
	data []byte
}

func (o object) id(h crypto.Hash) ID {
	sum := hash.New(h) // whose SHA-1 gives another sum for data that is built to collide
	fmt.Fprintf(sum, "%s %d\x00", kindNames[o.kind], len(o.data))
	_, _ = sum.Write(o.data)
	return ID(sum.Sum(nil))
}

var (
	errDamaged = errors.New("it is damaged")
	errMissing = errors.New("it is missing")
)

// A meter counts work against maxWork.
type meter struct {
	ctx  context.Context
	used int64
}

func (m *meter) spend(n int64) error {
	if m.used += n; m.used > maxWork {
		return fmt.Errorf("the commits take more than %s of reading", text.Size(maxWork))
	}
	return m.ctx.Err()
}

// room returns an empty buffer for an object that claims to have size bytes.
func (m *meter) room(size uint64) ([]byte, error) {
	if size > maxObject {
		return nil, fmt.Errorf("it is larger than %s", text.Size(maxObject))
	}
	if err := m.spend(stepCost + int64(size)); err != nil {
		return nil, err
	}
	return make([]byte, 0, size), nil
}

// rest reads all that is left of r, which must be size bytes.
func (m *meter) rest(r io.Reader, size uint64) ([]byte, error) {
	data, err := m.room(size)
	if err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(r, data[:size]); err != nil {
		return nil, err
	}
	if _, err := io.ReadFull(r, make([]byte, 1)); !errors.Is(err, io.EOF) {
		return nil, errDamaged
	}
	return data[:size], nil
}

// A metered reader counts its input, since a compressed stream can be long and yield nothing.
type metered struct {
	io.Reader
	*meter
}

func (r metered) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if over := r.spend(int64(n)); over != nil {
		return 0, over
	}
	return n, err
}

// A Store is a set of objects, loose or in packs. Nothing in it need be as it claims.
type Store struct {
	hash  crypto.Hash
	root  *os.Root // nil if it is only a pack
	packs []pack
	files []*os.File
}

// Open opens a repository's objects folder. It follows no alternates.
func Open(h crypto.Hash, dir string) (*Store, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	s := &Store{hash: h, root: root}
	if err := s.openPacks(); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// OfPack returns the objects of one pack.
func OfPack(h crypto.Hash, data, index *io.SectionReader) *Store {
	return &Store{hash: h, packs: []pack{{h.Size(), data, index}}}
}

func (s *Store) openPacks() error {
	indexes, err := fs.Glob(s.root.FS(), "pack/*.idx")
	if len(indexes) > maxPacks {
		return fmt.Errorf("there are more than %d packs", maxPacks)
	}
	for _, name := range indexes {
		var parts []*io.SectionReader
		for _, name := range []string{strings.TrimSuffix(name, ".idx") + ".pack", name} {
			if size, ok := s.plain(name); ok {
				f, err := s.root.Open(name)
				if err != nil {
					return err
				}
				s.files, parts = append(s.files, f), append(parts, io.NewSectionReader(f, 0, size))
			}
		}
		if len(parts) == 2 { // git too passes over half a pair
			s.packs = append(s.packs, pack{s.hash.Size(), parts[0], parts[1]})
		}
	}
	return err
}

// Close releases the store's files.
func (s *Store) Close() {
	for _, f := range s.files {
		f.Close()
	}
	if s.root != nil {
		s.root.Close()
	}
}

// plain reports whether name is a regular file, and its size.
func (s *Store) plain(name string) (int64, bool) {
	if s.root == nil {
		return 0, false
	}
	info, err := s.root.Lstat(name)
	if err != nil {
		return 0, false
	}
	return info.Size(), info.Mode().IsRegular()
}

// read returns the object that hashes to id, or errMissing.
func (s *Store) read(m *meter, id ID) (object, error) {
	o, err := s.unverified(m, id)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || err == nil && o.id(s.hash) != id {
		return object{}, errDamaged
	}
	return o, err
}

func (s *Store) unverified(m *meter, id ID) (object, error) {
	name := id.String()[:2] + "/" + id.String()[2:]
	if _, ok := s.plain(name); ok {
		return s.loose(m, name)
	}
	for _, p := range s.packs {
		if at, err := p.find(m, id); err == nil {
			return p.read(m, at)
		} else if !errors.Is(err, errMissing) {
			return object{}, err
		}
	}
	return object{}, errMissing
}

func (s *Store) loose(m *meter, name string) (object, error) {
	f, err := s.root.Open(name)
	if err != nil {
		return object{}, err
	}
	defer f.Close()
	inflated, err := zlib.NewReader(metered{f, m})
	if err != nil {
		return object{}, err
	}
	r := bufio.NewReaderSize(inflated, 64)
	header, err := r.ReadSlice(0)
	if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
		return object{}, err
	}
	word, digits, _ := strings.Cut(string(bytes.TrimSuffix(header, []byte{0})), " ")
	k := slices.Index(kindNames, word)
	size, err := strconv.ParseUint(digits, 10, 64)
	if err != nil || k < int(commitKind) {
		return object{}, errDamaged
	}
	data, err := m.rest(r, size)
	return object{kind(k), data}, err
}
