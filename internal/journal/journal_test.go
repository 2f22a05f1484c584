package journal

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Error(err)
	}
}

func add(t *testing.T, j *Journal, names string) {
	for _, name := range names {
		must(t, j.Append(Entry{Time: time.Unix(1_800_000_000, 0), Event: "endorsed", Contract: string(name), Identity: digest.Of(nil)}))
	}
}

func names(j *Journal) (all string, err error) {
	_, err = j.Read(func(e Entry) { all += e.Contract })
	return all, err
}

func TestGolden(t *testing.T) {
	j := Open(t.TempDir())
	add(t, j, "ab")
	golden := Open("testdata")
	for mine, theirs := range map[string]string{j.path: golden.path, j.headPath: golden.headPath} {
		got, _ := os.ReadFile(mine)
		if want, err := os.ReadFile(theirs); err != nil || !bytes.Equal(got, want) {
			t.Errorf("%s would be:\n%s", theirs, got)
		}
	}
	if got, err := names(golden); got != "ab" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestEveryEditIsFoundAndStaysFound(t *testing.T) {
	j := Open(t.TempDir())
	add(t, j, "abc")
	whole, _ := os.ReadFile(j.path)
	head, _ := os.ReadFile(j.headPath)
	l := bytes.SplitAfter(whole, []byte("\n"))
	edits := [][]byte{nil, slices.Concat(l[0], l[1]), slices.Concat(l[1], l[2]), slices.Concat(l[0], l[2]), slices.Concat(l[1], l[0], l[2]), slices.Concat(whole, l[2])}
	structural := len(edits)
	for i := range whole {
		edits = append(edits, slices.Concat(whole[:i], []byte{whole[i] ^ 0x20}, whole[i+1:]))
	}
	for i, edited := range edits {
		must(t, errors.Join(os.WriteFile(j.path, edited, 0o600), os.WriteFile(j.headPath, head, 0o600)))
		_, err := names(j)
		if i < structural && errors.Is(err, fault.ErrRefused) {
			add(t, j, "d")
			_, err = names(j)
		}
		if !errors.Is(err, fault.ErrRefused) {
			t.Fatalf("edit %d was not found: %v\n%s", i, err, edited)
		}
	}
}

func TestACrashInMidWriteLosesNothingElse(t *testing.T) {
	j := Open(t.TempDir())
	add(t, j, "a")
	before, _ := os.ReadFile(j.path)
	head, _ := os.ReadFile(j.headPath)
	add(t, j, "b")
	after, _ := os.ReadFile(j.path)
	for size, want := range map[int]string{len(before): "a", len(before) + 1: "a", len(after) - 1: "a", len(after): "ab"} {
		must(t, errors.Join(os.WriteFile(j.path, after[:size], 0o600), os.WriteFile(j.headPath, head, 0o600)))
		_, err := names(j)
		must(t, err)
		add(t, j, "c")
		if got, err := names(j); got != want+"c" || err != nil {
			t.Errorf("cut at %d: got %q, %v", size, got, err)
		}
	}
}

func TestWritersAtOnceKeepOneChain(t *testing.T) {
	home := t.TempDir()
	var writers sync.WaitGroup
	for range 8 {
		writers.Go(func() { add(t, Open(home), "x") })
		writers.Go(func() { add(t, &Journal{path: Open(home).path, headPath: Open(home).headPath}, "y") }) // as another process
	}
	writers.Wait()
	if got, err := names(Open(home)); len(got) != 16 || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}
