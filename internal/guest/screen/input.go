package screen

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxLine    = 64 << 10 // a longer one is read as several
	maxFields  = 256      // likewise, a wider record
	maxNesting = 3        // of text in JSON strings, and of gzip
)

// Why a file of the input is not compared, or not to its end.
var (
	errNotText = errors.New("it is not text")
	errProgram = errors.New("it is a program")
)

var programs = setOf(".sh .bash .py .r .rb .pl .js .mjs .ts .go .rs .c .h .cpp .java .jl .lua .php .awk .jq .ps1")

// A field is one value of a record, and the name of its column.
type field struct{ column, text string }

// A record is a row, an object or a line of the input.
type record struct {
	file   string
	layout string // the same for the records of one table, in whichever file
	prose  bool
	fields []field
}

// A reader splits the input into records, of which it keeps one at a time.
type reader struct {
	record
	visit   func(*record)
	buffers [maxNesting + 1]*bufio.Reader
}

// readInput visits each record under the folders. It tells skip of each file
// that it does not understand, and fails on one that it cannot read.
func readInput(folders []string, visit func(*record), skip func(file string, why error)) error {
	r := reader{visit: visit}
	for _, folder := range folders {
		err := filepath.WalkDir(folder, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			f, err := os.Open(name)
			if err != nil {
				return err
			}
			defer f.Close()
			r.file = filepath.ToSlash(name[len(folder)+1:])
			why := errProgram
			if !programs[strings.ToLower(path.Ext(r.file))] {
				why = r.read(f, 0)
			}
			if _, failed := errors.AsType[*fs.PathError](why); failed {
				return why
			}
			if why != nil {
				skip(r.file, why)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// read tells the encoding and the format from the start of the content.
func (r *reader) read(from io.Reader, depth int) error {
	if depth > maxNesting {
		return errNotText
	}
	if r.buffers[depth] == nil {
		r.buffers[depth] = bufio.NewReaderSize(nil, maxLine)
	}
	in := r.buffers[depth]
	in.Reset(from)
	head, err := in.Peek(maxLine)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	starts := func(magic string) bool { return bytes.HasPrefix(head, []byte(magic)) }
	switch {
	case starts("\x1f\x8b"):
		unzipped, err := gzip.NewReader(in)
		if err != nil {
			return err
		}
		return r.read(unzipped, depth+1)
	case starts("\xff\xfe") || starts("\xfe\xff") || starts("\ufeff"):
		return r.read(transform.NewReader(in, unicode.BOMOverride(transform.Nop)), depth+1)
	case bytes.IndexByte(head, 0) >= 0 || isDocument(head):
		return errNotText
	case starts("#!"):
		return errProgram
	}
	defer r.end()
	switch head = bytes.TrimSpace(head); {
	case starts("{") || starts("["):
		return r.readJSON(in, depth)
	case starts("<"):
		return r.readXML(in)
	}
	return r.readLines(in)
}

func (r *reader) add(column, text string) {
	if len(r.fields) == maxFields {
		r.end()
	}
	r.fields = append(r.fields, field{column, text})
}

// addKeyed starts a new record if this one has the key already.
func (r *reader) addKeyed(key, text string) {
	for _, f := range r.fields {
		if f.column == key {
			r.end()
			break
		}
	}
	if len(r.fields) == 0 {
		r.layout, r.prose = key, false
	}
	r.add(key, text)
}

// end visits the record, and then each sentence among its fields as a record of prose.
func (r *reader) end() {
	if len(r.fields) > 0 {
		r.visit(&r.record)
	}
	for _, f := range r.fields {
		if len(f.text) > 20 && strings.Count(f.text, " ") >= 5 {
			inner := reader{record: record{file: r.file, layout: r.layout + f.column, prose: true}, visit: r.visit}
			inner.addProse(asUTF8(f.text))
		}
	}
	r.fields = r.fields[:0]
}
