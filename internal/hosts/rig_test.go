//go:build linux && full

package hosts

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/cordon/internal/store"
	"example.com/cordon/internal/testbin"
)

// nobody is how root runs a command as a user who is not root.
var nobody = []string{"setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"}

func ok(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run returns a command's output, and ends the test if it fails.
func run(t *testing.T, argv ...string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), argv[0], argv[1:]...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", argv[0], err, out)
	}
	return string(out)
}

// cached returns the path of something that build makes once, in the user's cache folder.
func cached(t *testing.T, name string, build func(path string)) string {
	t.Helper()
	path := filepath.Join(filepath.Dir(testbin.Cache(t)), "hosts", name)
	lock, err := store.LockContext(t.Context(), t.Logf, path, path)
	ok(t, err)
	defer lock.Close()
	if _, err := os.Stat(path); err != nil {
		ok(t, os.RemoveAll(path+".part"))
		build(path + ".part")
		ok(t, os.Rename(path+".part", path))
	}
	return path
}

// debianRoot returns a folder with this suite of Debian and what Cordon needs. It
// comes from the host's own mirror, and has the host's settings for reaching it.
func debianRoot(t *testing.T, suite string) string {
	t.Helper()
	return cached(t, suite, func(root string) {
		mirrors := strings.Fields(run(t, "apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"))
		mirror := slices.IndexFunc(mirrors, func(uri string) bool { return strings.HasSuffix(uri, "/debian/") })
		if mirror < 0 {
			t.Fatalf("apt's sources have no mirror of Debian: %v", mirrors)
		}
		archive := filepath.Join(t.TempDir(), "root.tar")
		argv := []string{"mmdebstrap", "--variant=apt", "--include=qemu-system-x86,bubblewrap,busybox-static,git,poppler-utils,fonts-liberation"}
		for setting := range strings.Lines(run(t, "apt-config", "dump", "--no-empty", "Acquire")) {
			if strings.Contains(setting, "Proxy") || strings.HasPrefix(setting, "Acquire::Check-") {
				argv = append(argv, "--aptopt="+strings.TrimSpace(setting))
			}
		}
		run(t, append(argv, suite, archive, mirrors[mirror])...)
		ok(t, os.MkdirAll(root, 0o755))
		run(t, "tar", "-xf", archive, "-C", root, "--exclude=./dev/*")
		ok(t, os.WriteFile(filepath.Join(root, "etc/hosts"), nil, 0o644))
	})
}

// newHome returns a folder that any user can fill, with the scripts of testdata, and Cordon in bin.
func newHome(t *testing.T) string {
	t.Helper()
	home := t.TempDir()
	ok(t, os.CopyFS(home, os.DirFS("testdata")))
	ok(t, os.CopyFS(home+"/bin", os.DirFS(testbin.Bin(t))))
	ok(t, os.Chmod(home, 0o777))
	return home
}

// enter runs a script in root, which it cannot change, with Cordon on the PATH and home at /home.
func enter(t *testing.T, root, home, script string, options ...string) {
	t.Helper()
	argv := slices.Concat([]string{
		"bwrap", "--die-with-parent", "--unshare-pid", "--ro-bind", root, "/", "--dev", "/dev", "--proc", "/proc",
		"--perms", "1777", "--tmpfs", "/tmp", "--bind", home, "/home", "--chdir", "/home",
		"--ro-bind", "/etc/resolv.conf", "/etc/resolv.conf", "--ro-bind", "/etc/hosts", "/etc/hosts",
		"--clearenv", "--setenv", "HOME", "/home", "--setenv", "PATH", "/home/bin:/usr/bin",
	}, options)
	if os.Getuid() == 0 {
		argv = append(argv, nobody...)
	}
	t.Log(run(t, append(argv, "sh", "-ec", script)...))
}

// check does a newcomer's first day in root. options are for bubblewrap.
func check(t *testing.T, root string, options ...string) {
	t.Helper()
	enter(t, root, newHome(t), "sh first-day.sh && sh pdf.sh", options...)
}
