package seal

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// A Descriptor is what the kernel says of one open file.
type Descriptor struct {
	Target   string // its link in /proc
	File     FileID
	Writable bool
}

// A Mount is one mount that a process sees.
type Mount struct {
	Path     string
	Type     string
	File     FileID // what is at Path
	ReadOnly bool
}

// JailNamespaces lists the namespaces that a jail must not share with the host.
func JailNamespaces() []string { return []string{"cgroup", "ipc", "mnt", "net", "pid", "user", "uts"} }

// The descriptors that QEMU makes for itself: for its event loop, and for KVM.
var (
	eventLoop = regexp.MustCompile(`^anon_inode:\[(eventfd|signalfd|eventpoll|io_uring)\]$`)
	kvmHandle = regexp.MustCompile(`^(/dev/kvm|anon_inode:kvm-(vm|vcpu:\d+|vcpu-stats(:\d+)?))$`)
)

func (a *audit) jail(plan QEMUPlan, found QEMUEvidence) {
	for _, name := range JailNamespaces() {
		host, own := plan.HostNamespaces[name], found.Namespaces[name]
		a.require(host != "" && own != "" && own != host, "it is not jailed: it has no %s namespace of its own", name)
	}
	a.claim(Measured, "namespaces", "its own: "+strings.Join(JailNamespaces(), ", "))
	a.mounts(plan, found)
	a.openFiles(plan, found)
	a.confinedThreads("QEMU's", plan.HostFilters, found.Threads)
	a.claim(Assumed, "system calls", "no new processes, privileges or obsolete calls: the kernel does not show a filter's rules")
	a.claim(Assumed, "teardown", "killed when the host dies: the kernel does not show the parent-death signal")
}

func (a *audit) mounts(plan QEMUPlan, found QEMUEvidence) {
	// A bound folder brings along what the host has mounted inside it.
	inside := func(path string) bool {
		for folder := range plan.Mounts {
			if strings.HasPrefix(path, folder+"/") {
				return true
			}
		}
		return false
	}
	roots := 0
	for _, m := range found.Mounts {
		want, planned := plan.Mounts[m.Path]
		switch {
		case m.Path == "/":
			roots++
			a.require(m.Type == "tmpfs", "it is not jailed: its root is %.100q", m.Type)
		case planned:
			a.require(m.File == want, "its jail has something else at %q", m.Path)
		default:
			a.require(inside(m.Path), "its jail shows %.100q", m.Path)
		}
		a.require(m.ReadOnly || plan.KVM && m.Path == "/dev/kvm", "it can write to %.100q", m.Path)
	}
	a.require(roots == 1, "its jail has %d roots", roots)
	a.claim(Measured, "files", "a read-only jail with QEMU and the host's library and firmware folders")
}

func (a *audit) openFiles(plan QEMUPlan, found QEMUEvidence) {
	for _, fd := range slices.Sorted(maps.Keys(found.Descriptors)) {
		d := found.Descriptors[fd]
		if i := slices.IndexFunc(plan.Disks, func(disk QEMUDisk) bool { return disk.File == d.File }); i >= 0 {
			a.require(!d.Writable || plan.Disks[i].Writable, "input disk %q is open for writing", plan.Disks[i].Name)
			continue
		}
		a.require(slices.Contains(plan.Channels, d.File) || eventLoop.MatchString(d.Target) || plan.KVM && kvmHandle.MatchString(d.Target),
			"descriptor %d is open on %.200q", fd, d.Target)
	}
	a.claim(Measured, "descriptors", "its disks, the host's own pipes and sockets, and its event loop and accelerator; nothing else")
}
