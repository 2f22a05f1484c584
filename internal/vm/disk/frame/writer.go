package frame

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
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

// Tree writes what the folder dir holds as a section. It follows no link in it.
func (w *Writer) Tree(section, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return w.folder(root, section, "")
}

func (w *Writer) folder(dir *os.Root, section, prefix string) error {
	entries, err := fs.ReadDir(dir.FS(), ".")
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := w.Entry(dir, entry, section, prefix); err != nil {
			return err
		}
	}
	return nil
}

// Entry writes an entry of dir with all that it holds. Its name in the section
// starts with prefix, which is empty or ends in a slash.
func (w *Writer) Entry(dir *os.Root, entry fs.DirEntry, section, prefix string) error {
	r := Record{Section: section, Name: prefix + entry.Name()}
	if !Fits(r.Name) {
		return w.Add(Record{Kind: TooDeep, Section: section, Name: strings.TrimSuffix(prefix, "/")}, nil)
	}
	switch entry.Type() {
	case 0:
		return w.file(dir, entry.Name(), r)
	case fs.ModeSymlink:
		target, err := dir.Readlink(entry.Name())
		if err != nil {
			return err
		}
		r.Kind, r.Size = Link, int64(len(target))
		return w.Add(r, strings.NewReader(target))
	case fs.ModeDir:
		sub, err := dir.OpenRoot(entry.Name())
		if err != nil {
			return err
		}
		defer sub.Close()
		r.Kind = Folder
		if err := w.Add(r, nil); err != nil {
			return err
		}
		return w.folder(sub, r.Section, r.Name+"/")
	}
	r.Kind = Special
	return w.Add(r, nil)
}

func (w *Writer) file(dir *os.Root, name string, r Record) error {
	f, err := dir.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err == nil && info.Mode()&(fs.ModeSetuid|fs.ModeSetgid) != 0 {
		err = w.Add(Record{Kind: SetID, Section: r.Section, Name: r.Name}, nil)
	}
	if err != nil {
		return err
	}
	r.Kind, r.Size = File, info.Size()
	if info.Mode()&0o111 != 0 {
		r.Kind = Executable
	}
	return w.Add(r, f)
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
