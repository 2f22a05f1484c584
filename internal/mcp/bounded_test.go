package mcp

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestAnExcerptCutsBetweenCharacters(t *testing.T) {
	for size, want := range map[int]string{headSize + tailSize: "", headSize + tailSize + 3: "[6 bytes cut]"} {
		var e excerpt
		var n notes
		written := strings.Repeat("€", size/3) + "xx"
		for piece := range slices.Chunk([]byte(written), 1000) {
			_, _ = e.Write(piece)
		}
		got := e.text("stdout", &n)
		if want == "" && (got != written || n.all() != nil) || want != "" && (!strings.Contains(got, "€\n"+want+"\n€") || len(n.all()) != 1) {
			t.Errorf("of %d bytes: got %q, with the notes %q", size, strings.ReplaceAll(got, "€", ""), n.all())
		}
	}
}

func TestNotesAreBoundedAndKeepTheLast(t *testing.T) {
	var n notes
	for i := range 1000 {
		n.add("%d", i)
	}
	if all := n.all(); len(all) != maxNotes || !strings.HasSuffix(fmt.Sprint(all), " 999]") || !slices.Contains(all, "some notes are left out here") {
		t.Errorf("got %q", all)
	}
}

func TestNoFunctionTakesTheNameOfASandboxsTool(t *testing.T) {
	got := names([]*tool{{name: "sandbox_run", bundle: "a"}, {name: "run", bundle: "sandbox"}, {name: "run", bundle: "b"}}, []string{"sandbox_run"})
	if slices.Contains(got, "sandbox_run") {
		t.Errorf("got %q", got)
	}
}
