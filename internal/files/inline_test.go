package files_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/value"
)

var (
	aFile, aDir = &value.Type{Kind: value.File}, &value.Type{Kind: value.Dir}
	inline      = files.Out{Filter: files.Filter{Inline: true}}
)

func unpack(t *testing.T, of *value.Type, data string) (v value.Value, scratch string, err error) {
	scratch = t.TempDir()
	v, err = files.Unpack(t.Context(), of, []byte(data), func() (string, error) { return os.MkdirTemp(scratch, "") })
	return v, scratch, err
}

func TestInlineFilesComeBackAsTheyWent(t *testing.T) {
	of := func(kind value.Kind, elem *value.Type, fields ...value.Field) *value.Type {
		return &value.Type{Kind: kind, Elem: elem, Fields: fields}
	}
	const f = `{"name":"a \"é\".txt","content":"aGk=","executable":true}`
	maybe, wide := of(value.Option, aFile), of(value.U64, nil)
	cases := of(value.Variant, nil, value.Field{Name: "bare"}, value.Field{Name: "n", Type: wide}, value.Field{Name: "f", Type: aFile})
	for data, typ := range map[string]*value.Type{
		f:                            aFile,
		`[]`:                         aDir,
		`[null,` + f + `,` + f + `]`: of(value.List, maybe),
		`[null,{"some":null},{"some":` + f + `}]`:  of(value.List, of(value.Option, maybe)),
		`["bare",{"n":1},{"f":` + f + `}]`:         of(value.List, cases),
		`[[],1]`:                                   of(value.Tuple, nil, value.Field{Name: "0", Type: of(value.List, aFile)}, value.Field{Name: "1", Type: wide}),
		`{"n":18446744073709551615,"f":` + f + `}`: of(value.Record, nil, value.Field{Name: "n", Type: wide}, value.Field{Name: "f", Type: aFile}),
		`[{"path":".env","content":"","executable":false,"link":null},{"path":"d","content":null,"executable":false,"link":null},` +
			`{"path":"d/up","content":null,"executable":false,"link":"../.env"}]`: aDir,
	} {
		v, _, err := unpack(t, typ, data)
		if err == nil {
			v, err = inline.Deliver(t.Context(), typ, v)
		}
		if string(v) != data || err != nil {
			t.Errorf("%s came back as %s, %v", data, v, err)
		}
	}
}

func TestBadInlineFiles(t *testing.T) {
	var many strings.Builder
	for i := range files.MaxCreated / 500 {
		fmt.Fprintf(&many, `,{"path":"%d%s"}`, i, strings.Repeat("/a", 500))
	}
	for data, want := range map[string]string{
		`"a.txt"`:                                               "want an object",
		`{"name":"a/b","content":""}`:                           "has a folder",
		`{"name":"..","content":""}`:                            "not a plain",
		`{"name":"","content":""}`:                              "not a plain",
		`[{"path":"/a"}]`:                                       "not a plain",
		`[{"path":"a/../../b"}]`:                                "not a plain",
		`[{"path":"a\u0000"}]`:                                  "not a plain",
		`[{"path":"a","link":"../b"}]`:                          "lead out",
		`[{"path":"a","link":"/b"}]`:                            "lead out",
		`[{"path":"a","link":"b","content":""}]`:                "both",
		`[{"path":"a","content":""},{"path":"a","content":""}]`: "twice",
		`[{"path":"a","link":"."},{"path":"a/b","link":".."}]`:  "also a folder",
		`[{"path":"` + strings.Repeat("a", 300) + `"}]`:         "aaa",
		`[` + many.String()[1:] + `]`:                           "more than 10000",
	} {
		typ := aFile
		if data[0] == '[' {
			typ = aDir
		}
		if _, scratch, err := unpack(t, typ, data); !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), scratch) {
			t.Errorf("%.80s: got %v, want %q", data, err, want)
		}
	}
}

func TestAnInlineResultIsBounded(t *testing.T) {
	path := filepath.Join(t.TempDir(), "large")
	handle, err := json.Marshal(files.Made(path))
	if err = errors.Join(err, os.WriteFile(path, nil, 0o600), os.Truncate(path, 64<<20)); err != nil {
		t.Fatal(err)
	}
	if _, err := inline.Deliver(t.Context(), aFile, handle); !errors.Is(err, fault.ErrFailed) || !strings.Contains(err.Error(), "64 MiB") {
		t.Errorf("got %v", err)
	}
}
