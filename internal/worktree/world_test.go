//go:build unix

package worktree

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"example.com/cordon/internal/files"
)

// A tree gives the content of each path: "->target" is a link, and "#!..." is executable.
type tree map[string]string

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, dir string, files tree) string {
	t.Helper()
	for name, content := range files {
		name = filepath.Join(dir, name)
		check(t, os.MkdirAll(filepath.Dir(name), 0o755))
		if target, ok := strings.CutPrefix(content, "->"); ok {
			check(t, os.Symlink(target, name))
		} else if content, ok := strings.CutPrefix(content, "#!"); ok {
			check(t, os.WriteFile(name, []byte(content), 0o755))
		} else {
			check(t, os.WriteFile(name, []byte(content), 0o644))
		}
	}
	return dir
}

// read returns all in dir but .git. An empty folder is "/".
func read(t *testing.T, dir string) tree {
	t.Helper()
	files := tree{}
	check(t, filepath.Walk(dir, func(full string, info fs.FileInfo, err error) error {
		check(t, err)
		name, _ := filepath.Rel(dir, full)
		switch modeOf(info.Mode()) {
		case modeFolder:
			if info.Name() == ".git" {
				return fs.SkipDir
			}
			if entries, _ := os.ReadDir(full); len(entries) == 0 && name != "." {
				files[name] = "/"
			}
			return nil
		case modeLink:
			target, err := os.Readlink(full)
			files[name] = "->" + target
			return err
		case modeProgram:
			files[name] = "#!"
		}
		data, err := os.ReadFile(full)
		files[name] += string(data)
		return err
	}))
	return files
}

func wantTree(t *testing.T, dir string, want tree) {
	t.Helper()
	if got := read(t, dir); !maps.Equal(got, want) {
		t.Fatalf("got  %.80q\nwant %.80q", got, want)
	}
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want an error with %q", err, words)
	}
}

// A world is one user's folder, store and git settings.
type world struct {
	*testing.T
	dir, home string
	store     *Store
	notices   strings.Builder
	runs      int
}

func newWorld(t *testing.T, files tree) *world {
	w := &world{T: t, dir: write(t, t.TempDir(), files), home: t.TempDir()}
	w.store = Open(w.home)
	w.store.here = w.dir
	t.Setenv("HOME", w.home)
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv("GIT_CONFIG_GLOBAL", filepath.Join(w.home, ".gitconfig"))
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	return w
}

func (w *world) notice(format string, args ...any) { fmt.Fprintf(&w.notices, format+"\n", args...) }

func (w *world) wantNotice(words string) {
	w.Helper()
	if !strings.Contains(w.notices.String(), words) {
		w.Fatalf("no notice has %q:\n%s", words, &w.notices)
	}
}

// sh runs a script that uses real git.
func (w *world) sh(dir, script string) string {
	w.Helper()
	if _, err := exec.LookPath("git"); err != nil {
		w.Skip(err)
	}
	cmd := exec.Command("sh", "-ec", `commit() { git add -Af .; git -c user.name=u -c user.email=u@example.com commit -qm "$1"; }; `+script)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		w.Fatalf("%s: %v\n%s%s", script, err, out, &stderr)
	}
	return string(out)
}

func (w *world) wantOutput(dir, script, want string) {
	w.Helper()
	if got := w.sh(dir, script); got != want {
		w.Fatalf("%s: got %q, want %q", script, got, want)
	}
}

func (w *world) copy(dir string, filter files.Filter) *Stage {
	w.Helper()
	filter.Notice = w.notice
	stage, err := Copy(w.Context(), dir, filter, w.TempDir())
	check(w.T, err)
	return stage
}

func (w *world) save(stage *Stage, changed tree, deleted ...string) Summary {
	w.Helper()
	w.runs++
	summary, err := w.store.Save(w.Context(), fmt.Sprint("run", w.runs), stage, write(w.T, w.TempDir(), changed), "", deleted, w.notice)
	check(w.T, err)
	return summary
}

func (w *world) run(changed tree, deleted ...string) {
	w.Helper()
	w.save(w.copy(w.dir, files.Filter{}), changed, deleted...)
}

func (w *world) load() *Changes {
	w.Helper()
	c, err := w.store.Load("")
	check(w.T, err)
	w.Cleanup(c.Close)
	return c
}

func (w *world) apply() error {
	_, err := w.store.Apply(w.Context(), "", w.notice)
	return err
}
