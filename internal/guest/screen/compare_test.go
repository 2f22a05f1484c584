package screen

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/charmap"
)

// repeats reports which of the outputs repeat the input, and returns the notes.
func repeats(t testing.TB, input map[string]string, outputs ...string) ([]bool, string) {
	t.Helper()
	dir := t.TempDir()
	for name, data := range input {
		must(0, os.WriteFile(filepath.Join(dir, name), []byte(data), 0o600))
	}
	var notes strings.Builder
	c := comparison{input: []string{dir}, notes: &notes, copies: map[int]string{}}
	for i, output := range outputs {
		s, ok := decode([]byte(output))
		if !ok {
			t.Fatalf("cannot decode %.100q", output)
		}
		must(0, c.add(i, s))
	}
	must(0, c.flush())
	held := make([]bool, len(outputs))
	for i := range c.copies {
		held[i] = true
	}
	return held, notes.String()
}

var seed = flag.Uint64("seed", 4, "of the tables in TestPublishedRates")

// The figures in the docs are these. With -v it lists what it gets wrong.
func TestPublishedRates(t *testing.T) {
	honest := map[string]bool{oneLabel: true, crossTabs: true, writtenUp: true}
	right, all := map[string]int{}, map[string]int{}
	detectors := builtIn()
	for _, size := range []int{40, 300, 1000} {
		for _, s := range studies(*seed, size) {
			samples := s.samples()
			texts := make([]string, len(samples))
			for i, sample := range samples {
				texts[i] = sample.text
			}
			held, _ := repeats(t, map[string]string{s.name + ".csv": s.table.separated(',')}, texts...)
			for i, sample := range samples {
				var found flags
				if honest[sample.kind] { // which must pass the detectors too
					_, _, found = judge([]byte(sample.text), detectors)
				}
				if all[sample.kind]++; (held[i] || found != 0) != honest[sample.kind] {
					right[sample.kind]++
				} else if testing.Verbose() {
					t.Logf("%d %s, %.12s: %s %v", size, s.name, sample.kind, sample.name, found.names())
				}
			}
		}
	}
	docs := string(must(os.ReadFile("../../../docs/reference/screen.md")))
	for kind, n := range all {
		if row := fmt.Sprintf("| %s | %d of %d |", kind, right[kind], n); !strings.Contains(docs, row) {
			t.Errorf("docs/reference/screen.md lacks %s", row)
		}
	}
}

func TestInputHoweverSaved(t *testing.T) {
	table := studies(1, 300)[0].table
	plain := table.separated(',')
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	must(w.Write([]byte(plain)))
	must(0, w.Close())
	inputs := map[string]string{
		"UTF-16LE":     inUTF16("\ufeff"+table.separated('\t'), binary.LittleEndian),
		"UTF-16BE":     inUTF16("\ufeff"+formats["JSON"](table), binary.BigEndian),
		"Windows-1252": must(charmap.Windows1252.NewEncoder().String(plain)),
		"CR":           strings.ReplaceAll(plain, "\n", "\r"),
		"title":        "Export of May\n\n" + plain,
		"colons":       table.separated(':'),
		"gzip":         zipped.String(),
		"in a string":  string(must(json.Marshal(map[string]string{"csv": plain}))),
		"in bytes":     `{"csv":"` + base64.StdEncoding.EncodeToString([]byte(plain)) + `"}`,
		"flawed JSON":  "{oops}\n" + formats["JSON Lines"](table),
		"two lines":    strings.ReplaceAll(table.each("", "%.0s%q", ",", "\n"), " Lane", "\nLane"),
		"sentences":    table.pick("name street diagnosis region").each("Seen today: ", "%s is %s", ", ", ".\n"),
		"spaces":       table.pick("id name age street diagnosis region").each("", "%.0s%s", " ", "\n"),
	}
	for name, format := range formats {
		if name != "prose" {
			inputs[name] = format(table)
		}
	}
	leak := table.pick("diagnosis street name")
	outputs := []string{leak.separated('|'), inUTF16("\ufeff"+formats["prose"](leak.some(10)), binary.LittleEndian), leak.some(1).separated(','),
		table.group("diagnosis", "cost", "count").separated(','), formats["JSON"](table.group("region diagnosis", "cost", "count mean"))}
	for name, input := range inputs {
		if held, notes := repeats(t, map[string]string{"data": input}, outputs...); fmt.Sprint(held) != "[true true true false false]" || notes != "" {
			t.Errorf("%s: held %v, noted %q", name, held, notes)
		}
	}
}

