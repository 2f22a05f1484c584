package wasi

import (
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	witComment   = regexp.MustCompile(`//.*`)
	witInterface = regexp.MustCompile(`(?ms)^interface ([a-z-]+) \{(.*?)^\}`)
	witItem      = regexp.MustCompile(`resource ([a-z-]+) *([{;])|(constructor)\(|([a-z0-9-]+): (static )?func|use [^;]*\{([^}]*)\};|type ([a-z-]+) = ([a-z-]+);|\}`)
)

// published returns the functions of each interface of WASI 0.2.12, and the
// names that it gives to types, each with the name that it stands for.
func published(t *testing.T) (funcs map[string][]string, types map[string]map[string]string, defined []string) {
	files, _ := filepath.Glob("../../../../../shared/testdata/wasi-0.2.12/*/*.wit")
	if len(files) == 0 {
		t.Skip("the WIT of WASI 0.2.12 is absent")
	}
	funcs, types = map[string][]string{}, map[string]map[string]string{}
	for _, file := range files {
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

func TestTableIsExactlyWASI(t *testing.T) {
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

func TestVersions(t *testing.T) {
	for name, want := range map[string]bool{
		"wasi:io/poll@0.2.0": true, "wasi:io/poll@0.2.99": true,
		"wasi:io/poll": false, "wasi:io/poll@0.3.0": false, "wasi:io/poll@0.20.1": false,
		"wasi:io/poll@0.2.0-rc-2023-11-10": false, "wasi:keyvalue/store@0.2.0": false,
	} {
		if _, got := Interface(name); got != want {
			t.Errorf("Interface(%q) = %v", name, got)
		}
	}
}

// A component may import a function at any type and call in any order. Each
// call must return or trap, and dropping every handle must free all that was held.
func FuzzCalls(f *testing.F) {
	// Each function's seed passes it a handle of its own resource, if the pool has one.
	selves := []string{
		"outgoing-request", "outgoing-body", "output-stream", "incoming-body", "input-stream", "future-incoming-response",
		"incoming-response", "fields", "request-options", "pollable", "outgoing-response",
	}
	var all []Func
	for _, iface := range slices.Sorted(maps.Keys(interfaces)) {
		for _, name := range slices.Sorted(maps.Keys(interfaces[iface])) {
			self := slices.IndexFunc(selves, func(s string) bool { return strings.Contains(name, "]"+s+".") })
			f.Add([]byte{byte(len(all)), byte(self), 12, byte(len(all)), byte(self), 13})
			all = append(all, Func{interfaces[iface][name]})
		}
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		g := newGuest(t)
		g.service.head = `{"status":200,"header":{"A":["b"]},"length":-1}`
		request := g.request()
		body := g.ok("outgoing-request.body", request)
		stream := g.ok("outgoing-body.write", body)
		download := g.ok("incoming-response.consume", g.answer(g.send(g.request())))
		pool := []Value{
			request, body, stream, download, g.ok("incoming-body.stream", download), g.send(g.request()),
			g.answer(g.send(g.request())), g.call("[constructor]fields"), g.call("[constructor]request-options"),
			g.call("output-stream.subscribe", stream), g.call("[constructor]outgoing-response", g.call("[constructor]fields")),
			{}, none(), u64(3), str("a"), octets([]byte("b")), list(), list(tuple()), variant("other"), some(u64(1)), u64(1 << 63),
		}
		g.h.cfg.Log, g.h.cfg.Deadline = io.Discard, time.Now().Add(5*time.Millisecond)
		for ; len(script) >= 3; script = script[3:] {
			v, err := g.h.Call(all[int(script[0])%len(all)], []Value{pool[int(script[1])%len(pool)], pool[int(script[2])%len(pool)]})
			if err != nil {
				if !errors.Is(err, ErrMisuse) && !errors.Is(err, ErrCapped) && !errors.Is(err, ErrTimedOut) && !errors.As(err, new(Exit)) {
					t.Fatal(err)
				}
				return
			}
			for len(v.Items) > 0 {
				v = v.Items[0]
			}
			pool = append(pool, v)
		}
		g.dropAll()
	})
}
