//go:build linux

package bench

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"example.com/cordon/internal/guest/screen"
)

// BenchmarkScreenQuality screens each sentence as a file. The detectors were
// developed on the odd lines, so the even ones are reported apart.
func BenchmarkScreenQuality(b *testing.B) {
	data, err := os.ReadFile("../../shared/testdata/pii/presidio-synth.jsonl")
	if err != nil {
		b.Skip(err)
	}
	dir := b.TempDir()
	check(b, os.Mkdir(filepath.Join(dir, "files"), 0o700))
	private := []string{"CREDIT_CARD", "IBAN_CODE", "US_SSN", "EMAIL_ADDRESS", "PHONE_NUMBER"}
	type sample struct{ outcome, half string }
	samples := map[string]sample{}
	for i, line := range slices.Collect(strings.Lines(string(data))) {
		var sentence struct {
			Text     string
			Entities []string
		}
		check(b, json.Unmarshal([]byte(line), &sentence))
		s := sample{"released", []string{"developed", "unseen"}[i%2]}
		if slices.ContainsFunc(sentence.Entities, func(e string) bool { return slices.Contains(private, e) }) {
			s.outcome = "held"
		} else if len(sentence.Entities) > 0 {
			continue
		}
		samples[strconv.Itoa(i)] = s
		check(b, os.WriteFile(filepath.Join(dir, "files", strconv.Itoa(i)), []byte(sentence.Text), 0o600))
	}
	check(b, screen.Main(dir, dir))
	verdicts, err := os.ReadFile(filepath.Join(dir, "verdicts.jsonl"))
	check(b, err)
	right, all := map[string]float64{}, map[string]float64{}
	for line := range strings.Lines(string(verdicts)) {
		var v struct{ Name, Verdict string }
		check(b, json.Unmarshal([]byte(line), &v))
		s := samples[v.Name]
		for _, key := range []string{s.outcome, s.outcome + "-" + s.half} {
			all[key]++
			if (v.Verdict == "SAFE") == (s.outcome == "released") {
				right[key]++
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	for key, n := range all {
		b.ReportMetric(100*right[key]/n, fmt.Sprintf("%%-%s-of-%v", key, n))
	}
	b.ReportMetric(95, "target-%")
}

// BenchmarkScreenThousandFiles compares a screened run with the same run unscreened.
func BenchmarkScreenThousandFiles(b *testing.B) {
	const files = 1000
	p := empty(b)
	check(b, os.Mkdir(filepath.Join(p.dir, "many"), 0o700))
	for i := range files {
		result := fmt.Sprintf("Cohort %d, as of 2024-03-15\n\nregion,n,mean\nnorth,%d,45.25\nsouth,%d,44.81\n", i, 1200+i, 900+i)
		if i%10 == 0 {
			result += "Questions to bo@example.org\n"
		}
		check(b, os.WriteFile(filepath.Join(p.dir, "many", strconv.Itoa(i)), []byte(result), 0o600))
	}
	runs := 0
	run := func(folder string, want int, flags ...string) {
		runs++
		out := fmt.Sprint("out", runs)
		output(b, p.command(slices.Concat([]string{"run", "--in", "many", "--out", out}, flags, []string{"--", "cp", "-r", "/in/many", "/out"})...))
		got, err := os.ReadDir(filepath.Join(p.dir, out, folder))
		check(b, err)
		same(b, strconv.Itoa(len(got)), strconv.Itoa(want))
	}
	compare(b, 3, 5, 1, func() {
		run("released", files*9/10, "--screen", "--label", fmt.Sprint("bench", runs), "--max-released-files", strconv.Itoa(files))
	}, func() { run("many", files) })
}
