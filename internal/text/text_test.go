package text

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"
)

func TestEscape(t *testing.T) {
	for in, want := range map[string]string{
		"é 日本 'a' \ufffd": "é 日本 'a' \ufffd", "\x1b[2J\x00\r\n\t\x7f": `\x1b[2J\x00\r\n\t\x7f`,
		"\u0085\u009b": `\u0085\u009b`, "\u202e\u2066\u2028": `\u202e\u2066\u2028`, "a\xff\x9b": `a\xff\x9b`,
		"\u200b\u3164\ufe01\U000e0041": `\u200b\u3164\ufe01\U000e0041`,
	} {
		if got := Escape(in); got != want {
			t.Errorf("Escape(%q) = %q, want %q", in, got, want)
		}
	}
	if got := EscapeLines("a\n\t\r"); got != "a\n\t\\r" {
		t.Errorf("EscapeLines = %q", got)
	}
}

func TestWriteJSON(t *testing.T) {
	for in, want := range map[string]string{
		`{"é~":"\n"}`: `{"é~":"\n"}`, "\"a\x7fb\u009b\u202e\u3164c\"": `"a\u007fb\u009b\u202e\u3164c"`,
		"\"\U000e0041\"": `"\udb40\udc41"`, "\"\x9b\"": `"\ufffd"`,
	} {
		var got strings.Builder
		if err := WriteJSON(&got, []byte(in)); err != nil || got.String() != want+"\n" || !json.Valid([]byte(want)) {
			t.Errorf("WriteJSON(%q) = %q, %v", in, got.String(), err)
		}
	}
	r, w := io.Pipe()
	r.Close()
	if WriteJSON(w, []byte("1")) == nil {
		t.Error("a failed write went unreported")
	}
}

func TestRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f")
	for _, c := range []struct{ in, want, err string }{
		{"", "", ""}, {"12345678", "12345678", ""}, {"\ufeffé\r\n", "é\r\n", ""},
		{"\xff\xfe\xe9\x00\x3d\xd8\x00\xde", "é😀", ""}, {"\xfe\xff\x00\xe9\xff\xfd", "é\ufffd", ""},
		{"123456789", "", "f: larger than the limit of 8 B"}, {"\xff\xfeNNNNNN", "", "larger"},
		{"\ufffd\ncaf\xe9", "", "f:2: byte 0xe9 is not UTF-8"}, {"\ufeff\xe9", "", "f:1: byte 0xe9"}, {"a\x00b\x00", "", "byte 0x00"},
		{"\xff\xfea\x00b", "", "cut short"}, {"\xff\xfe\x3d\xd8a\x00", "", "damaged"},
	} {
		if err := os.WriteFile(path, []byte(c.in), 0o600); err != nil {
			t.Fatal(err)
		}
		got, err := ReadFile(path, 8)
		if string(got) != c.want || (err == nil) != (c.err == "") || err != nil && !strings.Contains(err.Error(), c.err) {
			t.Errorf("%q: got %q, %v; want %q, %s", c.in, got, err, c.want, c.err)
		}
		if streamed, _ := io.ReadAll(NewReader(strings.NewReader(c.in))); c.err == "" && string(streamed) != c.want {
			t.Errorf("NewReader(%q) yields %q", c.in, streamed)
		}
	}
	if _, err := Read("f", iotest.ErrReader(io.ErrClosedPipe), 8); err == nil {
		t.Error("a failed read went unreported")
	}
}

func FuzzRead(f *testing.F) {
	f.Add("\xff\xfea\x00")
	f.Add("\ufeffa\x1b")
	f.Fuzz(func(t *testing.T, s string) {
		if got, _ := Read("f", strings.NewReader(s), 64); !utf8.Valid(got) || len(got) > 64 {
			t.Errorf("read %q", got)
		}
	})
}

func TestParseSize(t *testing.T) {
	for in, want := range map[string]int64{"4096": 4096, "64MiB": 64 << 20, "1.5 GB": 1.5e9, " 2k ": 2048, "1G": 1 << 30,
		"": -1, "-1": -1, "1,5G": -1, "8EiB": -1, "lots": -1, "1kk": -1} {
		if got, err := ParseSize(in); (err != nil) != (want < 0) || err == nil && got != want {
			t.Errorf("ParseSize(%q) = %d, %v", in, got, err)
		}
	}
}

func TestWords(t *testing.T) {
	known := []string{"gram", "grams", "max-time"}
	for i, c := range [][2]string{
		{Size(1 << 20), "1 MiB"}, {Size(1536), "1.5 KiB"}, {Size(-1), "0 B"}, {Count(1, "step"), "1 step"}, {Count(0, "step"), "0 steps"},
		{List(nil), ""}, {List(known[:1]), "gram"}, {List(known), "gram, grams and max-time"},
		{Suggest("gramss", known), ` (did you mean "grams"?)`}, {Suggest("MAX_TIME", known), ` (did you mean "max-time"?)`},
		{Suggest("grxx", known), ""}, {Suggest("gram", append(slices.Repeat([]string{strings.Repeat("x", 128)}, 10_000), "gram")), ""},
	} {
		if c[0] != c[1] {
			t.Errorf("%d: got %q, want %q", i, c[0], c[1])
		}
	}
}
