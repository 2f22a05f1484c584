package author

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"example.com/cordon/internal/fault"
)

func TestInitBuildsOffline(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "My Project_2")
	if err := Init(dir, "go"); err != nil {
		t.Fatal(err)
	}
	cmd := exec.CommandContext(t.Context(), "make", "bin/greet.wasm")
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOPROXY=off", "GOWORK=off")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	if got := mustBuild(t, dir).Name(); got != "my-project" {
		t.Errorf("name = %q", got)
	}
}

func TestInitNeverOverwrites(t *testing.T) {
	dir := t.TempDir()
	mine := filepath.Join(dir, "go.mod")
	if err := os.WriteFile(mine, []byte("mine"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, target := range []string{dir, mine} {
		if err := Init(target, "go"); !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("Init(%s) = %v", target, err)
		}
	}
	entries, _ := os.ReadDir(dir)
	if content, _ := os.ReadFile(mine); string(content) != "mine" || len(entries) != 1 {
		t.Errorf("go.mod holds %q, and the folder %v", content, entries)
	}
}

func TestInitRefusesUnknownLanguage(t *testing.T) {
	dir := t.TempDir()
	for _, language := range []string{"", "cobol", "go/tasks", ".."} {
		if err := Init(dir, language); !errors.Is(err, fault.ErrInvalid) {
			t.Errorf("Init in %q = %v", language, err)
		}
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 0 {
		t.Errorf("it wrote %v", entries)
	}
}

func TestInitPinsTheTestedJco(t *testing.T) {
	dir := t.TempDir()
	if err := Init(dir, "js"); err != nil {
		t.Fatal(err)
	}
	got, err := os.ReadFile(filepath.Join(dir, "package.json"))
	want, wantErr := os.ReadFile("../../tools/jco/package.json")
	if err := errors.Join(err, wantErr); err != nil || string(got) != string(want) {
		t.Errorf("package.json is %s, want %s (%v)", got, want, err)
	}
}
