//go:build linux

package e2e

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

func init() {
	// json checks the value at a path of keys and indexes. WANT is compact JSON, or a bare string.
	define("json FILE [KEY...] WANT", func(ts *testscript.TestScript, args []string) {
		last := len(args) - 1
		if got := lookup(ts, args[0], args[1:last]); got != args[last] {
			ts.Fatalf("got %s, want %s", got, args[last])
		}
	})

	// json-env sets a variable to the value at a path.
	define("json-env VARIABLE FILE [KEY...]", func(ts *testscript.TestScript, args []string) {
		ts.Setenv(args[0], lookup(ts, args[1], args[2:]))
	})

	// resave copies a text file as Windows might save it: with CRLF, in an encoding.
	define("resave FROM TO ENCODING", func(ts *testscript.TestScript, args []string) {
		saved, err := map[string]encoding.Encoding{
			"utf-8":     unicode.UTF8,
			"utf-8-bom": unicode.UTF8BOM,
			"utf-16le":  unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
			"utf-16be":  unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		}[args[2]].NewEncoder().String(strings.ReplaceAll(ts.ReadFile(args[0]), "\n", "\r\n"))
		ts.Check(err)
		ts.Check(os.WriteFile(ts.MkAbs(args[1]), []byte(saved), 0o600))
	})

	// repeat appends a template to a file N times, with {i} counting from 1 and {i-1} from 0.
	define("repeat N TEMPLATE FILE", func(ts *testscript.TestScript, args []string) {
		n, err := strconv.Atoi(args[0])
		ts.Check(err)
		out := bytes.NewBufferString(ts.ReadFile(args[2]))
		for i := range n {
			out.WriteString(strings.NewReplacer("{i}", fmt.Sprint(i+1), "{i-1}", fmt.Sprint(i)).Replace(ts.ReadFile(args[1])))
		}
		ts.Check(os.WriteFile(ts.MkAbs(args[2]), out.Bytes(), 0o600))
	})

	// repack copies a bundle into a sound zip, with one change: none, swap-blob or reencode.
	define("repack FROM TO CHANGE", repack)
}

func lookup(ts *testscript.TestScript, file string, path []string) string {
	var v any
	decoder := json.NewDecoder(strings.NewReader(ts.ReadFile(file)))
	decoder.UseNumber()
	ts.Check(decoder.Decode(&v))
	for _, key := range path {
		found := false
		switch parent := v.(type) {
		case map[string]any:
			v, found = parent[key]
		case []any:
			if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(parent) {
				v, found = parent[i], true
			}
		}
		if !found {
			ts.Fatalf("%s has no %q in %v:\n%s", file, key, path, ts.ReadFile(file))
		}
	}
	if s, ok := v.(string); ok {
		return s
	}
	compact, err := json.Marshal(v)
	ts.Check(err)
	return string(compact)
}

func repack(ts *testscript.TestScript, args []string) {
	from, err := zip.OpenReader(ts.MkAbs(args[0]))
	ts.Check(err)
	defer from.Close()
	var out bytes.Buffer
	to := zip.NewWriter(&out)
	for _, entry := range from.File {
		data, err := fs.ReadFile(from, entry.Name)
		ts.Check(err)
		switch isContract := entry.Name == "contract.cbor"; {
		case args[2] == "swap-blob" && !isContract:
			data = append(data, 0, 2, 1, 'x') // still valid, with one more custom section
		case args[2] == "reencode" && isContract:
			data = append([]byte{data[0]&0xe0 | 24, data[0] & 0x1f}, data[1:]...) // the same length, in a byte of its own
		}
		w, err := to.CreateHeader(&zip.FileHeader{Name: entry.Name})
		ts.Check(err)
		_, err = w.Write(data)
		ts.Check(err)
	}
	ts.Check(to.Close())
	ts.Check(os.WriteFile(ts.MkAbs(args[1]), out.Bytes(), 0o600))
}
