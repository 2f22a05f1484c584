package rows

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

// sampleRows is how many rows are searched for the header, and then for the usual width.
const sampleRows = 50

// A header is the row that names the columns.
type header struct {
	cells   []string
	comma   rune
	line    int
	offset  int64 // where the row before it ends
	matches int   // cells that name an input
	whole   bool  // they name every required one
}

func (h *header) better(than *header) bool {
	switch {
	case h.whole != than.whole:
		return h.whole
	case h.whole && h.line != than.line:
		return h.line < than.line
	case h.matches != than.matches:
		return h.matches > than.matches
	}
	return h.line == than.line && len(h.cells) > len(than.cells)
}

var sepLine = regexp.MustCompile(`\A"?(?i:sep)=([,;|\t:~^ ])"?[,;\t]*\r?\n`)

func newCSV(r io.Reader, comma rune) *csv.Reader {
	reader := csv.NewReader(r)
	reader.Comma, reader.FieldsPerRecord = comma, -1
	return reader
}

// findHeader returns the first row that names every required input, under
// any separator, or else the nearest to that.
func findHeader(head []byte, in *inputs) (best *header, declared bool) {
	commas := ",;\t|"
	if m := sepLine.FindSubmatch(head); m != nil {
		commas, declared = string(m[1]), true
	}
	for _, comma := range commas {
		reader := newCSV(bytes.NewReader(head), comma)
		reader.LazyQuotes, reader.TrimLeadingSpace = true, comma > ' '
		for range sampleRows {
			h := &header{comma: comma, offset: reader.InputOffset()}
			var err error
			if h.cells, err = reader.Read(); err != nil {
				break
			}
			if h.line, _ = reader.FieldPos(0); blank(h.cells) || declared && h.line == 1 {
				continue
			}
			if h.matches, h.whole = in.score(h.cells); best == nil || h.better(best) {
				best = h
			}
			if h.whole {
				break
			}
		}
	}
	return best, declared
}

func blank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" })
}

// A sheet is the layout of a CSV file's rows.
type sheet struct {
	*file
	*header
	root    *input
	named   int   // columns, up to the last that has a name
	usual   int   // cells in most rows, which trailing separators can make more than the header has
	spaced  bool  // a space follows each separator
	kept    []int // the columns of Keep
	warned  bool
	scratch []byte
}

// readTable reads CSV.
func (f *file) readTable(head []byte) error {
	in := newInputs(f.params)
	h, declared := findHeader(head, in)
	if h == nil {
		return f.invalid(1, "there is no header: the first row must name the columns")
	}
	if h.matches == 0 && bytes.Contains(head, []byte("\n{\"")) {
		return f.readLines(head) // whose first row is bad
	}
	kept, err := keptColumns(h.cells, f.Keep)
	if unbound := in.bind(h.cells, kept, func(s string) { f.notice("%s:%d: %s", f.Name, h.line, s) }); unbound != nil {
		err = unbound
	}
	if err != nil {
		if garbled := f.checkText([]byte(strings.Join(h.cells, " "))); garbled != nil {
			err = fmt.Errorf("%w; in the header, %w", err, garbled)
		}
		return f.invalid(h.line, "%w", err)
	}
	above := head[:h.offset]
	skipped := bytes.Count(above, []byte("\n"))
	if declared {
		above = sepLine.ReplaceAll(above, nil)
	}
	if title := bytes.Trim(above, " \t\r\n\""+string(h.comma)); len(title) > 0 {
		f.notice("%s:%d: this is the header; ignoring what is above it: %.60q", f.Name, h.line, title)
	}
	s := &sheet{file: f, header: h, root: in.root, kept: kept, named: len(h.cells)}
	for blank(h.cells[s.named-1 : s.named]) {
		s.named--
	}
	s.sample(head[h.offset:])
	if _, err := f.in.Discard(int(h.offset)); err != nil {
		return err
	}
	return s.read(skipped)
}

// sample learns the habits of the program that wrote the file, from the header on.
func (s *sheet) sample(data []byte) {
	line, _, _ := bytes.Cut(bytes.TrimSpace(data), []byte("\n"))
	s.spaced = s.comma > ' ' && s.named > 1 && bytes.Count(line, []byte{byte(s.comma), ' '}) >= s.named-1
	reader := newCSV(bytes.NewReader(data), s.comma)
	reader.LazyQuotes, reader.TrimLeadingSpace = true, s.spaced
	_, _ = reader.Read() // the header
	s.usual = len(s.cells)
	counts := map[int]int{}
	for range sampleRows {
		if cells, _ := reader.Read(); !blank(cells) {
			if counts[len(cells)]++; counts[len(cells)] > counts[s.usual] {
				s.usual = len(cells)
			}
		}
	}
	if counts[s.usual] == counts[len(s.cells)] {
		s.usual = len(s.cells)
	}
}

