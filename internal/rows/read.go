package rows

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

const (
	headSize = 256 << 10 // how much of a file decides its format
	maxRow   = 16 << 20
)

// A Row is the input of one call.
type Row struct {
	Line int    // where it starts in the file
	JSON []byte // an object of the parameters, for value.Parse; the receiver's to keep
	Err  error  // this row alone is bad; the text does not repeat Line
	// Kept has the JSON of each cell that Source.Keep names, or nothing where the row has none.
	Kept [][]byte
}

// A Source is a file of rows, and how to read it.
type Source struct {
	Name     string // for messages
	Rows     io.Reader
	Encoding string   // of a file with no byte-order mark; "" for UTF-8
	Keep     []string // columns
}

// Read gives each row of src, JSON Lines or CSV, to each, in order and in flat
// memory. params is the record of the function's parameters. An error is
// either each's own or the whole file's, and can come after any number of rows.
func Read(src Source, params *value.Type, notice func(string, ...any), each func(Row) error) error {
	for i, name := range src.Keep {
		if slices.Contains(src.Keep[:i], name) {
			return fault.Invalid("--keep %.70q is given twice: remove one", name)
		}
	}
	f := &file{Source: src, params: params, notice: notice, each: each, next: 1}
	err := f.read()
	if err == nil && f.blanks > 0 {
		notice("%s:%d: skipped %s, the first on this line, so results do not line up with the file by position; --keep COLUMN gives each its row's cell",
			f.Name, f.firstBlank, text.Count(f.blanks, "blank row"))
	}
	return err
}

func (f *file) read() error {
	name, raw := f.Name, bufio.NewReader(f.Rows)
	var decoder transform.Transformer = transform.Nop
	if f.Encoding != "" {
		encoding, err := htmlindex.Get(f.Encoding)
		if err != nil {
			return fault.Invalid("--encoding %.40q is not known: use a name such as windows-1252, windows-1251, shift_jis, gbk or macintosh", f.Encoding)
		}
		decoder = encoding.NewDecoder()
	}
	mark, err := raw.Peek(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return fault.Invalid("%s: %w", name, err)
	}
	f.utf16 = string(mark) == "\xff\xfe" || string(mark) == "\xfe\xff"
	f.in = bufio.NewReaderSize(transform.NewReader(raw, unicode.BOMOverride(decoder)), headSize)
	head, err := f.in.Peek(headSize)
	if end := bytes.IndexAny(head, "\r\n"); end >= 0 && head[end] == '\r' && !bytes.HasPrefix(head[end:], []byte("\r\n")) && (err == nil || errors.Is(err, io.EOF)) {
		f.in = bufio.NewReaderSize(returnsAsNewlines{f.in}, headSize)
		head, err = f.in.Peek(headSize)
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return fault.Invalid("%s: %w", name, err)
	}
	start := bytes.TrimSpace(head)
	firstLine, _, _ := bytes.Cut(start, []byte("\n"))
	switch {
	case len(start) == 0 || start[0] == '{' && !bytes.Contains(firstLine, []byte{0}):
		return f.readLines(head)
	case bytes.HasPrefix(head, []byte("PK\x03\x04")) || bytes.HasPrefix(head, []byte("\xd0\xcf\x11\xe0")):
		return fault.Invalid("%s is a workbook or an archive, not text: save the sheet as CSV UTF-8", name)
	case bytes.Contains(firstLine, []byte{0}):
		line, _ := text.Check(head)
		return f.invalid(line, "%w", f.checkText(head))
	case arrayStart.Match(start):
		return f.invalid(lineOf(head), "this is a JSON array: write one object on each line, as jq -c '.[]' does")
	}
	return f.readTable(head)
}

// returnsAsNewlines reads a file whose lines end as in a spreadsheet's "Macintosh" CSV.
type returnsAsNewlines struct{ io.Reader }

func (r returnsAsNewlines) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	copy(p, bytes.ReplaceAll(p[:n], []byte("\r"), []byte("\n")))
	return n, err
}

var arrayStart = regexp.MustCompile(`\A\[\s*[{\]]`)

