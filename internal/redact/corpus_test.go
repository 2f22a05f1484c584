//go:build corpus

package redact

import (
	"encoding/json"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/cordon/internal/testbin"
)

// The sentences say which kinds of entity they hold, but not where. So one counts as
// caught if it gained the right tag and no remnant of such an entity is beside or outside it.
func TestCorpusOfPresidioSentences(t *testing.T) {
	data, err := os.ReadFile(testbin.Corpus(t, "pii/presidio-synth.jsonl")[0])
	if err != nil {
		t.Fatal(err)
	}
	promised := map[string]tag{"EMAIL_ADDRESS": email, "PHONE_NUMBER": number, "CREDIT_CARD": number}
	remnant := regexp.MustCompile(`@|\d[-.)x ]*\[number]|\[number][-.(x ]*\d`)
	all, hit := map[string]int{}, map[string]int{}
	for line := range strings.Lines(string(data)) {
		var sentence struct {
			Text     string
			Entities []string
		}
		if err := json.Unmarshal([]byte(line), &sentence); err != nil {
			t.Fatal(err)
		}
		got := Text(sentence.Text, nil)
		count := func(group string, ok bool) {
			if all[group]++; ok {
				hit[group]++
			}
		}
		private := false
		for _, entity := range sentence.Entities {
			if want, ok := promised[entity]; ok {
				private = true
				caught := strings.Contains(got, tagText[want]) && !remnant.MatchString(got)
				if count(entity, caught); !caught {
					t.Logf("missed %s: %q", entity, got)
				}
			}
		}
		if !private {
			count("others, unchanged", got == sentence.Text)
			if got != sentence.Text {
				t.Logf("also changed %v: %q", sentence.Entities, got)
			}
		}
	}
	for _, group := range slices.Sorted(maps.Keys(all)) {
		t.Logf("%s: %d of %d", group, hit[group], all[group])
	}
	for entity := range promised {
		if all[entity] == 0 || hit[entity]*100 < all[entity]*90 {
			t.Errorf("%s: want at least 90%%", entity)
		}
	}
}
