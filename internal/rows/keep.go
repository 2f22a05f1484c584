package rows

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/cordon/internal/text"
)

// keptColumns returns the position in a header of each column to keep.
func keptColumns(header, keep []string) (columns []int, err error) {
	for _, name := range keep {
		var found []int
		for _, spelling := range []func(string) string{strings.TrimSpace, fold} {
			for i, cell := range header {
				if spelling(cell) == spelling(name) {
					found = append(found, i)
				}
			}
			if found != nil {
				break
			}
		}
		switch len(found) {
		case 0:
			return nil, unknownColumn(name, header)
		case 1:
			columns = append(columns, found[0])
		default:
			return nil, fmt.Errorf("--keep %.70q could be column %d or %d: rename one", name, found[0]+1, found[1]+1)
		}
	}
	return columns, nil
}

func unknownColumn(name string, known []string) error {
	return fmt.Errorf("--keep %.70q: there is no such column%s; the file has %.400q", name, text.Suggest(name, known), strings.Join(known, ", "))
}

// keepCells gives a row its kept cells. One that is not text fails the row, since it cannot come out as it went in.
func (s *sheet) keepCells(row *Row, cells []string, source []byte) {
	row.Kept = make([][]byte, len(s.kept))
	for i, column := range s.kept {
		if column >= len(cells) {
			continue
		}
		row.Kept[i], _ = jsontext.AppendQuote(nil, withLineEnds(cells, column, source)) // it marks what is not UTF-8
		if err := s.checkText([]byte(cells[column])); err != nil && row.Err == nil {
			row.JSON, row.Err = nil, fmt.Errorf("column %.70q: %w", s.Keep[i], err)
		}
	}
}

var leadingBlanks = regexp.MustCompile(`\A(\r?\n)+`)

// withLineEnds returns a cell with the line ends that it has in its row's source. Package csv makes each one LF.
func withLineEnds(cells []string, column int, source []byte) string {
	if !strings.Contains(cells[column], "\n") {
		return cells[column]
	}
	lines := bytes.Split(leadingBlanks.ReplaceAll(source, nil), []byte("\n"))[linesOf(cells[:column])-1:]
	parts := strings.Split(cells[column], "\n")
	for i := range len(parts) - 1 {
		if bytes.HasSuffix(lines[i], []byte("\r")) {
			parts[i] += "\r"
		}
	}
	return strings.Join(parts, "\n")
}

// salvage returns the likeliest cells of a line with a stray quote.
func (s *sheet) salvage(line []byte) []string {
	line = bytes.Trim(line, "\r\n")
	reader := newCSV(bytes.NewReader(line), s.comma)
	reader.LazyQuotes, reader.TrimLeadingSpace = true, s.spaced
	if cells, _ := reader.Read(); len(cells) >= s.named {
		return cells
	}
	cells := strings.Split(string(line), string(s.comma))
	for i, cell := range cells {
		if whole, err := csv.NewReader(strings.NewReader(cell)).Read(); err == nil && len(whole) == 1 {
			cells[i] = whole[0]
		}
	}
	return cells
}

// A recorder remembers what has been read since the end of the last row.
type recorder struct {
	bytes.Buffer
	offset int64
}

func (r *recorder) follow(in io.Reader) io.Reader { return io.TeeReader(in, &r.Buffer) }

// upTo returns the bytes from the last offset to this one, until more is read.
func (r *recorder) upTo(offset int64) []byte {
	row := r.Next(int(offset - r.offset))
	r.offset = offset
	return row
}

// A picker finds the kept members of JSON objects, by key or by a path with dots.
type picker struct {
	keep, params []string
	found        []bool   // by any row
	known        []string // the first keys seen, to suggest
}

// pick gives a row the members that can be read of its line, and leaves in its JSON none that is only kept.
func (p *picker) pick(row *Row, line []byte) {
	row.Kept = make([][]byte, len(p.keep))
	if rest := p.members(row.Kept, "", line); row.JSON != nil {
		row.JSON = rest
	}
}

func (p *picker) members(kept [][]byte, prefix string, object []byte) []byte {
	dec := jsontext.NewDecoder(bytes.NewBuffer(object), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if open, _ := dec.ReadToken(); open.Kind() != '{' {
		return nil
	}
	rest := []byte("{")
	for dec.PeekKind() == '"' {
		key, _ := dec.ReadValue()
		name, _ := jsontext.AppendUnquote(nil, key)
		member := append(bytes.Clone(key), ':')
		v, err := dec.ReadValue()
		if err != nil {
			break
		}
		path := prefix + string(name)
		if len(p.known) < 100 && !slices.Contains(p.known, path) {
			p.known = append(p.known, path)
		}
		if slices.ContainsFunc(p.keep, func(k string) bool { return strings.HasPrefix(k, path+".") }) {
			p.members(kept, path+".", v)
		}
		if i := slices.Index(p.keep, path); i >= 0 && kept[i] == nil { // a repeated key is left to be refused
			kept[i], p.found[i] = bytes.ToValidUTF8(v, []byte("\ufffd")), true
			if !slices.Contains(p.params, path) {
				continue
			}
		}
		rest = append(append(append(rest, member...), v...), ',')
	}
	return append(bytes.TrimSuffix(rest, []byte(",")), '}')
}

// check refuses a column that no row had.
func (p *picker) check() error {
	if i := slices.Index(p.found, false); i >= 0 && p.known != nil {
		return unknownColumn(p.keep[i], p.known)
	}
	return nil
}
