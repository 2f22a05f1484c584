package quarantine

import (
	"bytes"
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"image/png"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"example.com/cordon/internal/release/quarantine/plain"
)

func answerOf(kind plain.Kind, fields ...any) []byte {
	var b bytes.Buffer
	if err := plain.Begin(&b, kind, fields...); err != nil {
		panic(err)
	}
	return b.Bytes()
}

func raster(width, height uint32, channels uint8) plain.Raster {
	return plain.Raster{Width: width, Height: height, Channels: channels}
}

var letter = plain.Paper{Width: 612_000, Height: 792_000}

func rebuilt(t *testing.T, answer []byte) (extension string, data []byte, err error) {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "f"), answer, 0o600); err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	extension, err = Rebuild(t.Context(), dir, "f", &out)
	return extension, out.Bytes(), err
}

// texts has the input, its extension, and the output if that differs.
var texts = [][3]string{
	{"", ".txt"},
	{"Hello, world.\nGoodbye, all.\n- one\n- two\n+added\n", ".txt"},
	{"func f() {\n\ta := -1\n\t-b\n}\n", ".txt"},
	{"می\u200cخواهم 日本語", ".txt"},
	{"\ufeffa\x1b[2J\x00\x7f\u009b\u202eb\u2066\U000e0041\r\nc\rd", ".txt", "a[2Jb\nc\nd"},
	{`{"n": 12345678901234567890, "f": "=1", "s": "\\u202e\n\"\ud83d\ude00"}`, ".json"},
	{`["a\u202Eb\u001b\b\f\u0000\udb40\udc41\ud800", "c\r\nd\re\u2028"]`, ".json", `["ab", "c\nd\ne "]`},
	{"[\"\\\u200bu202e\u2028\"]", ".json", `[" "]`},
	{`["\udb40\u0000\udc41"]`, ".json", `[""]`},
	{"{\"a\":1,\"b\":\"\\u202e\"}\n{\"a\":2,\"b\":3}\n", ".txt", "{\"a\":1,\"b\":\"\"}\n{\"a\":2,\"b\":3}\n"},
	{"a,b\n-1,-2.5e-3\n\"-1,234.50\",+7%\n-5,Refund (part)\n-, -3\n", ".csv"},
	{"a;b\n-1,5;-2,25\n-1 234,5;-1\u202f234\n-1'234.5;-5 €\n", ".csv"},
	{"Sales\n\na\tb\n-1\t-2\n", ".csv"},
	{"a,b\n=1+1,@A1\n+A1,-A1\n", ".csv", "a,b\n'=1+1,'@A1\n'+A1,'-A1\n"},
	{"a;b\n\"=A1\";  =A1\n\" \t=A1\";\u00a0＝A1\n", ".csv", "a;b\n\"'=A1\";  '=A1\n\" \t'=A1\";\u00a0'＝A1\n"},
	{"a,b\nx;=A1,\"y\n=A1\"\nx|=A1,\u202e\x01=A1\n", ".csv", "a,b\nx;'=A1,\"y\n'=A1\"\nx|'=A1,'=A1\n"},
	{"a,b\n-1+1,-1|c!A1\n-1,5*F()\nx,\"-1\"*F()\n", ".csv", "a,b\n'-1+1,'-1|c!A1\n'-1,5*F()\nx,\"'-1\"*F()\n"},
	{"a,b\nx,\t-1\t*F()\n", ".csv", "a,b\nx,\t'-1\t*F()\n"},
	{"sep=:\na,b:=A1\nc,d\n", ".csv", "'sep=:\na,b:=A1\nc,d\n"},
	{"total\n=SUM(A1)\n", ".csv", "total\n'=SUM(A1)\n"},
	{" ~\u200d\u2029", ".txt", " ~\u200d "},
	{"12", ".txt"},
	{`["\t\n"]`, ".json"},
	{"[1]\n\n[\"\\u202e\"]\n", ".txt", "[1]\n\n[\"\"]\n"},
	// What is a table: two rows or more, at least half of all, that are not sentences.
	{"a,b\n", ".txt"},
	{"a,b\nc,d\ne\nf\n", ".csv"},
	{"a,b\nc,d\ne\nf\ng\n", ".txt"},
	{"Hello, world.\nGoodbye, all.\n", ".txt"},
	{"a,b.\nc,d.\n", ".csv"},
	{"a, b\nc, d\n", ".csv"},
	// Where a cell starts and ends.
	{"a,b\n\u200c=A1,\u200d=A1\n", ".csv", "a,b\n\u200c'=A1,\u200d'=A1\n"},
	{"a,b\nx,\"-1,5*F()\"\n", ".csv", "a,b\nx,\"'-1,5*F()\"\n"},
	{"a,b\nx;-1;y,z\n", ".csv"},
	{"a,b,c\nx,-1,(y)\n", ".csv"},
	{"a,b\n-1\n(x),y\n-2", ".csv"},
	{"a,b\nx,\"-1", ".csv"},
	// A tab or newline that one reader splits at is a space to another.
	{"0,0\n0,\t+\tF(", ".csv", "0,0\n0,\t'+\tF("},
	{"a\tb\n-\tSUM(A1)\n\t+\t2*F()\n", ".csv", "a\tb\n'-\tSUM(A1)\n\t'+\t2*F()\n"},
	{"a,b\nc,d\nx,\"\n\n+\nF()\"\n", ".csv", "a,b\nc,d\nx,\"\n\n'+\nF()\"\n"},
	{"a\tb\tc\n\t-1\t-2\n-\t-\tx\n\"\"\t-1\ty\nx\t-\t(y)\n", ".csv"},
	{"a,\tb\n1,\t-1\n\"x,\",-1\n", ".csv"},
	{"a,b,c\nx,\t-1,5*F()\n", ".csv", "a,b,c\nx,\t'-1,5*F()\n"},
	{"a\tb\n-1\t*A1\n", ".csv", "a\tb\n'-1\t*A1\n"},
	{"a,b,c\n,-1,(y)\n", ".csv"},
	{"-2+3+cmd|' /C calc'!A0", ".csv", "'-2+3+cmd|' /C calc'!A0"},
}

