package image

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
)

// tarOf makes a tar of "dir/", "file=content", "link->target" and "hard=>target".
func tarOf(t testing.TB, entries ...string) []byte {
	t.Helper()
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, entry := range entries {
		h := &tar.Header{Typeflag: tar.TypeReg, Mode: 0o644}
		var content string
		if name, target, ok := strings.Cut(entry, "->"); ok {
			h.Typeflag, h.Name, h.Linkname = tar.TypeSymlink, name, target
		} else if name, target, ok := strings.Cut(entry, "=>"); ok {
			h.Typeflag, h.Name, h.Linkname = tar.TypeLink, name, target
		} else if h.Name, content, _ = strings.Cut(entry, "="); strings.HasSuffix(entry, "/") {
			h.Typeflag, h.Mode = tar.TypeDir, 0o755
		}
		h.Size = int64(len(content))
		must(t, w.WriteHeader(h))
		_, err := w.Write([]byte(content))
		must(t, err)
	}
	must(t, w.Close())
	return out.Bytes()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, part string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), part) {
		t.Fatalf("got error %v, want one with %q", err, part)
	}
}

func inMemory(t testing.TB, layers ...[]byte) layerReader {
	return func(visit func(place, *tar.Header, io.Reader) error) error {
		for i, layer := range layers {
			if err := readLayer(bytes.NewReader(layer), Open(Config{}).meter(t.Context(), ""), i, visit); err != nil {
				return err
			}
		}
		return nil
	}
}

// flattened takes layers apart at "|", and answers in the same notation.
func flattened(t *testing.T, layers string) (string, error) {
	var tars [][]byte
	for layer := range strings.SplitSeq(layers, "|") {
		tars = append(tars, tarOf(t, strings.Fields(layer)...))
	}
	var out bytes.Buffer
	if err := flatten(&out, inMemory(t, tars...)); err != nil {
		return "", err
	}
	var got []string
	must(t, inMemory(t, out.Bytes())(func(_ place, h *tar.Header, r io.Reader) error {
		content, err := io.ReadAll(r)
		mark := map[byte]string{tar.TypeDir: "/", tar.TypeReg: "=", tar.TypeSymlink: "->", tar.TypeLink: "=>"}[h.Typeflag]
		got = append(got, fmt.Sprint(h.Name, mark, h.Linkname, string(content)))
		return err
	}))
	slices.Sort(got)
	return strings.Join(got, " "), nil
}

func TestFlatten(t *testing.T) {
	for name, c := range map[string][2]string{
		"later wins":                    {"a=1 b=1 | a=2 a=3", "a=3 b=1"},
		"whiteout":                      {"d/x=1 f=1 g=1 | .wh.d .wh.f .wh.none", "g=1"},
		"whiteout spares its layer":     {"d/old=1 | d/new=2 f=2 .wh.d .wh.f", "d/ d/new=2 f=2"},
		"deleted and made again":        {"d/old=1 | .wh.d | d/new=2", "d/ d/new=2"},
		"opaque":                        {"d/old=1 d/s/old=1 e=1 | d/s/new=2 d/.wh..wh..opq d/z=2", "d/ d/s/ d/s/new=2 d/z=2 e=1"},
		"folder keeps its content":      {"d/x=1 | d/", "d/ d/x=1"},
		"file replaces folder":          {"d/x=1 | d=2 d/.wh.x", "d=2"},
		"folder replaces link":          {"e/x=1 d->e | d/ d/y=2", "d/ d/y=2 e/ e/x=1"},
		"hard link":                     {"z=1 a=>z | b=>./z", "a=1 b=>a z=>a"},
		"hard link outlives its file":   {"a=1 b=>a | .wh.a", "b=1"},
		"hard link keeps old content":   {"a=1 b=>a | a=2", "a=2 b=1"},
		"through a link":                {"usr/lib/ lib->usr/lib | lib/x=1", "lib->usr/lib usr/ usr/lib/ usr/lib/x=1"},
		"names stay inside":             {"../../a=1 /b=2 ./", "a=1 b=2"},
		"links stay inside":             {"d/up->../../.. d/abs->/etc d/up/x=1 d/abs/passwd=2", "d/ d/abs->/etc d/up->../../.. etc/ etc/passwd=2 x=1"},
		"whiteout of dots does no harm": {"d/x=1 | d/.wh... d/.wh.. d/.wh.", "d/ d/x=1"},
	} {
		if got, err := flattened(t, c[0]); err != nil || got != c[1] {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c[1])
		}
	}
}

func TestFlattenRefuses(t *testing.T) {
	for layers, want := range map[string]string{
		"":                              "no files",
		"a=>/etc/passwd":                "not a file in the image",
		"d/ a=>d":                       "not a file in the image",
		"a->b b->a a/x=1":               "loop",
		"f=1 f/x=1":                     "not a folder",
		"a->":                           "link to nothing",
		strings.Repeat("n", 256):        "too long",
		strings.Repeat("d/", 300) + "x": "deep",
	} {
		_, err := flattened(t, layers)
		wantError(t, err, want)
	}
	var huge bytes.Buffer
	must(t, tar.NewWriter(&huge).WriteHeader(&tar.Header{Name: "huge", Size: 1 << 50}))
	wantError(t, flatten(io.Discard, inMemory(t, huge.Bytes())), "64 GiB")
}

func FuzzFlatten(f *testing.F) {
	f.Add(tarOf(f, "d/x=1", "l->d", "h=>d/x"), tarOf(f, "l/.wh.x", "d/.wh..wh..opq", "../y=2"))
	f.Fuzz(func(t *testing.T, lower, upper []byte) {
		var once, twice bytes.Buffer
		sizes := inMemory(t, lower, upper)(func(_ place, h *tar.Header, _ io.Reader) error {
			if h.Size > 1<<20 {
				return errTooLarge
			}
			return nil
		})
		if sizes != nil || flatten(&once, inMemory(t, lower, upper)) != nil {
			return
		}
		must(t, flatten(&twice, inMemory(t, once.Bytes())))
	})
}