// A file is one reading of a batch's input.
type file struct {
	Source
	params *value.Type
	in     *bufio.Reader
	utf16  bool
	notice func(string, ...any)
	each   func(Row) error

	next               int // the line after the last row
	blanks, firstBlank int
}

// give passes on a row that spans so many lines, and counts the lines that were skipped before it.
func (f *file) give(row Row, lines int) error {
	if f.blanks == 0 {
		f.firstBlank = f.next
	}
	f.blanks += row.Line - f.next
	f.next = row.Line + lines
	return f.each(row)
}

func (f *file) invalid(line int, format string, args ...any) error {
	return fault.Invalid("%s:%d: %w", f.Name, line, fmt.Errorf(format, args...))
}

// checkText refuses what was not text in the file's encoding.
func (f *file) checkText(data []byte) error {
	if f.utf16 && bytes.Contains(data, []byte("\ufffd")) { // the decoder's stand-in
		return errors.New("the UTF-16 is damaged or cut short: save the file again, as UTF-8")
	}
	if f.Encoding != "" && bytes.Contains(data, []byte("\ufffd")) {
		return fmt.Errorf("it has bytes that are not %s: check --encoding", f.Encoding)
	}
	if _, err := text.Check(data); err != nil {
		return fmt.Errorf("%w; or name its encoding, as in --encoding windows-1252", err)
	}
	return nil
}

// lineOf returns the number of the first line that is not blank.
func lineOf(head []byte) int {
	blank := head[:len(head)-len(bytes.TrimLeft(head, " \t\r\n"))]
	return 1 + bytes.Count(blank, []byte("\n"))
}

// readLines reads JSON Lines.
func (f *file) readLines(head []byte) error {
	first, _ := jsontext.NewDecoder(bytes.NewReader(head)).ReadValue() // a bad first row fails alone, below
	if opening, _, _ := bytes.Cut(bytes.TrimSpace(head), []byte("\n")); bytes.Contains(first, []byte("\n")) ||
		len(head) == headSize && string(bytes.TrimSpace(opening)) == "{" {
		return f.invalid(lineOf(head), "this JSON object spans several lines: write each on one line, as jq -c . does")
	}
	kept := picker{keep: f.Keep, params: f.params.Names(), found: make([]bool, len(f.Keep))}
	for number := 1; ; number++ {
		line, err := f.nextLine()
		if err != nil && !errors.Is(err, io.EOF) {
			return f.invalid(number, "%w", err)
		}
		row := Row{Line: number}
		if len(line) > maxRow {
			row.Err = errLongRow
		} else if line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))); len(line) > 0 { // joined files keep their marks
			if row.Err = f.checkObject(line); row.Err == nil {
				row.JSON = line
			}
		}
		if row.JSON != nil || row.Err != nil {
			if len(f.Keep) > 0 {
				kept.pick(&row, line)
			}
			if err := f.give(row, 1); err != nil {
				return err
			}
		}
		if errors.Is(err, io.EOF) {
			break
		}
	}
	if err := kept.check(); err != nil {
		return fault.Invalid("%s: %w", f.Name, err)
	}
	return nil
}

var errLongRow = fmt.Errorf("the row is longer than the limit of %s", text.Size(maxRow))

// nextLine reads a whole line, and keeps little more than maxRow of it.
func (f *file) nextLine() (line []byte, err error) {
	for {
		part, err := f.in.ReadSlice('\n')
		if len(line) <= maxRow {
			line = append(line, part...)
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return line, err
		}
	}
}

func (f *file) checkObject(line []byte) error {
	if err := f.checkText(line); err != nil {
		return err
	}
	// Repeated keys are left to value.Parse, which knows their path.
	if line[0] == '{' && jsontext.Value(line).IsValid(jsontext.AllowDuplicateNames(true)) {
		return nil
	}
	why := "write one whole object on each line, with nothing after it"
	_, err := jsontext.NewDecoder(bytes.NewReader(line), jsontext.AllowDuplicateNames(true)).ReadValue()
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		why = fmt.Sprintf("%v at byte %d; %s", syntax.Err, syntax.ByteOffset+1, why)
	}
	return fmt.Errorf("%.40q is not a JSON object: %s", line, why)
}
