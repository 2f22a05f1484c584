//go:build linux

package e2e

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/rogpeppe/go-internal/testscript"
)

func init() {
	// await-glob waits until a file that matches is not empty.
	define("await-glob PATTERN", func(ts *testscript.TestScript, args []string) {
		if !eventually(func() bool {
			matches, _ := filepath.Glob(args[0])
			return slices.ContainsFunc(matches, func(name string) bool {
				info, err := os.Stat(name)
				return err == nil && info.Size() > 0
			})
		}) {
			ts.Fatalf("nothing was written to %s", args[0])
		}
	})
}
