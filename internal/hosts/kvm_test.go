//go:build linux && full

package hosts

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// outerInit starts the outer machine: Debian on the first disk, a home on the second.
const outerInit = `#!/busybox sh
set -e
/busybox mkdir -p /bin /dev /debian
/busybox --install -s /bin
mount -t devtmpfs dev /dev
for module in /modules/*; do insmod $module; done
chmod 666 /dev/kvm
ip link set lo up
mount -t ext4 -o ro /dev/vda /debian
mount -t ext4 /dev/vdb /debian/home
chown -R 65534:65534 /debian/home
mount -t proc proc /debian/proc
mount -t tmpfs tmp /debian/tmp
mount --move /dev /debian/dev
export HOME=/home PATH=/home/bin:/usr/bin CORDON_ACCEL=kvm
exec /busybox switch_root /debian /usr/bin/%s sh -c 'cd && sh first-day.sh && echo the first day went well'
`

// TestHostKVM needs no KVM. QEMU's emulated processor has AMD's virtualisation
// extensions, so a Linux on it has a /dev/kvm that runs real guests, slowly.
func TestHostKVM(t *testing.T) {
	root, home, work := debianRoot(t, "trixie"), newHome(t), t.TempDir()
	// The outer machine has no network, so Cordon fetches its kernel beforehand.
	enter(t, root, home, "cordon run -- true")
	disk := func(folder string) func(string) {
		return func(path string) { run(t, "mke2fs", "-q", "-t", "ext4", "-d", folder, path, "8G") }
	}
	disk(home)(work + "/home.img")

	kernel := cached(t, "outer-kernel", func(path string) {
		run(t, "sh", "-ec", `cd "$1"
			apt-get download $(apt-cache depends linux-image-cloud-amd64 | sed -n 's/.*Depends: //p')
			dpkg-deb -x *.deb "$2"`, "sh", t.TempDir(), path)
	})
	initramfs := filepath.Join(work, "initramfs")
	ok(t, os.MkdirAll(initramfs+"/modules", 0o755))
	ok(t, os.WriteFile(initramfs+"/init", fmt.Appendf(nil, outerInit, strings.Join(nobody, " ")), 0o755))
	run(t, "cp", root+"/usr/bin/busybox", initramfs)
	for i, name := range strings.Fields("virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci virtio_blk irqbypass kvm kvm-amd") {
		// A driver that is built in has no file.
		run(t, "find", kernel, "-name", name+".ko*", "-exec", "cp", "{}", fmt.Sprintf("%s/modules/%d.ko", initramfs, i), ";")
	}
	run(t, "sh", "-ec", `cd "$1"; find . | ./busybox cpio -o -H newc >../initramfs.cpio`, "sh", initramfs)

	console := run(t, "qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-m", "3G", "-nodefaults", "-display", "none", "-serial", "stdio", "-no-reboot",
		"-kernel", strings.TrimSpace(run(t, "find", kernel, "-name", "vmlinuz*")), "-initrd", initramfs+".cpio",
		"-append", "console=ttyS0 quiet panic=-1 mitigations=off",
		"-drive", "if=virtio,format=raw,readonly=on,file="+cached(t, "trixie.img", disk(root)),
		"-drive", "if=virtio,format=raw,cache=unsafe,file="+work+"/home.img")
	t.Log(console)
	for _, want := range []string{"KVM: it booted a guest", "accelerator: KVM", "the first day went well"} {
		if !strings.Contains(console, want) {
			t.Errorf("the console lacks %q", want)
		}
	}
}
