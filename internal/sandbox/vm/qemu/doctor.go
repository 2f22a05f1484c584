//go:build linux && amd64

package qemu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"

	"example.com/cordon/internal/distro"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/text"
)

// Doctor checks what VMs need. Given boot, it also boots one through the seal,
// and tries KVM afresh.
func (b *Backend) Doctor(ctx context.Context, boot *machine.Boot) []machine.Check {
	qemu, check := checkQEMU(ctx, b.config)
	checks := []machine.Check{check}
	if bwrap, err := exec.LookPath("bwrap"); err != nil {
		checks = append(checks, machine.Check{Name: "bubblewrap", Detail: "bwrap is not on the PATH", Fix: distro.Install(distro.Bubblewrap)})
	} else if checks = append(checks, machine.Check{Name: "bubblewrap", OK: true, Detail: bwrap}); check.OK {
		checks = append(checks, checkJail(ctx, bwrap, qemu))
	}
	if boot != nil && !slices.ContainsFunc(checks, func(c machine.Check) bool { return !c.OK }) {
		return append(checks, b.checkBoot(ctx, *boot)...)
	}
	cpu, _ := hostProcessor() // an unreadable CPU counts as one without virtualisation
	unproven := &machine.Check{Name: "KVM", Detail: "/dev/kvm opens, but no guest could be booted to prove it", Fix: "mend the rest, then: cordon run -- true"}
	return append(checks, *cmp.Or(kvmObstacle(cpu, "/dev/kvm"), unproven))
}

func checkQEMU(ctx context.Context, config Config) (hypervisor, machine.Check) {
	qemu, err := findQEMU(config)
	if errors.Is(err, fault.ErrRefused) {
		return qemu, machine.Check{Name: "QEMU", Detail: err.Error(), Fix: "if you trust that file, pin what this prints: sha256sum " + qemu.path}
	} else if err != nil {
		return qemu, machine.Check{Name: "QEMU", Detail: err.Error(), Fix: distro.Install(distro.QEMU)}
	}
	version, err := qemu.version(ctx)
	if err != nil {
		return qemu, machine.Check{Name: "QEMU", Detail: err.Error(), Fix: "put QEMU 7.2 or later first on the PATH, or upgrade your distribution"}
	}
	return qemu, machine.Check{Name: "QEMU", OK: true, Detail: version.String() + " at " + qemu.path}
}

// checkJail has QEMU print its version from inside the jail.
func checkJail(ctx context.Context, bwrap string, qemu hypervisor) machine.Check {
	options, _ := qemu.jail(false)
	out, err := exec.CommandContext(ctx, bwrap, append(options, "--", qemu.path, "--version")...).CombinedOutput()
	if err == nil {
		return machine.Check{Name: "jail", OK: true, Detail: "user namespaces work"}
	}
	said := cmp.Or(strings.Join(strings.Fields(string(out)), " "), err.Error())
	return machine.Check{Name: "jail", Detail: "QEMU cannot be jailed: " + text.Escape(said), Fix: jailFix(os.DirFS("/"))}
}

// bwrapProfile is Ubuntu's AppArmor profile that lets bubblewrap, and no other program, make a user namespace.
const bwrapProfile = "/etc/apparmor.d/bwrap-userns-restrict"

// jailFix returns the remedy for whichever setting restricts user namespaces on the host at root.
func jailFix(root fs.FS) string {
	is := func(sysctl, want string) bool {
		value, _ := fs.ReadFile(root, "proc/sys/"+strings.ReplaceAll(sysctl, ".", "/"))
		return strings.TrimSpace(string(value)) == want
	}
	switch {
	case is("kernel.apparmor_restrict_unprivileged_userns", "1"):
		load := "sudo apparmor_parser -r " + bwrapProfile
		if _, err := fs.Stat(root, bwrapProfile[1:]); err == nil {
			return load
		}
		return "sudo apt-get install apparmor-profiles && " +
			"sudo install -m 644 /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && " + load
	case is("user.max_user_namespaces", "0"):
		return "sudo sysctl user.max_user_namespaces=15000"
	case is("kernel.unprivileged_userns_clone", "0"):
		return "sudo sysctl kernel.unprivileged_userns_clone=1"
	}
	return "allow user namespaces; for a container: docker run --security-opt seccomp=unconfined --security-opt apparmor=unconfined"
}

func (b *Backend) checkBoot(ctx context.Context, boot machine.Boot) []machine.Check {
	p, err := b.draft(smallest(boot))
	if err != nil {
		return []machine.Check{{Name: "sealed boot", Detail: err.Error(), Fix: "run cordon doctor again"}}
	}
	noKVM, err := p.whyNoKVM(ctx, true)
	if err != nil && noKVM != nil {
		return []machine.Check{*noKVM}
	}
	p.kvm = noKVM == nil
	if err == nil {
		var m *vm
		if m, err = p.bootBlank(ctx, patience); err == nil {
			err = m.Destroy()
		}
	}
	booted := machine.Check{Name: "sealed boot", OK: true, Detail: "a VM passed the seal and booted"}
	if err != nil {
		booted = machine.Check{Name: "sealed boot", Detail: err.Error(), Fix: p.bootFix(ctx)}
	}
	switch {
	case noKVM != nil:
		return []machine.Check{*noKVM, booted}
	case err != nil:
		return []machine.Check{booted}
	}
	return []machine.Check{{Name: "KVM", OK: true, Detail: "it booted a guest"}, booted}
}

// bootFix is the advice for a QEMU that runs in its jail, and yet gives no sealed guest.
func (p *plan) bootFix(ctx context.Context) string {
	if v, _ := p.qemu.version(ctx); v.untested() {
		return fmt.Sprintf("upgrade Cordon, or put a QEMU from 7.2 to %v first on the PATH", newestTested)
	}
	return "use your distribution's own build of QEMU, and its kernel (no --kernel or $CORDON_KERNEL); if you do, report this output"
}
