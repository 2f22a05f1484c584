package author

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"example.com/cordon/internal/fault"
)

// started returns a new project, with some of its files edited.
func started(t *testing.T, language string, edits map[string]func(string) string) string {
	dir := t.TempDir()
	if err := Init(dir, language); err != nil {
		t.Fatal(err)
	}
	for name, edit := range edits {
		old, _ := os.ReadFile(filepath.Join(dir, name)) // it may be new
		if err := os.WriteFile(filepath.Join(dir, name), []byte(edit(string(old))), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func snapshot(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	err := fs.WalkDir(os.DirFS(dir), ".", func(path string, _ fs.DirEntry, err error) error {
		content, _ := os.ReadFile(filepath.Join(dir, path)) // a folder has none
		files[path] = string(content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return files
}

func TestAddOnlyAppendsAndMakeKnowsEachTask(t *testing.T) {
	compilers := map[string]string{"go": "./tasks/", "js": "componentize tasks/", "python": "-d python/tasks/"}
	for project := range compilers {
		dir := started(t, project, nil)
		for language := range compilers {
			for _, name := range []string{language + "-1", language + "-2"} {
				before := snapshot(t, dir)
				if _, err := Add(dir, name, language); err != nil {
					t.Fatalf("%s in %s: %v", name, project, err)
				}
				after := snapshot(t, dir)
				for path, old := range before {
					if !strings.HasPrefix(after[path], old) {
						t.Errorf("%s in %s rewrote %s", name, project, path)
					}
				}
				plan, err := exec.CommandContext(t.Context(), "make", "-n", "-C", dir).CombinedOutput()
				if err != nil || strings.Count(string(plan), compilers[language]+name) != 1 || strings.Contains(string(plan), "overriding") {
					t.Errorf("%s in %s: %v\n%s", name, project, err, plan)
				}
			}
		}
	}
}

func TestAddKeepsEncodingAndLineEnds(t *testing.T) {
	windows := func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") + "# no line end" }
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		utf16 := unicode.UTF16(order, unicode.UseBOM)
		dir := started(t, "go", map[string]func(string) string{manifestName: func(s string) string {
			s, _ = utf16.NewEncoder().String(windows(s))
			return s
		}})
		if _, err := Add(dir, "list", "go"); err != nil { // a keyword of WIT
			t.Fatal(err)
		}
		got, _ := utf16.NewDecoder().String(snapshot(t, dir)[manifestName])
		if !strings.Contains(got, "# no line end\r\n\r\n[tasks.list]\r\n") || strings.Count(got, "\n") != strings.Count(got, "\r\n") {
			t.Errorf("got %q", got)
		}
	}
}

func TestAFailedAddChangesNothing(t *testing.T) {
	set := func(name, content string) map[string]func(string) string {
		return map[string]func(string) string{name: func(string) string { return content }}
	}
	for _, c := range []struct {
		name, language, want string
		edits                map[string]func(string) string
	}{
		{"greet", "js", "[tasks.greet] already exists", nil},
		{"hello", "go", "[functions.hello] already exists", nil},
		{"../x", "go", "cannot name a task", nil},
		{"x", "cobol", "--lang python", nil},
		{"x", "go", "already has a function", set("api.wit", "interface i { x: func(); }")},
		{"x", "js", "x.wit already exists", set("tasks/x.wit", "mine")},
		{"x", "js", "does not list @bytecodealliance/jco", set("package.json", "{}")},
		{"x", "go", "names no module", set("go.mod", "")},
		{"x", "python", "would not build", set(manifestName, "name = 'a'\nwit = 'api.wit'\ntasks = {}")},
		{"x", "python", "would not build", set("api.wit", "interface x-task {}")},
	} {
		dir := started(t, "go", c.edits)
		before := snapshot(t, dir)
		if _, err := Add(dir, c.name, c.language); !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("want %q, got %v", c.want, err)
		}
		if !maps.Equal(before, snapshot(t, dir)) {
			t.Errorf("%q: the project changed", c.want)
		}
	}
}