func (s *sheet) read(skipped int) error {
	limit := &io.LimitedReader{R: s.in, N: maxRow}
	var raw recorder
	reader := newCSV(raw.follow(&narrower{r: limit, comma: byte(s.comma), spaced: s.spaced}), s.comma)
	reader.ReuseRecord, reader.TrimLeadingSpace, reader.LazyQuotes = true, s.spaced, true
	if _, err := reader.Read(); err != nil {
		return s.invalid(s.line, "%w", err)
	}
	raw.upTo(reader.InputOffset())
	if s.next = s.line + linesOf(s.cells); s.next > s.line+1 {
		s.notice("%s:%d: the header spans several lines; if it should not, close its quote", s.Name, s.line)
	}
	reader.LazyQuotes = false
	for row := (Row{Line: s.line}); ; {
		limit.N = maxRow
		cells, err := reader.Read()
		source := raw.upTo(reader.InputOffset())
		syntax, bad := errors.AsType[*csv.ParseError](err)
		switch {
		case bad && syntax.Line > syntax.StartLine:
			// Where this row ends is anyone's guess, and a wrong one would send parts of cells as rows.
			return s.invalid(skipped+syntax.StartLine, `a quote opens here and is not closed properly, so it swallows the rows up to line %d: close it, and write a quote within a cell as ""`, skipped+syntax.Line)
		case limit.N == 0:
			return s.invalid(row.Line, "after this line, %w", errLongRow)
		case bad:
			row = Row{Line: skipped + syntax.StartLine, Err: fmt.Errorf(`a stray or unclosed quote in cell %d: put the whole cell in quotes, and write a quote within it as ""`, len(cells)+1)}
			cells = s.salvage(source)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return s.invalid(row.Line, "after this line, %w", err)
		case blank(cells):
			continue
		default:
			line, _ := reader.FieldPos(0)
			row = Row{Line: skipped + line}
			row.JSON, row.Err = s.object(cells)
			s.warnOfSwallowing(row.Line, cells)
		}
		s.keepCells(&row, cells, source)
		if err := s.give(row, linesOf(cells)); err != nil {
			return err
		}
	}
}

// linesOf returns how many lines a row takes in its file.
func linesOf(cells []string) int {
	lines := 1
	for _, cell := range cells {
		lines += strings.Count(cell, "\n")
	}
	return lines
}

// warnOfSwallowing points out the first cell that looks like several rows:
// two stray quotes make valid CSV of all that lies between them.
func (s *sheet) warnOfSwallowing(line int, cells []string) {
	for _, cell := range cells {
		if !s.warned && strings.Contains(cell, "\n") && strings.Count(cell, string(s.comma)) >= s.named-1 {
			s.warned = true
			s.notice("%s:%d: reading %d lines as the one cell %.40q; if they are rows, close the quote", s.Name, line, 1+strings.Count(cell, "\n"), cell)
		}
	}
}

// object returns the JSON of a row.
func (s *sheet) object(cells []string) ([]byte, error) {
	switch n := len(cells); {
	case n > maxCells:
		return nil, errWideRow
	case n < s.named:
		return nil, fmt.Errorf("the row has %s and the header has %d: add the missing ones, even if empty", text.Count(n, "cell"), s.named)
	case !blank(cells[s.named:]) || n != s.named && n != s.usual && n != len(s.cells):
		return nil, fmt.Errorf("the row has %d cells and the header has %d, so %.40q has no column: put quotes around a cell that holds %q", n, s.named, strings.Join(cells[s.named:], string(s.comma)), s.comma)
	case s.named > 1 && slices.Equal(cells[1:s.named], s.cells[1:s.named]) && strings.TrimPrefix(cells[0], "\ufeff") == s.cells[0]:
		return nil, errors.New("the row repeats the header: remove it")
	}
	out, err := s.appendInput(s.scratch[:0], s.root, cells)
	if err != nil {
		return nil, err
	}
	s.scratch = out
	return bytes.Clone(out), nil
}

func (s *sheet) appendInput(out []byte, in *input, cells []string) (_ []byte, err error) {
	if in.column >= 0 {
		if out, err = s.appendCell(out, in.typ, cells[in.column]); err != nil {
			return nil, fmt.Errorf("column %.70q: %w", strings.TrimSpace(s.cells[in.column]), err)
		}
		return out, nil
	}
	if in.typ.Kind == value.Option && in.empty(cells) {
		return append(out, value.Null...), nil
	}
	brackets := "{}"
	if in.tuple {
		brackets = "[]"
	}
	out = append(out, brackets[0])
	for i, part := range in.parts {
		if i > 0 {
			out = append(out, ',')
		}
		if !in.tuple {
			out = append(append(append(out, '"'), part.name...), `":`...)
		}
		if out, err = s.appendInput(out, part, cells); err != nil {
			return nil, err
		}
	}
	return append(out, brackets[1]), nil
}
