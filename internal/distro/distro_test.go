package distro

import (
	"testing"
	"testing/fstest"
)

func TestInstall(t *testing.T) {
	for release, want := range map[string]string{
		"NAME=\"Debian GNU/Linux\"\nID=debian\n":                "sudo apt-get install qemu-system-x86",
		"ID=ubuntu\nID_LIKE=debian\n":                           "sudo apt-get install qemu-system-x86",
		"ID=elementary\nID_LIKE=ubuntu\n":                       "sudo apt-get install qemu-system-x86",
		"VERSION_ID=43\nID=fedora":                              "sudo dnf install qemu-system-x86-core",
		"ID=\"endeavouros\"\nID_LIKE='arch'\n":                  "sudo pacman -S qemu-system-x86",
		"ID=\"opensuse-tumbleweed\"\nID_LIKE=\"opensuse suse\"": "sudo zypper install qemu-x86 qemu-microvm",
		"ID=gentoo\nVARIANT_ID=debian\n":                        "install your distribution's QEMU for x86",
		"":                                                      "install your distribution's QEMU for x86",
	} {
		for _, path := range []string{"etc/os-release", "usr/lib/os-release"} {
			if got := read(fstest.MapFS{path: {Data: []byte(release)}}).Install(QEMU); got != want {
				t.Errorf("%q in %s gives %q, want %q", release, path, got, want)
			}
		}
	}
}