func TestText(t *testing.T) {
	for _, c := range texts {
		want := c[2]
		if want == "" {
			want = c[0]
		}
		if extension, got, err := rebuilt(t, answerOf(plain.Text, []byte(c[0]))); err != nil || extension != c[1] || string(got) != want {
			t.Errorf("%q: got %s %q, %v; want %s %q", c[0], extension, got, err, c[1], want)
		}
	}
}

var hostile = map[string][]byte{
	"nothing":                nil,
	"a file as it came":      []byte("%PDF-1.4 /JavaScript and so on"),
	"another version":        []byte("cordon-plain-2\nTtext"),
	"an unknown kind":        answerOf('X'),
	"no cause":               answerOf(plain.Held),
	"not UTF-8":              answerOf(plain.Text, []byte("\xff")),
	"no pixels":              answerOf(plain.Picture, raster(0, 1, 1)),
	"too few pixels":         answerOf(plain.Picture, raster(2, 2, 1), []byte("abc")),
	"appended data":          answerOf(plain.Picture, raster(1, 1, 1), []byte("ab")),
	"two channels":           answerOf(plain.Picture, raster(1, 1, 2), []byte("ab")),
	"too wide":               answerOf(plain.Picture, raster(plain.MaxSide+1, 1, 1), make([]byte, plain.MaxSide+1)),
	"an overflow":            answerOf(plain.Picture, raster(1<<32-1, 1<<32-1, 4)),
	"no pages":               answerOf(plain.Document, uint32(0)),
	"endless pages":          answerOf(plain.Document, uint32(1<<32-1)),
	"a missing page":         answerOf(plain.Document, uint32(2), letter, raster(1, 1, 1), []byte("a")),
	"no paper":               answerOf(plain.Document, uint32(1), plain.Paper{}, raster(1, 1, 1), []byte("a")),
	"vast paper":             answerOf(plain.Document, uint32(1), plain.Paper{Width: 1 << 31, Height: 1000}, raster(1, 1, 1), []byte("a")),
	"a page of two channels": answerOf(plain.Document, uint32(1), letter, raster(1, 1, 2), []byte("ab")),
	"a transparent page":     answerOf(plain.Document, uint32(1), letter, raster(1, 1, 4), []byte("abcd")),
}

func TestHostileAnswersAreRefused(t *testing.T) {
	for name, answer := range hostile {
		if extension, _, err := rebuilt(t, answer); !errors.Is(err, errMalformed) || extension != "" {
			t.Errorf("%s: got %q, %v", name, extension, err)
		}
	}
	page := answerOf(plain.Document, letter, raster(1, 1, 1), []byte("a"))[len(plain.Magic)+1:]
	for name, answer := range map[string][]byte{
		"too much text":   answerOf(plain.Text, make([]byte, plain.MaxText+1)),
		"too many pages":  answerOf(plain.Document, uint32(plain.MaxPages+1), bytes.Repeat(page, plain.MaxPages+1)),
		"too many pixels": answerOf(plain.Picture, raster(8000, 8001, 1), make([]byte, 8000*8001)),
	} {
		if _, err := rebuild(t.Context(), bytes.NewReader(answer), io.Discard); !errors.Is(err, errMalformed) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if _, _, err := rebuilt(t, answerOf(plain.Held, []byte("run this"))); err == nil || err.Error() != "the quarantine VM gave an unknown cause" {
		t.Errorf("the guest's own words: got %v", err)
	}
}

func TestOnlyAFileInTheFolderIsAnAnswer(t *testing.T) {
	dir := t.TempDir()
	out := filepath.Join(dir, "out")
	err := errors.Join(os.WriteFile(filepath.Join(dir, "other"), answerOf(plain.Text), 0o600),
		os.MkdirAll(filepath.Join(out, "folder"), 0o700), os.Symlink("../other", filepath.Join(out, "link")))
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]error{"link": errMalformed, "folder": errMalformed, "missing": errNoAnswer, "../other": errNoAnswer} {
		if _, err := Rebuild(t.Context(), out, name, io.Discard); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", name, err, want)
		}
	}
}

