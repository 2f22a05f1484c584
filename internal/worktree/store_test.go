//go:build unix

package worktree

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"example.com/cordon/internal/files"
)

func TestSaveDrops(t *testing.T) {
	host := tree{".gitignore": "*.o\nbuild/\n", "d/.env": "s", "d/f": "1", "private": "p", "old.o": "o", "out": "->../x"}
	w := newWorld(t, host)
	stage := w.copy(w.dir, files.Filter{Exclude: []string{"private"}})
	summary := w.save(stage, tree{
		".gitignore": "", "new.o": "x", "old.o": "x", "n/build/x": "x", "private": "x", "out/x": "x", ".vscode/tasks.json": "{}", "hook": "->.git/hooks",
		".git/config": "x", ".GIT/config": "x", "n/.git": "x", ".git. /x": "x", "GIT~1/x": "x", ".g\u200cit/x": "x", ".git::$INDEX_ALLOCATION/x": "x", `a\.git\x`: "x",
	}, "d", "d/.env", "private", "old.o", "../x", "/", ".", "", ".git")
	if summary.String() != "3 files changed (1 added, 1 modified, 1 deleted)" || !slices.Equal(summary.Active, []string{".vscode/tasks.json"}) {
		t.Errorf("%#v", summary)
	}
	w.wantNotice("left out of the copy: out and private")
	w.wantNotice("git ignores (--include n/build keeps that one): n/build, new.o and old.o")
	check(t, w.apply())
	host[".gitignore"], host[".vscode/tasks.json"] = "", "{}"
	delete(host, "d/f")
	wantTree(t, w.dir, host)
	if exists(w.dir + "/.git") {
		t.Error("wrote .git")
	}
}

func TestIncludeBringsBackWhatIsIgnored(t *testing.T) {
	w := newWorld(t, tree{".gitignore": "dist/\n*.o\n"})
	w.save(w.copy(w.dir, files.Filter{Include: []string{"dist"}}), tree{"dist/js/a": "1", "dist/b.o": "2", "c.o": "3"})
	w.wantNotice("keeps that one): c.o\n")
	check(t, w.apply())
	wantTree(t, w.dir, tree{".gitignore": "dist/\n*.o\n", "dist/js/a": "1", "dist/b.o": "2"})
}

func TestIncludeByAWholePathNamesOnlyThatPath(t *testing.T) {
	const ignore = "local\nout\n"
	w := newWorld(t, tree{".gitignore": ignore, "local": "1", "sub/local": "2", "sub/a": "3", "out/x": "4", "out/y": "5"})
	stage := w.copy(w.dir, files.Filter{Include: []string{w.dir + "/local", w.dir + "/out/x"}})
	wantTree(t, stage.Dir, tree{".gitignore": ignore, "local": "1", "sub/a": "3", "out/x": "4"})
}

func TestTimesKeepTheirOrder(t *testing.T) {
	const age = "touch -t 202001010000 c; touch -t 202101010000 a; touch -t 202201010000 b"
	w := newWorld(t, tree{"a": "", "b": "", "c": ""})
	w.sh(w.dir, age)
	stage := w.copy(w.dir, files.Filter{Times: true})
	w.wantOutput(stage.Dir, "ls -tr", "c\na\nb\n")

	changed := write(t, t.TempDir(), tree{"a": "1", "b": "1", "c": "1"})
	w.sh(changed, age)
	_, err := w.store.Save(t.Context(), "run", stage, changed, "", nil, nil)
	check(t, err)
	if data, _ := fs.ReadFile(w.load().archive, orderName); string(data) != `{"version":1,"paths":["c","a","b"]}`+"\n" {
		t.Errorf("the order is now %s", data)
	}
	w.sh(w.dir, "touch -t 202301010000 built")
	check(t, w.apply())
	w.wantOutput(w.dir, "ls -tr", "built\nc\na\nb\n")
}

