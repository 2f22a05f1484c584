//go:build linux && amd64

package qemu

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/proc"
	"example.com/cordon/internal/seal"
)

// newestTested is the latest release of QEMU that the seal's allowlist was made for.
var newestTested = version{11, 1}

// A version is a release of QEMU.
type version struct{ major, minor int }

func (v version) String() string { return fmt.Sprintf("%d.%d", v.major, v.minor) }

func (v version) untested() bool {
	return cmp.Or(cmp.Compare(v.major, newestTested.major), cmp.Compare(v.minor, newestTested.minor)) > 0
}

// A hypervisor is QEMU's executable.
type hypervisor struct {
	path     string        // absolute, with no links
	identity string        // changes when the file does
	digest   digest.Digest // taken only if there is a pin
}

// findQEMU locates the executable, and refuses it if it does not have the pinned digest.
func findQEMU(config Config) (h hypervisor, err error) {
	if h.path, err = exec.LookPath(cmp.Or(config.Binary, "qemu-system-x86_64")); err != nil {
		return h, err
	}
	if h.path, err = filepath.Abs(h.path); err != nil {
		return h, err
	}
	if h.path, err = filepath.EvalSymlinks(h.path); err != nil {
		return h, err
	}
	if h.identity, err = exeIdentity(h.path); err != nil || config.Pin == "" {
		return h, err
	}
	// The seal compares the identity, taken first, with what is running.
	if h.digest, err = digest.File(h.path); err == nil && h.digest != config.Pin {
		err = fault.Refused("%s is %s, not the pinned %s: install that build, or change the pin", h.path, h.digest, config.Pin)
	}
	return h, err
}

// version asks QEMU for its version, and refuses one that is too old.
func (h hypervisor) version(ctx context.Context) (v version, err error) {
	out, err := exec.CommandContext(ctx, h.path, "--version").Output()
	if err != nil {
		return v, fmt.Errorf("%s --version: %w", h.path, cmp.Or(ctx.Err(), err))
	}
	if _, err := fmt.Sscanf(string(out), "QEMU emulator version %d.%d", &v.major, &v.minor); err != nil {
		return v, fmt.Errorf("%s is not QEMU: its version is %.80q", h.path, out)
	}
	if err := seal.QEMUFloor(v.major, v.minor); err != nil {
		return v, fault.Refused("%w: upgrade %s", err, h.path)
	}
	return v, nil
}

// jail returns bubblewrap's options, up to the root's remount, and the mounts that they make.
func (h hypervisor) jail(kvm bool) (options []string, mounts map[string]seal.FileID) {
	options = []string{"--unshare-all", "--unshare-user", "--unshare-cgroup", "--as-pid-1", "--die-with-parent", "--cap-drop", "ALL", "--chdir", "/"}
	mounts = map[string]seal.FileID{}
	bind := func(option, path string) {
		if _, bound := mounts[path]; bound {
			return
		}
		if id, err := proc.FileID(os.Stat(path)); err == nil { // distributions differ in which they have
			options, mounts[path] = append(options, option, path, path), id
		}
	}
	for _, prefix := range []string{"/", "/usr", filepath.Dir(filepath.Dir(h.path))} {
		for _, folder := range []string{"lib", "lib64", "share/qemu", "share/seabios"} {
			bind("--ro-bind", filepath.Join(prefix, folder))
		}
	}
	bind("--ro-bind", h.path)
	if kvm {
		bind("--dev-bind", "/dev/kvm")
	}
	return options, mounts
}

// A processor is the host's CPU, as /proc/cpuinfo describes its first core.
type processor struct{ Model, Flags string }

func hostProcessor() (p processor, err error) {
	f, err := os.Open("/proc/cpuinfo")
	if err != nil {
		return p, err
	}
	defer f.Close()
	lines := bufio.NewScanner(f)
	for lines.Scan() && lines.Text() != "" {
		switch name, value, _ := strings.Cut(lines.Text(), ":"); strings.TrimSpace(name) {
		case "model name", "model", "cpu family", "stepping":
			p.Model += value
		case "flags":
			p.Flags = value + " "
		}
	}
	return p, lines.Err()
}

func (p processor) virtualises() bool {
	return strings.Contains(p.Flags, " vmx ") || strings.Contains(p.Flags, " svm ")
}
