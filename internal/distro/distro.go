// Package distro knows which Linux distribution the host runs, and so what
// advice to give about installing things.
package distro

import (
	"io/fs"
	"os"
	"slices"
	"strings"
)

// A Family is a group of distributions that share their package manager and package names.
type Family int

// The families that Cordon has advice for.
const (
	Unknown Family = iota
	Debian
	Fedora
	Arch
	SUSE
	Alpine
)

// A Need is something that Cordon uses and does not ship.
type Need int

// The needs.
const (
	QEMU Need = iota
	Bubblewrap
	Busybox
	Kernel
	Poppler
	needs
)

// families has, for each, its ID in os-release, its install command, and its packages in the order of the needs.
var families = [...]struct {
	id, install string
	packages    [needs]string
}{
	Unknown: {"", "install your distribution's", [...]string{"QEMU for x86", "bubblewrap", "statically linked busybox", "Linux kernel", "Poppler tools and a font"}},
	Debian:  {"debian", "sudo apt-get install", [...]string{"qemu-system-x86", "bubblewrap", "busybox-static", "linux-image-generic", "poppler-utils fonts-liberation"}},
	Fedora:  {"fedora", "sudo dnf install", [...]string{"qemu-system-x86-core", "bubblewrap", "busybox", "kernel-core kernel-modules-core", "poppler-utils liberation-sans-fonts"}},
	Arch:    {"arch", "sudo pacman -S", [...]string{"qemu-system-x86", "bubblewrap", "busybox", "linux", "poppler ttf-liberation"}},
	SUSE:    {"suse", "sudo zypper install", [...]string{"qemu-x86 qemu-microvm", "bubblewrap", "busybox-static", "kernel-default", "poppler-tools liberation-fonts"}},
	Alpine:  {"alpine", "doas apk add", [...]string{"qemu-system-x86_64", "bubblewrap", "busybox-static", "linux-virt", "poppler-utils font-liberation"}},
}

// A System is an installed distribution.
type System struct{ Family Family }

// Host returns the system that this process runs on.
func Host() System { return read(os.DirFS("/")) }

// Install returns the command that installs need on this host.
func Install(need Need) string { return Host().Install(need) }

// Install returns the command that installs need. On an unknown system it says what to look for.
func (s System) Install(need Need) string {
	return families[s.Family].install + " " + families[s.Family].packages[need]
}

// read finds the family among the ID and ID_LIKE of os-release(5).
func read(root fs.FS) System {
	release, err := fs.ReadFile(root, "etc/os-release")
	if err != nil {
		release, _ = fs.ReadFile(root, "usr/lib/os-release")
	}
	var ids []string
	for line := range strings.Lines(string(release)) {
		if name, value, _ := strings.Cut(line, "="); name == "ID" || name == "ID_LIKE" {
			ids = append(ids, strings.Fields(strings.Trim(value, "\"' \r\n"))...)
		}
	}
	if slices.Contains(ids, "ubuntu") { // some of its derivatives do not name Debian
		return System{Debian}
	}
	for family, f := range families {
		if slices.Contains(ids, f.id) {
			return System{Family(family)}
		}
	}
	return System{}
}
