package bundle

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"slices"
	"strings"
	"testing"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
)

const golden = "testdata/sample.cordon"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func sample() *Bundle {
	spec := contract.Spec{Format: contract.Format, Name: "sample", Tasks: map[string]contract.Task{}}
	steps, blobs := map[string]contract.Step{}, map[digest.Digest][]byte{}
	for name, code := range map[string]string{"a": "one", "b": "two", "c": "two"} {
		d := digest.Of([]byte(code))
		spec.Tasks[name] = contract.Task{Kind: contract.Program, Wasm: d, Limits: contract.DefaultLimits(contract.Program, false)}
		steps[name], blobs[d] = contract.Step{Task: name}, []byte(code)
	}
	spec.Functions = map[string]contract.Function{"f": {Steps: steps}}
	return must(New(must(contract.New(spec)), blobs))
}

func written(b *Bundle) []byte {
	var buf bytes.Buffer
	must(0, b.Write(&buf))
	return buf.Bytes()
}

func read(data []byte) (*Bundle, error) { return Read(bytes.NewReader(data), int64(len(data))) }

func TestGolden(t *testing.T) {
	want, b := must(os.ReadFile(golden)), must(Open(golden))
	if !bytes.Equal(written(sample()), want) || !bytes.Equal(written(b), want) || string(b.Blob(digest.Of([]byte("one")))) != "one" {
		t.Error("the bytes of a bundle changed")
	}
	for n := range want {
		if _, err := read(want[:n]); !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("cut to %d bytes: %v", n, err)
		}
		changed := bytes.Clone(want)
		changed[n] ^= 1
		if b, err := read(changed); err == nil && !bytes.Equal(written(b), want) {
			t.Errorf("byte %d changed the bundle unnoticed", n)
		}
	}
}

// An entry claims to unpack to size bytes, if that is set.
type entry struct {
	name, data string
	size       uint64
}

func zipped(entries []entry) []byte {
	var buf bytes.Buffer
	w := zip.NewWriter(&buf)
	for _, e := range entries {
		h := &zip.FileHeader{Name: e.name, Method: zip.Deflate}
		create := w.CreateHeader
		if e.size > 0 {
			h.Method, h.CRC32, h.CompressedSize64, h.UncompressedSize64 = zip.Store, crc32.ChecksumIEEE([]byte(e.data)), uint64(len(e.data)), e.size
			create = w.CreateRaw
		}
		must(must(create(h)).Write([]byte(e.data)))
	}
	must(0, w.Close())
	return buf.Bytes()
}

func TestRead(t *testing.T) {
	blob := func(data string) entry { return entry{blobPrefix + digest.Of([]byte(data)).Hex(), data, 0} }
	c, one, two := entry{contractEntry, string(sample().Contract.Encoded()), 0}, blob("one"), blob("two")
	for _, test := range []struct {
		class   error
		want    string
		entries []entry
	}{
		{nil, "<nil>", []entry{{name: "blobs/"}, {name: blobPrefix}, two, one, c}},
		{fault.ErrRefused, "not the one", []entry{c, {one.name, "two", 0}, {two.name, "one", 0}}},
		{fault.ErrRefused, "missing", []entry{c, one}},
		{fault.ErrRefused, "does not name", []entry{c, one, two, blob("three")}},
		{fault.ErrRefused, "does not name", []entry{c, one, two, {name: "other/"}}},
		{fault.ErrRefused, "does not name", []entry{c, one, two, {name: "blobs"}}},
		{fault.ErrRefused, "does not name", []entry{c, one, two, {"blobs/", "", 1}}},
		{fault.ErrRefused, "does not name", []entry{c, {one.name, "", MaxBlob}, two, {name: "../x"}}}, // before unpacking
		{fault.ErrRefused, "twice", []entry{c, one, two, one}},
		{fault.ErrRefused, "twice", []entry{c, c, one, two}},
		{fault.ErrRefused, "canonical", []entry{{c.name, "\xbf" + c.data[1:] + "\xff", 0}, one, two}},
		{fault.ErrRefused, "damaged", []entry{c, {one.name, "one", 2}, two}},
		{fault.ErrRefused, "damaged", []entry{{c.name, c.data, 2}, one, two}},
		{fault.ErrInvalid, "no contract.cbor", []entry{one, two}},
		{fault.ErrInvalid, "16 MiB", []entry{{c.name, "", contract.MaxEncoded + 1}}},
		{fault.ErrInvalid, "larger", []entry{c, {one.name, "", MaxBlob + 1}}},
		{fault.ErrInvalid, "larger", []entry{c, {one.name, "", MaxBlob}, {two.name, "", MaxBlob}}},
		{fault.ErrInvalid, "too many entries", slices.Repeat([]entry{{strings.Repeat("x", 50_000), "", 1}}, 100)},
	} {
		if _, err := read(zipped(test.entries)); !errors.Is(err, test.class) || !strings.Contains(fmt.Sprint(err), test.want) {
			t.Errorf("got %v, want %v: %s", err, test.class, test.want)
		}
	}
}

func TestOtherRefusals(t *testing.T) {
	b := sample()
	b.blobs[digest.Of(nil)] = nil
	for want, refuse := range map[string]func() (*Bundle, error){
		"does not name":     func() (*Bundle, error) { return New(b.Contract, b.blobs) },
		"is missing":        func() (*Bundle, error) { return New(b.Contract, nil) },
		"larger":            func() (*Bundle, error) { return Read(nil, 2*MaxSize) },
		"not a bundle file": func() (*Bundle, error) { return Open("testdata") },
		"absent":            func() (*Bundle, error) { return Open("absent") },
		"bundle.go: not a":  func() (*Bundle, error) { return Open("bundle.go") },
	} {
		if _, err := refuse(); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(written(sample()))
	f.Fuzz(func(t *testing.T, data []byte) {
		if b, err := read(data); err == nil {
			must(read(written(b)))
		} else if errors.Is(err, fault.ErrInvalid) == errors.Is(err, fault.ErrRefused) {
			t.Errorf("not of exactly one class: %v", err)
		}
	})
}
