//go:build corpus

package screen

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"example.com/cordon/internal/testbin"
)

// The detectors were developed on the odd lines, so the even ones are counted apart too.
func TestCorpusOfPresidioSentences(t *testing.T) {
	data := must(os.ReadFile(testbin.Corpus(t, "pii/presidio-synth.jsonl")[0]))
	detectors := builtIn()
	private := setOf("CREDIT_CARD IBAN_CODE US_SSN EMAIL_ADDRESS PHONE_NUMBER")
	right, all := map[string]int{}, map[string]int{}
	for i, line := range slices.Collect(strings.Lines(string(data))) {
		var sentence struct {
			Text     string
			Entities []string
		}
		if err := json.Unmarshal([]byte(line), &sentence); err != nil {
			t.Fatal(err)
		}
		want := "SAFE"
		if slices.ContainsFunc(sentence.Entities, func(entity string) bool { return private[entity] }) {
			want = "HELD"
		} else if len(sentence.Entities) > 0 {
			continue
		}
		result, _, _ := judge([]byte(sentence.Text), detectors)
		for _, group := range []string{want, want + []string{", odd lines", ", even lines"}[i%2]} {
			all[group]++
			if result == want {
				right[group]++
			}
		}
	}
	for _, group := range []string{"HELD", "HELD, even lines", "SAFE", "SAFE, even lines"} {
		t.Logf("%s: %d of %d", group, right[group], all[group])
		if all[group] == 0 || right[group]*100 < all[group]*95 {
			t.Errorf("%s: want at least 95%%", group)
		}
	}
}
