package author

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func TestWhatIsTooLargeIsRefusedByItsSize(t *testing.T) {
	dir := t.TempDir()
	write := func(name, content string, size int64) {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600), os.Truncate(path, max(size, int64(len(content))))); err != nil {
			t.Fatal(err)
		}
	}
	write("api.wit", "package a:b; interface api { t: func(); }", 0)
	write("t.wasm", wasmMagic, 600<<20)
	write("t.wat", "", 600<<20)
	for i := range 6 {
		write(fmt.Sprint("files/", i), "", 100<<20)
	}
	for _, task := range []string{`wasm = "t.wasm"`, `wasm = "t.wat"`, `command = ["true"], files = "files"`} {
		write(manifestName, "name = \"c\"\nwit = \"api.wit\"\ntasks.t = {"+task+"}", 0)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Build(t.Context(), dir, Tools{})
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; err == nil || !strings.Contains(err.Error(), "limit of 512 MiB") || used > 50<<20 {
			t.Errorf("%s: %v, with %d bytes allocated", task, err, used)
		}
	}
}
