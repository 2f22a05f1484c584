//go:build corpus

package wit

import (
	"os"
	"path/filepath"
	"testing"

	"example.com/cordon/internal/testbin"
)

func TestCorpusOfWasmToolsParses(t *testing.T) {
	for _, file := range testbin.Corpus(t, "wit-cases/*.wit") {
		if _, err := Load(file); err != nil {
			t.Error(err)
		}
	}
}

func TestCorpusWASIAsDependencies(t *testing.T) {
	wasi := testbin.Corpus(t, "wasi-0.2.12")[0]
	dir := t.TempDir()
	if err := os.CopyFS(filepath.Join(dir, "deps"), os.DirFS(wasi)); err != nil {
		t.Fatal(err)
	}
	source := `interface i { use wasi:filesystem/types@0.2.12.{new-timestamp}; f: func(t: new-timestamp); }`
	if err := os.WriteFile(filepath.Join(dir, "api.wit"), []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	want := "func(t: variant { no-change, now, timestamp(record { seconds: u64, nanoseconds: u32 }) })"
	if got := typeOfF(Load(dir)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
