package rows

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/value"
)

func kind(k value.Kind) *value.Type { return &value.Type{Kind: k} }

func of(k value.Kind, elem *value.Type) *value.Type { return &value.Type{Kind: k, Elem: elem} }

func recordOf(pairs ...any) *value.Type {
	t := kind(value.Record)
	for i := 0; i < len(pairs); i += 2 {
		t.Fields = append(t.Fields, value.Field{Name: pairs[i].(string), Type: pairs[i+1].(*value.Type)})
	}
	return t
}

var parcel = recordOf("order", recordOf("post-code", kind(value.String), "grams", kind(value.U32), "note", of(value.Option, kind(value.String))))

// readAll returns a line for each row, as checked JSON or an error, and the notices.
func readAll(params *value.Type, input string) (rows []string, notices string, err error) {
	notice := func(format string, args ...any) { notices += fmt.Sprintf(format, args...) + "\n" }
	err = Read(Source{Name: "f", Rows: strings.NewReader(input)}, params, notice, func(row Row) error {
		var v value.Value
		if row.Err == nil {
			v, row.Err = value.Parse(params, row.JSON)
		}
		if row.Err != nil {
			v = fmt.Appendf(nil, "line %d: %v", row.Line, row.Err)
		}
		rows = append(rows, string(v))
		return nil
	})
	return rows, notices, err
}

const (
	cleanCSV  = "post-code,grams,note\n01234,5,\nN1,70,café\n"
	cleanJSON = `{"order":{"post-code":"01234","grams":5,"note":null}}` + "\n" + `{"order":{"post-code":"N1","grams":70,"note":"café"}}`
)

func TestReadGivesTheSameRowsHoweverSaved(t *testing.T) {
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(cleanCSV, ",", "\t"))
	_, rows, _ := strings.Cut(cleanCSV, "\n")
	rows = "\n" + rows
	for name, c := range map[string]struct{ input, notice string }{
		"clean":            {input: cleanCSV},
		"JSON Lines":       {input: "\ufeff\n" + strings.ReplaceAll(cleanJSON, "\n", "\r\n\n"), notice: "skipped 2 blank rows"},
		"semicolons":       {input: strings.ReplaceAll(cleanCSV, ",", ";")},
		"sep":              {input: "sep=:\r\n" + strings.ReplaceAll(cleanCSV, ",", ":")},
		"spaces":           {input: strings.ReplaceAll(cleanCSV, ",", ", ")},
		"UTF-16":           {input: wide},
		"mark and CRLF":    {input: "\ufeff" + strings.ReplaceAll(cleanCSV, "\n", "\r\n")},
		"CR":               {input: strings.ReplaceAll(cleanCSV, "\n", "\r")},
		"empty rows":       {input: ",,\n" + strings.ReplaceAll(cleanCSV, "\n", "\n\n,,\n \n"), notice: "skipped 6 blank rows"},
		"trailing":         {input: strings.ReplaceAll(cleanCSV, "\n", ",,\n")},
		"trailing in rows": {input: "post-code,grams,note\n01234,5,,\nN1,70,café,\n"},
		"paths":            {input: "Order.Post Code,order_grams,order.note.some" + rows},
		"title":            {"Order,,\nas of \"May\"; draft\n\n" + cleanCSV, "f:4: this is the header"},
		"other columns":    {"Order,POST_CODE,x,grams,note\n9,01234,\xe9,5,\n9,N1,,70,café", `name no input: "x"`},
	} {
		got, notices, err := readAll(parcel, c.input)
		if err != nil || strings.Join(got, "\n") != cleanJSON || !strings.Contains(notices, c.notice) || c.notice == "" && notices != "" {
			t.Errorf("%s: %q, %q, %v", name, got, notices, err)
		}
	}
}

func TestReadRefusesAFile(t *testing.T) {
	for input, want := range map[string]string{
		"post-code,gram\na,1":                       `f:1: the header has no column for order.grams: add or rename one; these name no input: "gram" (did you mean "grams"?)`,
		"a,1\nb,2":                                  "no column for order.post-code and order.grams",
		"grams,post-code,Grams\n":                   `columns 1 ("grams") and 3 ("Grams") both give order.grams`,
		"T\npost-code,grams\n\"a,1\nb,2\nc,3":       "f:3: a quote opens here",
		"\n[\n" + cleanJSON + "]":                   "f:2: this is a JSON array",
		"{\n \"order\": {}\n}\n":                    "f:1: this JSON object spans several lines",
		"PK\x03\x04\x00":                            "workbook",
		"p\x00o\x00":                                "UTF-16 with a byte-order mark",
		cleanCSV + strings.Repeat("x", maxRow+8192): "f:3: after this line, the row is longer",
	} {
		if _, _, err := readAll(parcel, input); !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: %v", input, err)
		}
	}
	two := recordOf("from", parcel.Fields[0].Type, "to", parcel.Fields[0].Type)
	if _, _, err := readAll(two, cleanCSV); err == nil || !strings.Contains(err.Error(), "could be from.post-code or to.post-code") {
		t.Error(err)
	}
	broken := io.MultiReader(strings.NewReader(cleanCSV+strings.Repeat("a,1,\n", headSize/4)), iotest.ErrReader(io.ErrClosedPipe))
	if err := Read(Source{Name: "f", Rows: broken}, parcel, t.Errorf, func(Row) error { return nil }); !errors.Is(err, io.ErrClosedPipe) {
		t.Error(err)
	}
}

