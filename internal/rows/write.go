package rows

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/value"
)

// A Writer writes what became of each row, as JSON Lines or as CSV.
type Writer struct {
	out     *bufio.Writer
	keep    []string
	result  *value.Type
	columns []string // of the result, in CSV
	line    []byte
}

// NewWriter returns a Writer of results of this type, each after its row's kept cells.
// The format is "csv", or "jsonl" or "" for JSON Lines.
func NewWriter(w io.Writer, format string, keep []string, result *value.Type) (*Writer, error) {
	writer := &Writer{out: bufio.NewWriterSize(w, 64<<10), keep: keep, result: result}
	switch format {
	case "", "jsonl":
	case "csv":
		writer.columns = columnsOf("result", result)
	default:
		return nil, fault.Invalid("--output must be csv or jsonl, not %.40q", format)
	}
	return writer, nil
}

// Begin precedes the first row.
func (w *Writer) Begin() {
	if w.columns == nil {
		return
	}
	own := append(slices.Clone(w.columns), "error")
	var header []string
	for _, name := range w.keep {
		if slices.Contains(own, name) {
			name = "input." + name
		}
		header = append(header, asText(name))
	}
	_, _ = w.out.WriteString("\ufeff") // without it, Excel does not read UTF-8
	w.writeCells(append(header, own...))
}

// Write writes a row's result, or its failure if it has one.
func (w *Writer) Write(kept [][]byte, result value.Value, failure error) {
	if w.columns == nil {
		w.writeObject(kept, result, failure)
		return
	}
	var cells []string
	for _, v := range kept {
		cells = append(cells, asNumberOrText(cellOf(v)))
	}
	why := ""
	if failure != nil {
		result, why = nil, asText(showControls(failure.Error()))
	}
	w.writeCells(append(appendCells(cells, w.result, result), why))
}

// Flush follows the last row, and returns the first error in writing.
func (w *Writer) Flush() error { return w.out.Flush() }

func (w *Writer) writeObject(kept [][]byte, result value.Value, failure error) {
	line := w.line[:0]
	line = append(line, '{')
	if len(kept) > 0 {
		line = append(line, `"keep":{`...)
		for i, v := range kept {
			if len(v) == 0 {
				v = value.Null
			}
			line, _ = jsontext.AppendQuote(line, w.keep[i])
			line = append(append(append(line, ':'), v...), ',')
		}
		line = append(line[:len(line)-1], "},"...)
	}
	key := `"ok":`
	if failure != nil {
		key = `"error":`
		result, _ = json.Marshal(failure.Error())
	}
	w.line = append(append(append(line, key...), result...), '}')
	text.BufferJSON(w.out, w.line)
}

// writeCells does its own quoting, since package csv changes the line ends within a cell.
func (w *Writer) writeCells(cells []string) {
	for i, cell := range cells {
		if strings.ContainsAny(cell, "\",;\t\r\n") || strings.HasPrefix(cell, " ") {
			cells[i] = `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
		}
	}
	_, _ = w.out.WriteString(strings.Join(cells, ",") + "\r\n")
}

// fieldsOf returns the fields of a record, or of an optional one.
func fieldsOf(t *value.Type) []value.Field {
	if t != nil && t.Kind == value.Option {
		t = t.Elem
	}
	if t == nil || t.Kind != value.Record {
		return nil
	}
	return t.Fields
}

func columnsOf(path string, t *value.Type) (columns []string) {
	for _, f := range fieldsOf(t) {
		columns = append(columns, columnsOf(path+"."+f.Name, f.Type)...)
	}
	if columns == nil {
		return []string{path}
	}
	return columns
}

// appendCells appends a cell for each column of t. They are empty if v is.
func appendCells(cells []string, t *value.Type, v []byte) []string {
	fields := fieldsOf(t)
	if len(fields) == 0 {
		if t != nil && t.Kind == value.Option {
			t = t.Elem
		}
		if t != nil && slices.Contains([]value.Kind{value.S8, value.S16, value.S32, value.S64, value.F32, value.F64}, t.Kind) {
			return append(cells, asNumberOrText(cellOf(v)))
		}
		return append(cells, asText(showControls(cellOf(v))))
	}
	var members map[string]json.RawMessage
	_ = json.Unmarshal(v, &members) // v was checked, or is empty
	for _, f := range fields {
		cells = appendCells(cells, f.Type, members[f.Name])
	}
	return cells
}

// cellOf returns the text of a JSON string, nothing for null, and any other JSON as it is.
func cellOf(v []byte) string {
	switch jsontext.Value(v).Kind() {
	case '"':
		v, _ = jsontext.AppendUnquote(nil, v)
	case 'n':
		return ""
	}
	return string(v)
}

var negative = regexp.MustCompile(`^-\d+([.,]\d+)?([eE][-+]?\d+)?$`)

func asNumberOrText(cell string) string {
	if negative.MatchString(cell) {
		return cell
	}
	return asText(cell)
}

// asText puts an apostrophe before what a spreadsheet could take for a formula.
func asText(cell string) string {
	start := strings.TrimLeftFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsGraphic(r) })
	if strings.IndexAny(start, "=+-@＝＋－＠") == 0 {
		return "'" + cell
	}
	return cell
}

var control = regexp.MustCompile(`[^\P{Cc}\t\r\n]`)

// showControls spells out what a terminal would obey.
func showControls(cell string) string {
	if !strings.ContainsFunc(cell, unicode.IsControl) {
		return cell
	}
	return control.ReplaceAllStringFunc(cell, func(c string) string { return fmt.Sprintf(`\u%04x`, []rune(c)[0]) })
}
