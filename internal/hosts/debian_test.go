//go:build linux && full

package hosts

import "testing"

func TestFullDebian13(t *testing.T) { check(t, debianRoot(t, "trixie")) }

func TestHostSid(t *testing.T) { check(t, debianRoot(t, "sid")) }

// Whether firmware and initramfs collide depends on the machine's size.
func TestHostSizes(t *testing.T) {
	for _, suite := range []string{"bookworm", "trixie", "sid"} {
		t.Run(suite, func(t *testing.T) { enter(t, debianRoot(t, suite), newHome(t), "sh sizes.sh") })
	}
}

// A host that is upgraded keeps its cache, and so runs the old kernel on the new QEMU.
func TestHostUpgraded(t *testing.T) {
	home := newHome(t)
	for _, suite := range []string{"bookworm", "sid"} {
		enter(t, debianRoot(t, suite), home, "cordon run -- uname -r | grep '^6\\.1\\.'")
	}
}
