//go:build linux && amd64

package qemu

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/vm/machine"
)

// Doctor checks what VMs need. Given boot, it also boots one through the gate,
// and tries KVM afresh.
func (b *Backend) Doctor(ctx context.Context, boot *machine.Boot) []machine.Check {
	qemu, check := checkQEMU(ctx, b.config)
	checks := []machine.Check{check}
	if bwrap, err := exec.LookPath("bwrap"); err != nil {
		checks = append(checks, machine.Check{Name: "bubblewrap", Detail: "bwrap is not on the PATH", Fix: installBwrap})
	} else if checks = append(checks, machine.Check{Name: "bubblewrap", OK: true, Detail: bwrap}); check.OK {
		checks = append(checks, checkJail(ctx, bwrap, qemu))
	}
	if boot != nil && !slices.ContainsFunc(checks, func(c machine.Check) bool { return !c.OK }) {
		return append(checks, b.checkBoot(ctx, *boot)...)
	}
	cpu, _ := hostProcessor() // an unknown CPU offers nothing
	unproven := &machine.Check{Name: "KVM", Detail: "/dev/kvm opens, but no guest could be booted to prove it", Fix: "mend the rest, then: cordon run -- true"}
	return append(checks, *cmp.Or(kvmObstacle(cpu, "/dev/kvm"), unproven))
}

func checkQEMU(ctx context.Context, config Config) (hypervisor, machine.Check) {
	qemu, err := findQEMU(config)
	if errors.Is(err, fault.ErrRefused) {
		return qemu, machine.Check{Name: "QEMU", Detail: err.Error(), Fix: "if you trust that file, pin what this prints: sha256sum " + qemu.path}
	} else if err != nil {
		return qemu, machine.Check{Name: "QEMU", Detail: err.Error(), Fix: installQEMU}
	}
	version, err := qemu.version(ctx)
	if err != nil {
		return qemu, machine.Check{Name: "QEMU", Detail: err.Error(), Fix: installQEMU + " (on Debian 12, Ubuntu 24.04 or later)"}
	}
	return qemu, machine.Check{Name: "QEMU", OK: true, Detail: version + " at " + qemu.path}
}

// checkJail has QEMU print its version from inside the jail.
func checkJail(ctx context.Context, bwrap string, qemu hypervisor) machine.Check {
	options, _ := qemu.jail(false)
	out, err := exec.CommandContext(ctx, bwrap, append(options, "--", qemu.path, "--version")...).CombinedOutput()
	if err == nil {
		return machine.Check{Name: "jail", OK: true, Detail: "user namespaces work"}
	}
	said := cmp.Or(strings.Join(strings.Fields(string(out)), " "), err.Error())
	return machine.Check{Name: "jail", Detail: "QEMU cannot be jailed: " + text.Escape(said), Fix: jailFix(os.DirFS("/proc/sys"))}
}

// jailFix returns the remedy for whichever setting restricts user namespaces.
func jailFix(sysctl fs.FS) string {
	for _, s := range []struct{ name, restricted, open string }{
		{"user.max_user_namespaces", "0", "15000"},
		{"kernel.unprivileged_userns_clone", "0", "1"},
		{"kernel.apparmor_restrict_unprivileged_userns", "1", "0"},
	} {
		if value, _ := fs.ReadFile(sysctl, strings.ReplaceAll(s.name, ".", "/")); strings.TrimSpace(string(value)) == s.restricted {
			return "sudo sysctl " + s.name + "=" + s.open
		}
	}
	return "allow user namespaces; for a container: docker run --security-opt seccomp=unconfined --security-opt apparmor=unconfined"
}

func (b *Backend) checkBoot(ctx context.Context, boot machine.Boot) []machine.Check {
	failed := func(err error) machine.Check {
		return machine.Check{Name: "sealed boot", Detail: err.Error(), Fix: "use the distribution's QEMU and kernel: " + installQEMU}
	}
	booted := machine.Check{Name: "sealed boot", OK: true, Detail: "a VM passed the seal and booted"}
	p, err := b.draft(smallest(boot))
	if err != nil {
		return []machine.Check{failed(err)}
	}
	noKVM, err := p.whyNoKVM(ctx, true)
	if err != nil {
		return []machine.Check{failed(err)}
	} else if noKVM == nil {
		return []machine.Check{{Name: "KVM", OK: true, Detail: "it booted a guest"}, booted}
	}
	ctx, cancel := patiently(ctx)
	defer cancel()
	m, err := p.bootBlank(ctx)
	if err == nil {
		err = m.Destroy()
	}
	if err != nil {
		booted = failed(err)
	}
	return []machine.Check{*noKVM, booted}
}
