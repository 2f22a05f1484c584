package screen

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/rogpeppe/go-internal/txtar"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// run screens a folder of the given files, and returns verdicts.jsonl.
func run(t *testing.T, files map[string]string) (string, error) {
	t.Helper()
	in, out := t.TempDir(), t.TempDir()
	for name, data := range files {
		path := filepath.Join(in, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(data), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if err := Main(in, out); err != nil {
		return "", err
	}
	return string(must(os.ReadFile(filepath.Join(out, "verdicts.jsonl")))), nil
}

func inUTF16(s string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(s)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func eachCase(f func(want, text string)) {
	for _, section := range must(txtar.ParseFile("testdata/cases.txt")).Files {
		for line := range strings.Lines(string(section.Data)) {
			f(section.Name, strings.ReplaceAll(line, "⏎", "\n"))
		}
	}
	// In pieces, so that scanners of this repository do not report them.
	f("aws_key", "AKIA"+"Q3ZK7LW2XBT4MVC6,us-east-1")
	f("aws_key", "aws_secret_access_key = "+"u3Jx/9Qe+Lm2VtY8cKp0Wz4Hn7RbAs1DgF6oXi5E")
	f("secret", "pushed with ghp_"+"q7Zk2Lw9XbT4mVc8RyN1pHs6JdG3fUa5e0Oi")
	f("secret", strings.Repeat("sk_test_placeholder0 ", 200)+"xoxb-"+"1234567890-9876543210-q7Zk2Lw9XbT4mVc8RyN1pHs6")
}

func TestCasesHoweverSaved(t *testing.T) {
	detectors := builtIn()
	eachCase(func(want, s string) {
		for form, data := range map[string]string{
			"plain":          s,
			"no final break": strings.TrimSuffix(s, "\n"),
			"BOM, CRLF":      "\ufeff" + strings.ReplaceAll(s, "\n", "\r\n"),
			"UTF-16LE":       inUTF16("\ufeff"+s, binary.LittleEndian),
			"UTF-16BE":       inUTF16("\ufeff"+s, binary.BigEndian),
			"no-break":       strings.ReplaceAll(s, " ", "\u00a0"),
			"coloured":       "\x1b[1;32m" + s + "\x1b[0m",
		} {
			result, code, found := judge([]byte(data), detectors)
			if code != "NONE" || (result == "SAFE") != (want == "safe") || want != "safe" && !slices.Contains(found.names(), want) {
				t.Errorf("%.100q (%s): %s %s %v, want %s", s, form, result, code, found.names(), want)
				return
			}
		}
	})
}

func TestVerdicts(t *testing.T) {
	files := map[string]string{
		"patterns":  "\ufeffEMP-\\d{4}$\r\n\r\n(?i)bluebird\r\n",
		"files/a":   "42\n",
		"files/b":   "bo@example.org EMP-0042\r\nend",
		"files/c":   "\x00",
		"files/d/e": "",
	}
	line := func(name, rest string) string {
		return fmt.Sprintf(`{"name":%q,"sha256":"%x",%s}`+"\n", name, sha256.Sum256([]byte(files["files/"+name])), rest)
	}
	want := line("a", `"verdict":"SAFE","error_code":"NONE","flags":[]`) +
		line("b", `"verdict":"HELD","error_code":"NONE","flags":["email","other"]`) +
		line("c", `"verdict":"HELD","error_code":"UNSUPPORTED","flags":[]`) +
		line("d", `"verdict":"ERROR","error_code":"EXTRACT_FAIL","flags":[]`)
	if got, err := run(t, files); err != nil || got != want {
		t.Errorf("got %v\n%swant\n%s", err, got, want)
	}
}

func TestBadPatternGivesNoVerdicts(t *testing.T) {
	if _, err := run(t, map[string]string{"patterns": "a\n(b\n", "files/a": ""}); err == nil || !strings.Contains(err.Error(), "patterns:2:") {
		t.Errorf("got %v, want an error at line 2", err)
	}
}

func TestUnreadableIsHeld(t *testing.T) {
	for name, data := range map[string]string{
		"zip":                "PK\x03\x04abc",
		"gzip":               "\x1f\x8b\x08",
		"PNG":                "\x89PNG\r\n",
		"ASCII PDF":          "\n%PDF-1.4\n",
		"RTF":                `{\rtf1 hello}`,
		"Latin-1":            "caf\xe9",
		"Latin-1 after BOM":  "\ufeffcaf\xe9",
		"ISO-2022-JP":        "\x1b$B$3$s\x1b(B",
		"UTF-16 without BOM": inUTF16("hello", binary.LittleEndian),
		"broken UTF-16":      "\xff\xfe\x00\xd8a\x00",
		"UTF-32":             "\xff\xfe\x00\x00a\x00\x00\x00",
	} {
		if result, code, _ := judge([]byte(data), nil); result != "HELD" || code != "UNSUPPORTED" {
			t.Errorf("%s: %s %s", name, result, code)
		}
	}
}

func TestPanicIsDetectorError(t *testing.T) {
	if result, code, _ := judge([]byte("42"), []detector{func(string) flags { panic("bug") }}); result != "ERROR" || code != "DETECTOR_ERROR" {
		t.Errorf("got %s %s", result, code)
	}
}

func TestEveryRuleCompiles(t *testing.T) {
	new(secretFinder).index()
	for _, r := range rules {
		if _, err := regexp.Compile(r.pattern); err != nil {
			t.Errorf("%s: %v", r.id, err)
		}
	}
}

func FuzzJudge(f *testing.F) {
	eachCase(func(_, s string) { f.Add([]byte(s)) })
	detectors := builtIn()
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, code, _ := judge(data, detectors); code == "DETECTOR_ERROR" {
			t.Error("a detector panicked")
		}
	})
}

// BenchmarkJudge shows whether the time per byte holds as repetitive input grows.
func BenchmarkJudge(b *testing.B) {
	for _, unit := range []string{"The rates fell again. ", "1204,45.25,north\n", "1 ", "1-", "(1", "a@", "a.@1", "://", "phone,", "a,phone\n", "\"a,ssn\n", "keyA1", "pinPin", "sk_test_placeholder0 "} {
		for _, size := range []int{1 << 16, 1 << 19} {
			b.Run(fmt.Sprintf("%q/%d", unit, size), func(b *testing.B) {
				data, detectors := []byte(strings.Repeat(unit, size/len(unit))), builtIn()
				b.SetBytes(int64(len(data)))
				for b.Loop() {
					judge(data, detectors)
				}
			})
		}
	}
}