func TestLastRun(t *testing.T) {
	w := newWorld(t, tree{"a": "1"})
	wantError(t, w.apply(), "there are no changes")
	w.run(tree{"a": "2"})
	w.run(tree{"b": "2"})
	w.run(tree{"a": "1"})
	check(t, w.apply())
	wantTree(t, w.dir, tree{"a": "1"})
	_, err := w.store.Apply(t.Context(), "run1", nil)
	check(t, err)
	wantTree(t, w.dir, tree{"a": "2"})
	_, err = w.store.Load("run1")
	wantError(t, err, "no changes are kept")
	_, err = w.store.Load("../run2")
	wantError(t, err, "not the ID of a run")
	if runs, err := w.store.List(); err != nil || len(runs) != 1 || runs[0].Run != "run2" {
		t.Error(runs, err)
	}
	if n, err := w.store.Prune(); n != 1 || err != nil {
		t.Error(n, err)
	}
	wantError(t, w.apply(), "there are no changes")
}

func TestDisplayIsInert(t *testing.T) {
	w := newWorld(t, nil)
	w.run(tree{"n\x1b": "a\x1b[2J\u202e\r\n", "bin": "\x00"})
	var out strings.Builder
	check(t, w.load().Display(t.Context(), &out))
	check(t, w.load().WriteStat(&out))
	for _, want := range []string{`+a\x1b[2J\u202e\r` + "\n", `+++ "b/n\033"`, `A "n\033"`, "not shown"} {
		if !strings.Contains(out.String(), want) || strings.ContainsAny(out.String(), "\x00\x1b\r\u202e") {
			t.Errorf("want %s in %q", want, &out)
		}
	}
}

func TestGolden(t *testing.T) {
	w := newWorld(t, oldTree)
	w.run(newTree, "gone")
	w.crashAfter(0)
	now := w.load()
	now.Dir = "/home/\xffme/project"
	var j journal
	data, err := os.ReadFile(w.store.journal(moving))
	check(t, err)
	check(t, json.Unmarshal(data, &j))
	j.Dir, j.Slots = now.Dir, ".cordon-tmp-slots"
	data, err = json.Marshal(j)
	check(t, err)
	if want, _ := os.ReadFile("testdata/journal-v1.json"); !bytes.Equal(data, bytes.TrimSpace(want)) {
		t.Errorf("the journal is now %s", data)
	}
	kept, err := (&Store{dir: "testdata"}).Load("v1")
	check(t, err)
	defer kept.Close()
	var got, want strings.Builder
	check(t, now.WritePatch(t.Context(), &got))
	check(t, kept.WritePatch(t.Context(), &want))
	if kept.Dir != now.Dir || !reflect.DeepEqual(kept.Changes, now.Changes) || got.String() != want.String() {
		t.Errorf("got %+v, want %+v", now.manifest, kept.manifest)
	}
}

func manifestOf(paths ...string) string {
	for i, name := range paths {
		paths[i] = `{"path":"` + name + `","new":{"mode":"120000","size":1,"digest":"sha256:` + strings.Repeat("0", 64) + `"}}`
	}
	return `{"version":1,"changes":[` + strings.Join(paths, ",") + `]}`
}

func TestManifestIsChecked(t *testing.T) {
	for _, paths := range [][]string{{"../a"}, {"/a"}, {"a/.Git/x"}, {"a", "a"}, {"a", "a/b"}, {"."}} {
		_, err := parseManifest(strings.NewReader(manifestOf(paths...)))
		wantError(t, err, "not allowed")
	}
	_, err := parseManifest(strings.NewReader(`{"version":2}`))
	wantError(t, err, "version 2")
}

func FuzzManifest(f *testing.F) {
	f.Add(manifestOf("a", `b/\\xff`))
	f.Fuzz(func(t *testing.T, data string) {
		if m, err := parseManifest(strings.NewReader(data)); err == nil {
			again, _ := json.Marshal(m)
			if back, err := parseManifest(bytes.NewReader(again)); err != nil || !reflect.DeepEqual(m, back) {
				t.Error(back, err)
			}
		}
	})
}
