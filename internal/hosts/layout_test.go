//go:build full && linux

package hosts

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// layOut makes the folder "modules", laid out as Fedora and Arch lay out
// /lib/modules, from Debian's general kernel, in which ext4 and virtio are
// modules. It compresses the modules with the command $pack.
const layOut = `
apt-get download -qq $(apt-cache depends linux-image-amd64 | sed -n 's/.*Depends: \(linux-image-.*\)/\1/p')
mkdir package
dpkg-deb --fsys-tarfile ./*.deb | tar -xC package --wildcards '*/vmlinuz*' '*/modules.builtin' \
	'*/kernel/fs/*' '*/kernel/lib/*' '*/kernel/crypto/*' '*/kernel/drivers/*virtio*'
mv "$(find package -type d -path '*/lib/modules' -prune)" modules
mv package/boot/vmlinuz-* "$(echo modules/*)/vmlinuz"
find modules -name '*.ko.xz' -exec xz -d {} +
find modules -name '*.ko' -exec $pack {} +
`

// withoutApt returns the arguments of bubblewrap that make root look like the
// distribution id, with its modules compressed by pack and the file apt in place of apt-get.
func withoutApt(t *testing.T, root, id, pack, apt string) []string {
	t.Helper()
	dir := t.TempDir()
	cmd := exec.CommandContext(t.Context(), "sh", "-ec", layOut)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "pack="+pack)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("laying out the kernel: %v\n%s", err, out)
	}
	if err := os.WriteFile(filepath.Join(dir, "os-release"), []byte("ID="+id+"\n"), 0o644); err != nil {
		t.Fatal(err)
	}
	if err := os.MkdirAll(filepath.Join(root, "usr/lib/modules"), 0o755); err != nil {
		t.Fatal(err)
	}
	return []string{
		"--ro-bind", filepath.Join(dir, "modules"), "/usr/lib/modules",
		"--ro-bind", filepath.Join(dir, "os-release"), "/usr/lib/os-release",
		"--ro-bind", apt, "/usr/bin/apt-get",
	}
}

// Fedora offers an apt-get that can fetch nothing, so this host has one too.
func TestHostLikeFedora(t *testing.T) {
	root := debianRoot(t, "trixie")
	check(t, root, withoutApt(t, root, "fedora", "xz -0 --check=crc32", filepath.Join(root, "usr/bin/false"))...)
}

func TestHostLikeArch(t *testing.T) {
	root := debianRoot(t, "trixie")
	check(t, root, withoutApt(t, root, "arch", "zstd -q --rm", os.DevNull)...)
}