func TestVersion1(t *testing.T) {
	golden, err := os.ReadFile("testdata/v1.plain")
	if want := answerOf(plain.Document, uint32(1), letter, raster(2, 1, plain.Gray), []byte{0, 255}); err != nil || !bytes.Equal(golden, want) {
		t.Fatalf("the format changed: %q, %v", want, err)
	}
	if extension, data, err := rebuilt(t, golden); err != nil || extension != ".pdf" || !bytes.Contains(data, []byte("/MediaBox [0 0 612 792]")) {
		t.Errorf("got %s %q, %v", extension, data, err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Rebuild(ctx, "testdata", "v1.plain", io.Discard); !errors.Is(err, context.Canceled) {
		t.Errorf("once cancelled: got %v", err)
	}
}

func TestPagesAreStreamed(t *testing.T) {
	const pages = 8
	page := answerOf(plain.Document, letter, raster(1275, 1650, plain.Gray), make([]byte, 1275*1650))[len(plain.Magic)+1:]
	answer := answerOf(plain.Document, uint32(pages), bytes.Repeat(page, pages))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := rebuild(t.Context(), bytes.NewReader(answer), io.Discard)
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; err != nil || used > uint64(len(page)) {
		t.Errorf("allocated %d bytes, more than one page: %v", used, err)
	}
}

func FuzzRebuild(f *testing.F) {
	for _, c := range texts {
		f.Add(answerOf(plain.Text, []byte(c[0])))
	}
	for _, answer := range hostile {
		f.Add(answer[:min(len(answer), 100)])
	}
	f.Add(answerOf(plain.Picture, raster(1, 2, 4), []byte("abcdefgh")))
	f.Add(answerOf(plain.Document, uint32(1), letter, raster(1, 1, 3), []byte("abc")))
	f.Fuzz(func(t *testing.T, answer []byte) {
		var out bytes.Buffer
		extension, err := rebuild(t.Context(), bytes.NewReader(answer), &out)
		data := out.Bytes()
		switch {
		case err != nil:
			if !errors.Is(err, errMalformed) && !errors.As(err, new(plain.Cause)) {
				t.Fatalf("an error outside the set: %v", err)
			}
		case extension == ".png":
			if _, err := png.Decode(&out); err != nil {
				t.Fatal(err)
			}
		case extension == ".pdf":
			if !bytes.HasSuffix(data, []byte("%%EOF\n")) {
				t.Fatal("the PDF is not whole")
			}
		case extension == ".json":
			wantClean(t, string(data))
			wantCleanJSON(t, data)
		case extension == ".csv":
			wantClean(t, string(data))
			wantNoFormula(t, data)
		case extension == ".txt":
			wantClean(t, string(data))
		default:
			t.Fatalf("the extension %q", extension)
		}
	})
}

func wantClean(t *testing.T, s string) {
	if !utf8.ValidString(s) || strings.ContainsFunc(s, func(r rune) bool {
		return unicode.IsControl(r) && r != '\n' && r != '\t' || unicode.Is(unicode.Bidi_Control, r)
	}) {
		t.Fatalf("not clean: %q", s)
	}
}

func wantCleanJSON(t *testing.T, data []byte) {
	if !json.Valid(data) {
		t.Fatalf("not JSON: %q", data)
	}
	d := json.NewDecoder(bytes.NewReader(data))
	d.UseNumber()
	for token, err := d.Token(); err == nil; token, err = d.Token() {
		if s, ok := token.(string); ok {
			wantClean(t, s)
		}
	}
}

// wantNoFormula reads data with each separator. A signed cell may remain, but no call.
func wantNoFormula(t *testing.T, data []byte) {
	for _, separator := range separators {
		r := csv.NewReader(bytes.NewReader(data))
		r.Comma, r.LazyQuotes, r.FieldsPerRecord = separator, true, -1
		for row, err := r.Read(); err == nil; row, err = r.Read() {
			for _, cell := range row {
				cell = strings.TrimSpace(cell)
				if strings.IndexAny(cell, "=@") == 0 || strings.IndexAny(cell, "+-") == 0 && strings.HasPrefix(strings.TrimLeft(cell, "+-*0123456789., \t\n"), "F(") {
					t.Fatalf("with %q, %q has the formula %q", separator, data, cell)
				}
			}
		}
	}
}
