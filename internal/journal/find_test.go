package journal

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/receipt"
)

func TestFindAScreenedRun(t *testing.T) {
	j := Open(t.TempDir())
	must(t, j.Append(Entry{Event: "run", Receipt: &receipt.Receipt{Release: &receipt.Release{RunID: "a1"}}}))
	if r, err := j.Find("a"); r == nil || err != nil || r.Name() != "a1" {
		t.Errorf("got %v, %v", r, err)
	}
}

func TestFind(t *testing.T) {
	j := Open(t.TempDir())
	if r, err := j.Find(""); r != nil || err != nil {
		t.Errorf("without a log: %v, %v", r, err)
	}
	must(t, j.Check())
	for _, run := range []string{"a1", "a2", "b1"} {
		must(t, j.Append(Entry{Event: "run", Receipt: &receipt.Receipt{Run: run}}))
	}
	add(t, j, "x")
	whole, _ := os.ReadFile(j.path)
	for _, c := range []struct {
		log, prefix, want string
		err               error
	}{
		{string(whole), "", "b1", nil}, {string(whole), "a", "", fault.ErrInvalid}, {string(whole), "b", "b1", nil}, {string(whole), "a1", "a1", nil}, {string(whole), "c", "", nil},
		{string(whole) + `{"hash":`, "", "b1", nil},
		{strings.Replace(string(whole), `"run":"b1"`, `"ran":"b1"`, 1), "", "", fault.ErrRefused},
		{strings.Replace(string(whole), `"run":"a2"`, `"run":"a3"`, 1), "a", "", fault.ErrRefused},
		{string(bytes.SplitAfter(whole, []byte("\n"))[0]), "", "a1", fault.ErrRefused},
	} {
		must(t, os.WriteFile(j.path, []byte(c.log), 0o600))
		r, err := j.Find(c.prefix)
		if (r == nil) != (c.want == "") || r != nil && r.Name() != c.want || !errors.Is(err, c.err) {
			t.Errorf("%q: got %+v, %v; want %q, %v", c.prefix, r, err, c.want, c.err)
		}
	}
}

type counted struct {
	io.ReaderAt
	bytes int
}

func (c *counted) ReadAt(p []byte, at int64) (int, error) {
	c.bytes += len(p)
	return c.ReaderAt.ReadAt(p, at)
}

func TestLinesAreReadFromTheEnd(t *testing.T) {
	var want []string
	for _, size := range []int{0, 200_000, 1<<16 - 1, 5, 1 << 16, 0, 1<<16 - 2, 40_000, 40_000, 3} {
		want = append(want, strings.Repeat("x", size)+"\n")
	}
	for _, torn := range []int{0, 1, 100_000} {
		log := strings.Join(want, "") + strings.Repeat("y", torn)
		var got []string
		must(t, linesBackward(strings.NewReader(log), int64(len(log)), func(line []byte, end int64) bool {
			got = slices.Insert(got, 0, string(line))
			return log[:end] == strings.Join(want[:len(want)-len(got)+1], "")
		}))
		if !slices.Equal(got, want) {
			t.Errorf("with %d bytes torn: %d of %d lines", torn, len(got), len(want))
		}
	}
	long := &counted{ReaderAt: strings.NewReader(strings.Repeat("line\n", 1<<20))}
	if must(t, linesBackward(long, 5<<20, func([]byte, int64) bool { return false })); long.bytes > 1<<16 {
		t.Errorf("read %d bytes for the last line", long.bytes)
	}
}