func TestWhatRepeatsRecords(t *testing.T) {
	const few = "name,street,condition\nAda Lovelace,12 Mill Lane,asthma\nJosé García,7 Oak Road,gout\nBo Berg,3 Park Close,asthma\nMei Kim,90 High Street,lupus\n"
	const person = `{"name": "Ada Lovelace", "address": {"street": "12 Mill Lane"}, "condition": "asthma"}`
	table := studies(1, 300)[0].table
	many := table.separated(',')
	orders := studies(1, 300)[2].table
	wards := map[string]string{"a.csv": many, "wards.csv": "code,ward,site\nW01,Intensive Care,Main Site\nW02,Day Surgery,Main Site\nW03,Stroke Unit,Annex\n"}
	for _, c := range []struct {
		name   string
		input  map[string]string
		output string
		held   bool
	}{
		{"a traceback", map[string]string{"a": few}, "ValueError: bad row ['Bo Berg', '3 Park Close']", true},
		{"surname first, no accents", map[string]string{"a": few}, "GARCIA, JOSE: gout", true},
		{"a value a line", map[string]string{"a": few}, "Mei Kim\n90 High Street\n", true},
		{"by column", map[string]string{"a": few}, `{"who":{"0":"Ada Lovelace","1":"Bo Berg","2":"Mei Kim"}}`, true},
		{"counts of a few", map[string]string{"a": few}, "condition,n\nasthma,2\ngout,1\nlupus,1\n", false},
		{"the header", map[string]string{"a": "Full Name,Visit Date,Ward Code,2023\nAda Lovelace,2024-01-02,W1,4\n"}, "Full Name,Visit Date,Ward Code,2023\n", false},
		{"first names", map[string]string{"a": "who,what\nalice,flu\nbob,gout\ncarol,flu\n"}, "flu alice\ngout bob\nflu carol\n", true},
		{"a name that is a month", map[string]string{"a": "first_name,last_name\nMay,Long\nTom,Long\n"}, "Long, May", true},
		{"one argument", map[string]string{"a": person}, `"Ada Lovelace has asthma"`, true},
		{"an answer about it", map[string]string{"a": person}, `{"condition":"asthma","risk":0.2}`, false},
		{"names as keys", map[string]string{"a": `{"Ada Lovelace":"flu","Bo Berg":"gout","Mei Kim":"flu"}`}, "Ada Lovelace\nBo Berg\nMei Kim\n", true},
		{"Chinese", map[string]string{"a": "姓名,病\n王小明,哮喘\n李华,痛风\n张伟,哮喘\n"}, "患者王小明患有哮喘。", true},
		{"parameters", map[string]string{"a": many, "b": `{"title":"Yearly Report","by":"region","year":2024}`}, "Yearly Report by region, 2024\nNorth 75\n", false},
		{"a script's own words", map[string]string{"a": many, "b.py": "print('Yearly Report', 'All Sites')\nprint('By Region', 'Total Cost')\n"}, "Yearly Report All Sites\nBy Region Total Cost\n", false},
		{"labels from a small table", wards, "W01,Intensive Care,120\nW02,Day Surgery,96\nW03,Stroke Unit,84\n", false},
		{"that table itself", wards, wards["wards.csv"], true},
		{"only labels, but every row", map[string]string{"a": many}, table.pick("region diagnosis").separated(','), true},
		{"names that recur", map[string]string{"a": orders.separated(',')}, orders.pick("buyer").some(20).separated(','), true},
		{"a row under a summary", map[string]string{"a": many}, table.group("city", "cost", "count max").separated(',') + table.some(1).pick("name cost").separated(' '), true},
		{"a row after a batch of words", map[string]string{"a": few}, strings.Repeat("a b c d e f g h\n", maxBatch/4) + "Bo Berg,asthma\n", true},
	} {
		if held, _ := repeats(t, c.input, c.output); held[0] != c.held {
			t.Errorf("%s: held is %v", c.name, held[0])
		}
	}
}

func TestInputThatIsNotComparedIsNamed(t *testing.T) {
	_, notes := repeats(t, map[string]string{"a.xlsx": "PK\x03\x04\x00", "b.pdf": "%PDF-1.7", "c.gz": "\x1f\x8b\x08", "d.sh": "echo", "e.csv": "a,b\n", "f": strings.Repeat("a,b\n", maxLine) + "\x00"}, "42")
	for _, want := range []string{`"a.xlsx": it is not text`, `"b.pdf": it is not text`, `"c.gz": unexpected EOF`, `"d.sh": it is a program`, `"f": it is not text`} {
		if !strings.Contains(notes, want) || strings.Contains(notes, "e.csv") {
			t.Errorf("want %s in:\n%s", want, notes)
		}
	}
}

func TestInputThatCannotBeReadFails(t *testing.T) {
	c := comparison{input: []string{filepath.Join(t.TempDir(), "gone")}}
	if must(0, c.add(0, "42")); c.flush() == nil {
		t.Error("there is no error")
	}
}

func FuzzCompare(f *testing.F) {
	for _, format := range formats {
		text := format(studies(1, 4)[0].table)
		f.Add(text, text)
	}
	f.Fuzz(func(t *testing.T, input, output string) {
		if _, ok := decode([]byte(output)); ok {
			repeats(t, map[string]string{"a": input}, output)
		}
	})
}

func BenchmarkCompare(b *testing.B) {
	table := studies(1, 200_000)[0].table
	input := map[string]string{"a.csv": table.separated(',')}
	for name, output := range map[string]grid{"summary": table.group("region diagnosis", "cost", "count mean"), "leak": table.pick("age sex city cost").some(40_000)} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(input["a.csv"])))
			for text := output.separated(','); b.Loop(); {
				if held, _ := repeats(b, input, text); held[0] != (name == "leak") {
					b.Fatal("wrong verdict")
				}
			}
		})
	}
}
