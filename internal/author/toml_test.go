package author

import (
	"fmt"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"
)

// FuzzTOML holds the tree to go-toml's own decoder on what may be defined twice.
func FuzzTOML(f *testing.F) {
	for _, seed := range []string{
		shipping, "a = 1\na = 2", "[a]\n[a]", "[a.b]\n[a]", "[a.b]\n[a]\n[a]", "[a.b]\n[a]\nb.c = 1",
		"[a.b.c]\n[a]\nb.d = 1", "a.b = 1\n[a]", "a.b = 1\n[a.c]", "a = {}\n[a.b]", "a = {}\na.b = 1",
		"a = 1\n[a.b]", "a = {b.c = 1, b.d = 2}", "a = {b = 1, b = 2}", "a = [[{b = [1]}], 0x1f]",
		"a = ", "a = '''\n", "[", "a = [1,\n", "a\n\n", "a = \"\\",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, source string) {
		_, line, err := parseTOML([]byte(source))
		if err != nil && (line < 1 || line > 1+strings.Count(source, "\n")) {
			t.Fatalf("line %d: %v", line, err)
		}
		var decoded map[string]any
		reference := toml.Unmarshal([]byte(source), &decoded)
		ours, theirs := strings.Contains(fmt.Sprint(err), "already defined on"), strings.Contains(fmt.Sprint(reference), "already")
		if ours && reference == nil || theirs && err == nil {
			t.Fatalf("got %v, but go-toml gives %v", err, reference)
		}
	})
}