func TestABadRowSpoilsNoOther(t *testing.T) {
	for bad, want := range map[string]string{
		"a":                               "has 1 cell and the header has 3",
		"a,1,b,c":                         `"c" has no column`,
		"a,2,1,":                          "has 4 cells",
		`5" nail,1,`:                      "quote in cell 1",
		"caf\xe9,1,":                      "byte 0xe9 is not UTF-8",
		"a,,":                             `column "grams": the cell is empty`,
		"post-code,grams,note":            "repeats the header",
		`{"order":`:                       "not a JSON object",
		"{} {}":                           "nothing after it",
		"{" + strings.Repeat("x", maxRow): "longer than the limit",
	} {
		input := strings.Replace(cleanCSV, "\nN1", "\n"+bad+"\nN1", 1)
		if bad[0] == '{' {
			input = "\n" + strings.Replace(cleanJSON, "\n", "\n"+bad+"\n", 1)
		}
		got, _, err := readAll(parcel, input)
		if err != nil || len(got) != 3 || got[0]+"\n"+got[2] != cleanJSON || !strings.HasPrefix(got[1], "line 3: ") || !strings.Contains(got[1], want) {
			t.Errorf("%.40q: %q, %v", bad, got, err)
		}
	}
	if got, notices, _ := readAll(parcel, "post-code,grams\n\"a,1\nb\",2\n"); len(got) != 1 || !strings.Contains(notices, "f:2: reading 2 lines as the one cell") {
		t.Errorf("%q, %q", got, notices)
	}
}

func TestCellsAreReadByType(t *testing.T) {
	size := &value.Type{Kind: value.Variant, Fields: []value.Field{{Name: "extra-large"}, {Name: "cm", Type: kind(value.U8)}}}
	for typ, cases := range map[*value.Type]map[string]string{
		kind(value.S64): {"007": "7", "+5.0": "5", "-9007199254740993": "-9007199254740993", "1,234,567": "1234567", "1 234": "1234",
			"1,234": "!ambiguous", "1.000": "!ambiguous", "1.2E+11": "!lost digits", "1,5": "!not a whole", "$5": "!not a number", "-": "!not a number"},
		kind(value.F64): {"12,5": "12.5", ".5": "0.5", "0,125": "0.125", "1.234,5": "1234.5", "1,234.5": "1234.5", "1.2E+3": "1200", "-inf": `"-Infinity"`,
			"1.234": "!1234 for thousands, or 1.2340", "1,234": "!ambiguous", "1,2,3": "!not a number"},
		kind(value.Bool):                 {"TRUE": "true", "yes": "true", "0": "false", "2": "!not a bool"},
		kind(value.String):               {" 01 ": `" 01 "`, "": `""`, "null": `"null"`}, //nolint:gocritic // the spaces are the point
		of(value.Option, kind(value.U8)): {"": "null", "3": "3", "300": "!from 0 to 255"},
		of(value.List, kind(value.U8)):   {"AQI=": `"AQI="`, "[1,2]": `"AQI="`},
		of(value.List, kind(value.U32)):  {"[1, 2]": "[1,2]", `[1],"y":2`: "!more follows"},
		size:                             {"Extra Large": `"extra-large"`, `{"cm":4}`: `{"cm":4}`, "huge": "!unknown case"},
	} {
		for cell, want := range cases {
			got, _, err := readAll(recordOf("x", typ), "x;other\n\""+strings.ReplaceAll(cell, `"`, `""`)+"\";z")
			if problem, bad := strings.CutPrefix(want, "!"); err != nil || len(got) != 1 ||
				bad && !strings.Contains(got[0], problem) || !bad && got[0] != `{"x":`+want+"}" {
				t.Errorf("%s %q: %q, %v", typ, cell, got, err)
			}
		}
	}
	pair := &value.Type{Kind: value.Tuple, Fields: recordOf("0", kind(value.F64), "1", kind(value.F64)).Fields}
	got, _, err := readAll(recordOf("pos", of(value.Option, pair)), "id,pos.0,pos.1\na,1.234,2\nb,,")
	if fmt.Sprint(got) != `[{"pos":[1.234,2]} {"pos":null}]` {
		t.Errorf("%q, %v", got, err)
	}
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{cleanCSV, cleanJSON, "sep=;\nT\norder\n\"{}\"", "\xff\xfeg\x00", "grams;post code\n1.234,5;\"a\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, input string) {
		last := 0
		err := Read(Source{Name: "f", Rows: strings.NewReader(input), Keep: []string{"note"}[:len(input)%2]}, parcel, func(string, ...any) {}, func(row Row) error {
			if row.Line <= last || (row.Err == nil) != jsontext.Value(row.JSON).IsValid(jsontext.AllowDuplicateNames(true)) {
				t.Errorf("after line %d: %+v", last, row)
			}
			last = row.Line
			return nil
		})
		if err != nil && !errors.Is(err, fault.ErrInvalid) {
			t.Error(err)
		}
	})
}

func BenchmarkRead(b *testing.B) {
	for name, start := range map[string]string{"csv": cleanCSV, "jsonl": cleanJSON + "\n"} {
		b.Run(name, func(b *testing.B) {
			lines := strings.SplitAfter(start, "\n")
			input := start + strings.Repeat(lines[len(lines)-2], b.N)
			b.ResetTimer()
			if err := Read(Source{Name: "f", Rows: strings.NewReader(input)}, parcel, b.Errorf, func(row Row) error { return row.Err }); err != nil {
				b.Fatal(err)
			}
		})
	}
}
