// Package vmtest gives tests a real kernel, agent and root disks. They are kept
// in the user's cache folder, so only the first run fetches anything.
package vmtest

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/cordon/internal/sandbox/vm/image"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/testbin"
)

func folder(tb testing.TB, name string) string {
	tb.Helper()
	return filepath.Join(filepath.Dir(testbin.Cache(tb)), name)
}

// Store returns a store that all tests share. A test that damages or lists one must use its own.
func Store(tb testing.TB) *image.Store {
	tb.Helper()
	return image.Open(image.Config{Home: folder(tb, "home"), Cache: store.OpenCache(testbin.Cache(tb)), Notice: tb.Logf})
}

// Agent returns the path of an up-to-date cordon-guest.
func Agent(tb testing.TB) string {
	tb.Helper()
	return testbin.Guest(tb, "cordon-guest")
}

// Boot returns the distribution's kernel and the agent, open until the test ends.
func Boot(tb testing.TB) machine.Boot {
	tb.Helper()
	boot, err := Store(tb).Boot(tb.Context(), Agent(tb), "")
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(boot.Close)
	return boot
}

// FirmwareBoot is Boot for a machine with firmware.
func FirmwareBoot(tb testing.TB) machine.Boot {
	tb.Helper()
	boot, err := Store(tb).FirmwareBoot(tb.Context(), Agent(tb), "")
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(boot.Close)
	return boot
}

// Base returns the base image's root disk, open until the test ends.
func Base(tb testing.TB) *image.Root {
	tb.Helper()
	root, err := Store(tb).Root(tb.Context(), "")
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { root.Close() })
	return root
}

// Debian returns the path of a root tar of Debian with these packages, from the
// machine's own sources. Making one takes about a minute, once.
func Debian(tb testing.TB, packages ...string) string {
	tb.Helper()
	packages = slices.Sorted(slices.Values(packages))
	path := filepath.Join(folder(tb, "debian"), strings.Join(append([]string{"debian"}, packages...), "_")+".tar")
	lock, err := store.LockContext(tb.Context(), tb.Logf, path, path)
	if err != nil {
		tb.Fatal(err)
	}
	defer lock.Close()
	if _, err := os.Stat(path); err == nil {
		return path
	}
	args := []string{"--variant=essential", "--format=tar"}
	for _, name := range packages {
		args = append(args, "--include="+name)
	}
	args = append(args, "", path+".part")
	for _, sources := range []string{"/etc/apt/sources.list.d/debian.sources", "/etc/apt/sources.list"} {
		if _, err := os.Stat(sources); err == nil {
			args = append(args, sources)
			break
		}
	}
	if out, err := exec.Command("mmdebstrap", args...).CombinedOutput(); err != nil {
		tb.Fatalf("mmdebstrap: %v\n%s", err, out)
	}
	if err := os.Rename(path+".part", path); err != nil {
		tb.Fatal(err)
	}
	return path
}
