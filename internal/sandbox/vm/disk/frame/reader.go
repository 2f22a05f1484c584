package frame

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
)

// A Reader reads a disk that a hostile guest may have written. It uses a fixed
// amount of memory. Every name that it returns is relative and free of "." and
// "..". That of a file, folder or link is new, and lies in a Folder already returned.
type Reader struct {
	disk     io.ReaderAt
	size     int64
	buffer   *bufio.Reader
	at, left int64 // the offset of the buffer's next byte, and the content not yet read

	entries, chunks int
	sections        map[string]*place
	last            Record
	end             End
}

// A place is the last entry of a section.
type place struct {
	path   []string
	folder bool
}

// NewReader returns a Reader for a disk of size bytes.
func NewReader(disk io.ReaderAt, size int64) *Reader {
	return &Reader{disk: disk, size: size, buffer: bufio.NewReaderSize(io.NewSectionReader(disk, 0, size), 64<<10), sections: map[string]*place{}}
}

// NewStreamReader returns a Reader of frames as they arrive. All of each record's content must be read.
func NewStreamReader(r io.Reader) *Reader { return NewReader(inOrder{r}, math.MaxInt64) }

type inOrder struct{ io.Reader }

func (r inOrder) ReadAt(p []byte, _ int64) (int, error) { return r.Read(p) }

// Next skips to the next record, whose content Read then yields. At the End it
// returns io.EOF. What is wrong with the disk is ErrUnfinished, ErrMalformed or ErrFull.
func (r *Reader) Next() (Record, error) {
	if err := r.advance(); err != nil {
		return Record{}, err
	}
	head, err := r.take(headerSize)
	if err != nil {
		return Record{}, err
	}
	if head[0] == 0 {
		return Record{}, ErrUnfinished
	}
	names, err := r.take(int64(head[1]) + int64(binary.LittleEndian.Uint16(head[2:])))
	if err != nil {
		return Record{}, err
	}
	size := binary.LittleEndian.Uint64(head[4:])
	if size > uint64(r.size-r.at) {
		return Record{}, malformed("a record claims %d bytes, more than the disk holds", size)
	}
	record := Record{Kind: Kind(head[0]), Section: string(names[:head[1]]), Name: string(names[head[1]:]), Size: int64(size)}
	if record.Kind == end {
		return Record{}, r.finish(record)
	}
	if err := r.check(record); err != nil {
		return Record{}, err
	}
	r.left, r.last = record.Size, record
	return record, nil
}

// Read reads the content of the current record.
func (r *Reader) Read(p []byte) (int, error) {
	if r.left == 0 {
		return 0, io.EOF
	}
	n, err := r.buffer.Read(p[:min(int64(len(p)), r.left)])
	r.at, r.left = r.at+int64(n), r.left-int64(n)
	if errors.Is(err, io.EOF) {
		err = ErrUnfinished
	}
	return n, err
}

// End returns the closing record, once Next has returned io.EOF.
func (r *Reader) End() End { return r.end }

// advance moves to the start of a record.
func (r *Reader) advance() error {
	if r.at == 0 {
		start, err := r.take(int64(len(magic) + 1))
		switch {
		case err != nil:
			return err
		case strings.Trim(string(start), "\x00") == "":
			return ErrUnfinished
		case string(start[:len(magic)]) != magic:
			return malformed("it does not start as one")
		case start[len(magic)] != version:
			return malformed("it is of version %d, and this Cordon reads version %d", start[len(magic)], version)
		}
	}
	r.at += r.left
	if r.left <= int64(r.buffer.Buffered()) {
		_, _ = r.buffer.Discard(int(r.left))
	} else {
		r.buffer.Reset(io.NewSectionReader(r.disk, r.at, r.size-r.at))
	}
	r.left = 0
	return nil
}

func (r *Reader) take(n int64) ([]byte, error) {
	data := make([]byte, n)
	_, err := io.ReadFull(r.buffer, data)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = ErrUnfinished
	}
	r.at += n
	return data, err
}

func (r *Reader) finish(record Record) error {
	if record.Section+record.Name != "" || record.Size < endSize || record.Size > endSize+maxError {
		return malformed("its closing record is not one")
	}
	content, err := r.take(record.Size)
	if err != nil {
		return err
	}
	if content[endSize-1] != 0 {
		return fmt.Errorf("%w for the output disk", ErrFull)
	}
	r.end = End{Status: int(int32(binary.LittleEndian.Uint32(content))), Error: string(content[endSize:])}
	return io.EOF
}

func (r *Reader) check(record Record) error {
	if r.sections[record.Section] == nil {
		if len(r.sections) == maxSections {
			return malformed("it has more than %d sections", maxSections)
		}
		r.sections[record.Section] = &place{folder: true}
	}
	var fits bool
	switch record.Kind {
	case Chunk:
		if record.Name != "" || record.Size == 0 {
			return malformed("a piece of a stream is named or empty")
		}
		if r.chunks++; r.chunks > maxChunks {
			return fmt.Errorf("%w: its streams come in more than %d pieces", ErrFull, maxChunks)
		}
		return nil
	case Time:
		if record.Name != "" || record.Size != timeSize || record.Section != r.last.Section || r.last.Kind != File && r.last.Kind != Executable {
			return malformed("it has a time that is not a file's")
		}
		return nil
	case File, Executable:
		fits = true
	case Link:
		fits = record.Size > 0 && record.Size <= MaxPath
	case Folder, Special, SetID, TooDeep, Ref, NoRoom, Unreadable, TooMany:
		fits = record.Size == 0
	default:
		return malformed("it has a record of unknown kind %#x", byte(record.Kind))
	}
	if !fits {
		return malformed("%.80q cannot have %d bytes", record.Name, record.Size)
	}
	if r.entries++; r.entries > MaxEntries {
		return fmt.Errorf("%w: it has more than %d files and folders", ErrFull, MaxEntries)
	}
	path, err := split(record.Name)
	if err != nil || record.Kind.isNote() {
		return err
	}
	return r.sections[record.Section].move(path, record)
}

func split(name string) ([]string, error) {
	if !Fits(name) {
		return nil, fmt.Errorf("%w: %.80q… is deeper than %d folders or longer than %d bytes", ErrFull, name, MaxDepth, MaxPath)
	}
	path := strings.Split(name, "/")
	for _, part := range path {
		if !IsName(part) {
			return nil, malformed("%.80q is not a plain relative path", name)
		}
	}
	return path, nil
}

// Fits reports whether a path is within MaxPath and MaxDepth.
func Fits(name string) bool { return len(name) <= MaxPath && strings.Count(name, "/") < MaxDepth }

// IsName reports whether s can name an entry of a folder.
func IsName(s string) bool {
	return s != "" && s != "." && s != ".." && len(s) <= MaxName && !strings.ContainsAny(s, "/\x00")
}

// move checks that path may follow the last entry, and makes it the last.
func (p *place) move(path []string, record Record) error {
	depth, open := len(path)-1, len(p.path)
	if !p.folder {
		open--
	}
	for i := range depth {
		if i >= open || path[i] != p.path[i] {
			return malformed("%.80q is not in a folder of the output", record.Name)
		}
	}
	if depth < len(p.path) && path[depth] <= p.path[depth] {
		return malformed("%.80q is repeated or out of order", record.Name)
	}
	p.path, p.folder = path, record.Kind == Folder
	return nil
}

func malformed(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrMalformed, fmt.Sprintf(format, args...))
}
