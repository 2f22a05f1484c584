package frame

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"sync"
)

// A Writer fills an output disk from its start. It is safe for concurrent use.
// It keeps room for the End, so call Close whatever else has failed.
type Writer struct {
	mu   sync.Mutex
	w    *bufio.Writer // it remembers the first error
	room int64
	full bool

	salvage *Salvage // nil if any entry that cannot be written is an error
	entries int
	used    int64 // of the limit on files and the command's streams
}

// NewWriter returns a Writer for a disk of size bytes.
func NewWriter(disk io.Writer, size int64) *Writer {
	w := &Writer{w: bufio.NewWriterSize(struct{ io.Writer }{disk}, 1<<20), room: size - int64(len(magic)+1+headerSize+endSize+maxError)}
	_, _ = w.w.Write(append([]byte(magic), version))
	return w
}

// Add writes one record, with r.Size bytes of content. Its name and order are
// for the Reader to judge. If it does not fit, the error is ErrFull, here and on the host.
func (w *Writer) Add(r Record, content io.Reader) error {
	if len(r.Section) > 0xff || len(r.Name) > 0xffff || r.Size < 0 {
		return fmt.Errorf("%.80q cannot be written as a record", r.Name)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.salvage != nil && r.Kind != Chunk {
		if w.entries >= MaxEntries {
			return nil
		}
		if r.Kind != Time {
			w.entries++
		}
		if w.entries == MaxEntries {
			r = Record{Kind: TooMany, Section: r.Section, Name: r.Name}
		}
	}
	if r.Kind != Time && (r.Kind != Chunk || r.Section == Stdout || r.Section == Stderr) {
		w.used += r.Size
	}
	room := w.room - int64(headerSize+len(r.Section)+len(r.Name))
	if w.full = w.full || r.Size > room; w.full {
		return ErrFull
	}
	w.room = room - r.Size
	return w.write(r, content)
}

func (w *Writer) write(r Record, content io.Reader) error {
	head := []byte{byte(r.Kind), byte(len(r.Section))}
	head = binary.LittleEndian.AppendUint16(head, uint16(len(r.Name)))
	head = binary.LittleEndian.AppendUint64(head, uint64(r.Size))
	if _, err := w.w.Write(append(head, r.Section+r.Name...)); err != nil || r.Size == 0 {
		return err
	}
	n, err := io.CopyN(w.w, content, r.Size)
	if err != nil {
		_, _ = io.CopyN(w.w, zeros{}, r.Size-n) // so that the End, which tells of the error, is found
		return fmt.Errorf("%s: %w", path.Join(r.Section, r.Name), err)
	}
	return nil
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

// Stream returns a writer that appends to a section of plain bytes, such as Stdout.
func (w *Writer) Stream(section string) io.Writer { return stream{w, section} }

type stream struct {
	w       *Writer
	section string
}

func (s stream) Write(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	if err := s.w.Add(Record{Kind: Chunk, Section: s.section, Size: int64(len(p))}, strings.NewReader(string(p))); err != nil {
		return 0, err
	}
	return len(p), nil
}

// Close writes the End and flushes. The caller still has to sync the disk.
func (w *Writer) Close(e End) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	content := append(binary.LittleEndian.AppendUint32(nil, uint32(e.Status)), 0)
	if w.full {
		content[endSize-1] = 1
	}
	w.full = true // nothing may follow
	content = append(content, e.Error[:min(len(e.Error), maxError)]...)
	return errors.Join(w.write(Record{Kind: end, Size: int64(len(content))}, strings.NewReader(string(content))), w.w.Flush())
}
