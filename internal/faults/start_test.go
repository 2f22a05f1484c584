//go:build full && linux && amd64

package faults

import (
	"archive/tar"
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"example.com/cordon/internal/store"
	"example.com/cordon/internal/testbin"
)

var (
	callShout = []string{"call", "a.cordon", "shout", "--file", "text=quiet.txt"}
	callVM    = []string{"call", "a.cordon", "answer"}
	// The screen passes the first file, and holds the second.
	runScreened = []string{"run", "--screen", "--", "sh", "-c", "echo HELLO > /out/a; echo ada@example.com > /out/b"}
)

// newStart returns the world that every scenario starts from. It has a warm cache, and something to lose in each store.
func newStart(t *testing.T) world {
	shared := testbin.Cache(t)
	w := world{T: t}
	w.check(os.MkdirAll(shared, 0o700))
	// Beside the shared cache, so that its files can be linked.
	parent := filepath.Join(filepath.Dir(shared), "faults")
	_, _ = store.Sweep(parent)
	scratch, err := store.NewScratch(parent)
	w.check(err)
	t.Cleanup(func() { scratch.Close() })
	root, err := filepath.EvalSymlinks(scratch.Dir)
	w.check(err)
	w.dir, w.bin = filepath.Join(root, "start"), filepath.Join(root, "bin")
	w.mirror(testbin.Bin(t), w.bin, nil)

	w.mirror("testdata/project", w.path("project"), nil)
	w.check(os.Symlink(shared, w.path("cache")))
	for _, name := range []string{"guest", "shout"} {
		w.write("project/"+name+".wasm", string(testbin.Program(t, "example.com/cordon/internal/e2e/testdata/"+name)))
	}
	w.cordon("build", "project", "-o", "a.cordon")
	w.write("project/nothing.wat", strings.Replace(w.read("project/nothing.wat"), "1)", "2)", 1))
	w.cordon("build", "project", "-o", "update.cordon")
	w.check(os.RemoveAll(w.path("project")))
	w.cordon("endorse", "a.cordon", "--identity", w.identity("a.cordon"), "--pin")

	w.write("quiet.txt", "hello\n")
	w.write("echo.json", `{"do": "echo hello"}`)
	w.write("earlier/a", "one\n")
	w.writeImage("earlier.tar")
	w.cordon("image", "import", "earlier.tar", "earlier")
	w.cordon("call", "a.cordon", "act", "--input", "echo.json")
	w.cordon(with(callShout, "--out", "out")...)
	w.cordon(callVM...)
	w.cordon("run", "--work", "earlier", "--", "rm", "a")
	w.cordon(with(runScreened, "--out", "screened")...)
	w.postdateLedger()

	w.check(os.Remove(w.path("cache")))
	w.mirror(shared, w.path("cache"), func(name string) bool {
		return !matches(`^(scratch|fetch)|\.lock$|`+store.TempPrefix, name)
	})
	return w
}

func (w world) copy(t *testing.T) world {
	dir, err := os.MkdirTemp(filepath.Dir(w.dir), "world")
	other := world{t, dir, w.bin}
	other.check(err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	other.mirror(w.dir, dir, nil)
	return other
}

// with adds flags to a command.
func with(command []string, flags ...string) []string {
	return append(append([]string{command[0]}, flags...), command[1:]...)
}

func (w world) identity(bundle string) string {
	var found struct{ Identity string }
	w.decode(w.cordon("inspect", bundle, "--json"), &found)
	return found.Identity
}

func (w world) writeImage(name string) {
	var image bytes.Buffer
	archive := tar.NewWriter(&image)
	w.check(archive.AddFS(fstest.MapFS{"name": {Data: []byte(name), Mode: 0o644}}))
	w.check(archive.Close())
	w.write(name, image.String())
}

// postdateLedger keeps midnight from starting the count again.
func (w world) postdateLedger() {
	var ledger struct{ Day string }
	w.decode(w.read("home/ledger.json"), &ledger)
	w.write("home/ledger.json", strings.Replace(w.read("home/ledger.json"), ledger.Day, "9999-01-01", 1))
}
