package rehearse

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"unicode/utf8"
)

const (
	maxShown       = 500 // bytes of a value
	maxDifferences = 20
)

// brief returns the start of a long text.
func brief[T ~string | ~[]byte](s T) string {
	if len(s) <= maxShown {
		return string(s)
	}
	return fmt.Sprintf("%s... (%d bytes)", strings.ToValidUTF8(string(s[:maxShown]), ""), len(s))
}

// contrast shows two texts that differ, from just before the place where they do.
func contrast(at, got, want string) string {
	same := 0
	for same < min(len(got), len(want)) && got[same] == want[same] {
		same++
	}
	if same > maxShown/2 {
		from := same - 40
		for from > 0 && !utf8.RuneStart(got[from]) {
			from--
		}
		got, want = "..."+got[from:], "..."+want[from:]
	}
	return fmt.Sprintf("%s: got %s, want %s", at, brief(got), brief(want))
}

// compareJSON names the first places at which two documents differ. want is valid.
func compareJSON(at string, got, want []byte) []string {
	if bytes.Equal(got, want) {
		return nil
	}
	if !json.Valid(got) {
		return []string{fmt.Sprintf("%s: got %q, which is not JSON", at, brief(got))}
	}
	var found differences
	found.compare(at, decode(got), decode(want))
	if len(found) > maxDifferences {
		found[maxDifferences] = "and more"
	}
	return found
}

func decode(valid []byte) (v any) {
	d := json.NewDecoder(bytes.NewReader(valid))
	d.UseNumber()
	_ = d.Decode(&v)
	return v
}

// absent stands for a field or element that only the other side has.
type absent struct{}

type differences []string

func (d *differences) compare(at string, got, want any) {
	if len(*d) > maxDifferences {
		return
	}
	switch g := got.(type) {
	case map[string]any:
		if w, ok := want.(map[string]any); ok {
			both := maps.Clone(g)
			maps.Copy(both, w)
			for _, name := range slices.Sorted(maps.Keys(both)) {
				d.compare(at+"."+brief(name), field(g, name), field(w, name))
			}
			return
		}
	case []any:
		if w, ok := want.([]any); ok {
			for i := range max(len(g), len(w)) {
				d.compare(fmt.Sprintf("%s[%d]", at, i), element(g, i), element(w, i))
			}
			return
		}
	case json.Number:
		if w, ok := want.(json.Number); ok && sameNumber(g, w) {
			return
		}
	}
	if g, w := show(got), show(want); g != w {
		*d = append(*d, contrast(at, g, w))
	}
}

// sameNumber has 1.50 equal 1.5, and keeps 64-bit integers apart.
func sameNumber(a, b json.Number) bool {
	if len(a)+len(b) > maxShown {
		return false
	}
	x, _, errX := big.ParseFloat(string(a), 10, 128, big.ToNearestEven)
	y, _, errY := big.ParseFloat(string(b), 10, 128, big.ToNearestEven)
	return errX == nil && errY == nil && !x.IsInf() && x.Cmp(y) == 0
}

func field(object map[string]any, name string) any {
	if v, ok := object[name]; ok {
		return v
	}
	return absent{}
}

func element(list []any, i int) any {
	if i < len(list) {
		return list[i]
	}
	return absent{}
}

func show(v any) string {
	if _, ok := v.(absent); ok {
		return "nothing"
	}
	var out strings.Builder
	e := json.NewEncoder(&out)
	e.SetEscapeHTML(false)
	_ = e.Encode(v) // it was decoded from JSON
	return strings.TrimSpace(out.String())
}
