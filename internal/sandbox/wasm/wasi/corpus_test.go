//go:build corpus

package wasi

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"example.com/cordon/internal/testbin"
)

var (
	witComment   = regexp.MustCompile(`//.*`)
	witInterface = regexp.MustCompile(`(?ms)^interface ([a-z-]+) \{(.*?)^\}`)
	witItem      = regexp.MustCompile(`resource ([a-z-]+) *([{;])|(constructor)\(|([a-z0-9-]+): (static )?func|use [^;]*\{([^}]*)\};|type ([a-z-]+) = ([a-z-]+);|\}`)
)

// published returns the functions of each interface of WASI 0.2.12, and the
// names that it gives to types, each with the name that it stands for.
func published(t *testing.T) (funcs map[string][]string, types map[string]map[string]string, defined []string) {
	funcs, types = map[string][]string{}, map[string]map[string]string{}
	for _, file := range testbin.Corpus(t, "wasi-0.2.12/*/*.wit") {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, block := range witInterface.FindAllStringSubmatch(witComment.ReplaceAllString(string(source), ""), -1) {
			iface, resource := "wasi:"+filepath.Base(filepath.Dir(file))+"/"+block[1], ""
			funcs[iface], types[iface] = nil, map[string]string{}
			for _, m := range witItem.FindAllStringSubmatch(block[2], -1) {
				switch {
				case m[1] != "":
					types[iface][m[1]], defined = m[1], append(defined, m[1])
					if m[2] == "{" {
						resource = m[1]
					}
				case m[3] != "":
					funcs[iface] = append(funcs[iface], "[constructor]"+resource)
				case m[4] != "" && resource == "":
					funcs[iface] = append(funcs[iface], m[4])
				case m[5] != "":
					funcs[iface] = append(funcs[iface], "[static]"+resource+"."+m[4])
				case m[4] != "":
					funcs[iface] = append(funcs[iface], "[method]"+resource+"."+m[4])
				case m[6] != "":
					for used := range strings.SplitSeq(m[6], ",") {
						words := strings.Fields(used)
						types[iface][words[len(words)-1]] = words[0]
					}
				case m[7] != "":
					types[iface][m[7]] = m[8]
				default:
					resource = ""
				}
			}
		}
	}
	for _, exported := range []string{"wasi:cli/run", "wasi:http/incoming-handler"} {
		delete(funcs, exported)
		delete(types, exported)
	}
	return funcs, types, defined
}

func TestCorpusTableIsExactlyWASI(t *testing.T) {
	funcs, types, defined := published(t)
	if got, want := slices.Sorted(maps.Keys(interfaces)), slices.Sorted(maps.Keys(funcs)); !slices.Equal(got, want) {
		t.Errorf("interfaces:\n got %v\nwant %v", got, want)
	}
	for iface, want := range funcs {
		slices.Sort(want)
		if got := slices.Sorted(maps.Keys(interfaces[iface])); !slices.Equal(got, want) {
			t.Errorf("%s:\n got %v\nwant %v", iface, got, want)
		}
	}
	distinct := map[Resource]bool{}
	for iface, names := range types {
		for name, original := range names {
			r, found := LookupResource(iface, name)
			if found != slices.Contains(defined, original) || r != resources[original] {
				t.Errorf("%s: %s, which stands for %s, is %d, %v", iface, name, original, r, found)
			}
			if found {
				distinct[r] = true
			}
		}
	}
	if len(distinct) != len(defined) {
		t.Errorf("%d resource types for %d resources", len(distinct), len(defined))
	}
}
