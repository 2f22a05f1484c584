//go:build full && linux && amd64

package faults

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// A world is a folder with all that a command can change: home, cache, and the user's own files.
type world struct {
	*testing.T
	dir, bin string
}

func (w world) check(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w world) path(name string) string { return filepath.Join(w.dir, name) }
func (w world) program() string         { return filepath.Join(w.bin, "cordon") }

func (w world) env() []string {
	return append(os.Environ(), "CORDON_HOME="+w.path("home"), "CORDON_CACHE="+w.path("cache"))
}

// try runs Cordon with no fault.
func (w world) try(args ...string) (stdout, stderr string, err error) {
	var out, log bytes.Buffer
	cmd := exec.Command(w.program(), args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = w.dir, w.env(), &out, &log
	err = cmd.Run()
	return out.String(), log.String(), err
}

// cordon is try for a command that must succeed.
func (w world) cordon(args ...string) string {
	w.Helper()
	stdout, stderr, err := w.try(args...)
	if err != nil {
		w.Fatalf("cordon %s: %v\n%s", strings.Join(args, " "), err, stderr)
	}
	return stdout
}

// read returns "" for a file that is not there.
func (w world) read(name string) string {
	data, err := os.ReadFile(w.path(name))
	if !errors.Is(err, fs.ErrNotExist) {
		w.check(err)
	}
	return string(data)
}

func (w world) write(name, content string) {
	w.check(os.MkdirAll(filepath.Dir(w.path(name)), 0o700))
	w.check(os.WriteFile(w.path(name), []byte(content), 0o600))
}

func (w world) decode(data string, into any) {
	w.Helper()
	w.check(json.Unmarshal([]byte(data), into))
}

// walk visits what is under dir, if anything, by its path from there. It bears with files that vanish.
func (w world) walk(dir string, visit func(name string, entry fs.DirEntry) error) {
	w.Helper()
	w.check(fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil {
			err = visit(name, entry)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}))
}

// files returns the content of each file under a folder of the world.
func (w world) files(dir string) map[string]string {
	files := map[string]string{}
	w.walk(w.path(dir), func(name string, entry fs.DirEntry) error {
		if !entry.IsDir() {
			files[name] = w.read(filepath.Join(dir, name))
		}
		return nil
	})
	return files
}

// mirror makes to a copy of from. Large files are linked, since Cordon only ever replaces those.
func (w world) mirror(from, to string, keep func(name string) bool) {
	w.Helper()
	w.check(os.RemoveAll(to))
	w.walk(from, func(name string, entry fs.DirEntry) error {
		source, target := filepath.Join(from, name), filepath.Join(to, name)
		info, err := entry.Info()
		switch {
		case err != nil || keep != nil && !keep(name):
			return err
		case info.IsDir():
			return os.MkdirAll(target, 0o700)
		case info.Size() > 256<<10:
			return os.Link(source, target)
		}
		data, err := os.ReadFile(source)
		if err != nil {
			return err
		}
		return os.WriteFile(target, data, info.Mode())
	})
}

// save returns a way to put the world back as it is now, until the test ends.
func (w world) save() (restore func(world)) {
	saved, err := os.MkdirTemp(filepath.Dir(w.dir), "saved")
	w.check(err)
	w.Cleanup(func() { os.RemoveAll(saved) })
	w.mirror(w.dir, saved, nil)
	return func(w world) { w.mirror(saved, w.dir, nil) }
}
