package rows

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"example.com/cordon/internal/value"
)

// keepAll returns each row's line, kept cells and whether it is good, after a spool; and then the notices or the error.
func keepAll(t *testing.T, input, encoding string, keep ...string) (rows, said string) {
	spool, err := NewSpool(filepath.Join(t.TempDir(), "s"))
	if err != nil {
		t.Fatal(err)
	}
	defer spool.Close()
	count := 0
	err = Read(Source{"f", strings.NewReader(input), encoding, keep}, recordOf("p", recordOf("x", kind(value.String))),
		func(format string, args ...any) { said += fmt.Sprintf(format, args...) },
		func(row Row) error { count++; return spool.Add(row) })
	if err = errors.Join(err, spool.Finish()); err != nil {
		return "", err.Error()
	}
	for i := range count {
		row, err := spool.Next()
		if err != nil || spool.Line(i) != row.Line {
			t.Fatal(err, spool.Line(i), row.Line)
		}
		if rows += fmt.Sprintf("%d%s%s ", row.Line, row.Kept, row.JSON); row.Err != nil {
			said += row.Err.Error()
		}
	}
	return rows, said
}

func TestKeptCellsAndLines(t *testing.T) {
	const a = `{"p":{"x":"a"}} `
	for _, c := range []struct{ input, encoding, keep, rows, said string }{
		{"Title\n\nx,ID\n\na,007\na,\"1\n2\"\n,\na, 12345678901234567890\n\n", "", "id", `5["007"]` + a + `6["1\n2"]` + a + `9[" 12345678901234567890"]` + a, "f:4: skipped 2 blank rows"},
		{"x,id\na\"b,1\n\"a\"b,\"2\"\na,3,4\na\n", "", "id", `2["1"] 3["2"] 4["3"] 5[] `, "stray"},
		{"x,n,id\r\n\r\na,\"\n\",\"1\r\n2\n3\"\r\n", "", "id", `3["1\r\n2\n3"]` + a, "1 blank row"},
		{"x,id\na,\xe9\n", "", "id", "2[\"\ufffd\"] ", "--encoding windows-1252"},
		{"x,id\na,\x80\n", "cp1252", "id", `2["€"]` + a, ""},
		{"\ufeffx,id\na,€\n", "cp1252", "id", `2["€"]` + a, ""},
		{"x,id\na,\x81\n", "shift_jis", "id", "2[\"\ufffd\"] ", "not shift_jis"},
		{"x,n\xba\n", "", "nº", "", "--encoding"},
		{"x\n", "klingon", "x", "", "not known"},
		{"x,customer\n", "", "custmer", "", `did you mean "customer"`},
		{"x,id,id\n", "", "id", "", "column 2 or 3"},
		{"x,id\n", "", "id id", "", "twice"},
		{`{"id":12345678901234567890.10,"p":{"x":"a"}}` + "\n\n" + `{"p":{"x":"a"}}` + "\n" + `{"id":"007","p":`, "", "id p.x",
			`1[12345678901234567890.10 "a"]` + a + `3[ "a"]` + a + `4["007" ] `, "f:2: skipped 1 blank row"},
		{a, "", "p", `1[{"x":"a"}]` + a, ""},
		{`{"customer":1}`, "", "custmer", "", `did you mean "customer"`},
	} {
		rows, said := keepAll(t, c.input, c.encoding, strings.Fields(c.keep)...)
		if rows != c.rows || !strings.Contains(said, c.said) || c.said == "" && said != "" {
			t.Errorf("%q:\n got %s\nwant %s\n%s", c.input, rows, c.rows, said)
		}
	}
}

func TestWriter(t *testing.T) {
	result := recordOf("n", kind(value.S32), "in", of(value.Option, recordOf("s", kind(value.String), "l", of(value.List, kind(value.S8)))))
	for format, want := range map[string]string{
		"csv": "\ufeff'=id,input.error,result.n,result.in.s,result.in.l,error\r\n" +
			"007,-1.5,-5,'-5,\"[1,2]\",\r\n" +
			"'+44,\"a\n\"\"b\",0,\"' \t=1\\u001b\",[],\r\n" +
			"'-1+1,,1,,,\r\n" +
			",,,,,'@f:1: no\r\n",
		"jsonl": `{"keep":{"=id":"007","error":-1.5},"ok":{"n":-5,"in":{"s":"-5","l":[1,2]}}}` + "\n" +
			`{"keep":{"=id":"+44","error":"a\n\"b"},"ok":{"n":0,"in":{"s":" \t=1\u001b","l":[]}}}` + "\n" +
			`{"keep":{"=id":"-1+1","error":null},"ok":{"n":1,"in":null}}` + "\n" +
			`{"keep":{"=id":null,"error":null},"error":"@f:1: no"}` + "\n",
	} {
		var out strings.Builder
		w, err := NewWriter(&out, format, []string{"=id", "error"}, result)
		if err != nil {
			t.Fatal(err)
		}
		kept := func(a, b string) [][]byte { return [][]byte{[]byte(a), []byte(b)} }
		w.Begin()
		w.Write(kept(`"007"`, `-1.5`), value.Value(`{"n":-5,"in":{"s":"-5","l":[1,2]}}`), nil)
		w.Write(kept(`"+44"`, `"a\n\"b"`), value.Value(`{"n":0,"in":{"s":" \t=1\u001b","l":[]}}`), nil)
		w.Write(kept(`"-1+1"`, ""), value.Value(`{"n":1,"in":null}`), nil)
		w.Write(kept("", ""), nil, errors.New("@f:1: no"))
		if err := w.Flush(); err != nil || out.String() != want {
			t.Errorf("got %q, %v\nwant %q", out.String(), err, want)
		}
	}
}
