package seal

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/policy"
)

// QEMUSandbox is the value that QEMU's -sandbox option must have.
const QEMUSandbox = "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"

// A FileID tells one open file, pipe or socket from every other on the host.
type FileID struct{ Device, Inode uint64 }

// A QEMUDisk is a raw disk. QEMU gets the nth of a plan as /dev/fdset/n.
type QEMUDisk struct {
	Name     string
	File     FileID
	Digest   digest.Digest // unless it is writable
	Writable bool
}

// A QEMUPlan is the virtual machine that the host meant to create.
type QEMUPlan struct {
	Tier           policy.Tier
	Screened       bool
	Stream         bool
	Console        bool // a port that the kernel writes its boot messages to
	KVM            bool
	AllowEmulation bool
	Memory         int64
	CPUs           int
	Disks          []QEMUDisk

	Kernel, Agent digest.Digest
	Template      digest.Digest // of the saved state that it was restored from, if any

	Exe            string        // the identity of QEMU's executable file
	ExeDigest, Pin digest.Digest // what that file hashed to, and must; both empty if there is no pin
	Argv           []string

	Channels       []FileID          // QEMU's ends of the host's pipes and sockets
	Mounts         map[string]FileID // what the jail shows of the host, by path
	HostNamespaces map[string]string
	HostFilters    int // as in ExecutorPlan
}

// QEMUEvidence is what the host found while the machine was paused.
type QEMUEvidence struct {
	// Replies holds QEMU's whole reply to each of QEMUQueries that it answered.
	Replies map[string]json.RawMessage

	// The rest is what the host's kernel says of the process.
	PID           int
	Exe           string
	Argv          []string
	Environment   []string
	Namespaces    map[string]string
	Threads       []Thread
	Descriptors   map[int]Descriptor
	Mounts        []Mount
	Kernel, Agent digest.Digest // of the files in the jail, which has them only for a cold boot
}

// QEMU certifies a paused virtual machine.
func QEMU(plan QEMUPlan, found QEMUEvidence) (*Certificate, error) {
	var a audit
	a.require(found.PID > 0, "it has no process")
	a.tier(plan)
	a.hypervisor(plan, found)
	a.commandLine(plan, found)
	a.state(plan, found)
	a.devices(plan, found)
	a.backends(plan, found)
	a.memory(plan, found)
	a.disks(plan, found)
	a.boot(plan, found)
	a.jail(plan, found)
	if err := a.err(); err != nil {
		return nil, err
	}
	return &Certificate{pid: found.PID, lines: a.lines}, nil
}

// QEMUFloor returns an error for a version of QEMU that is too old.
func QEMUFloor(major, minor int) error {
	if major < 7 || major == 7 && minor < 2 {
		return fmt.Errorf("QEMU %d.%d is older than 7.2", major, minor)
	}
	return nil
}

// Admit returns an error unless the plan's tier may have its channel and its
// accelerator. Planning asks it early, and the seal asks again.
func (p QEMUPlan) Admit() error {
	if err := p.Tier.Allows(policy.Wants{Stream: p.Stream, Screened: p.Screened}); err != nil {
		return err
	}
	if p.Tier >= policy.Untrusted && !p.KVM && !p.AllowEmulation {
		return errors.New("quarantine needs KVM, because software emulation is not a security boundary: " +
			"see cordon doctor, or accept the risk with --allow-emulation")
	}
	return nil
}

func (a *audit) tier(plan QEMUPlan) {
	err := plan.Admit()
	a.require(err == nil, "%v", err)
	// A console is a way out, so only a machine with no job and no data may have one.
	for _, d := range plan.Disks {
		a.require(!plan.Console || d.Writable || d.Digest == digest.Of(nil), "it has a console, and disk %q is not blank", d.Name)
	}
}

func (a *audit) hypervisor(plan QEMUPlan, found QEMUEvidence) {
	a.require(plan.Exe != "" && found.Exe == plan.Exe, "it runs another executable")
	a.require(plan.ExeDigest == plan.Pin, "QEMU is %s, not the pinned %s", plan.ExeDigest, plan.Pin)
	if plan.Pin != "" {
		a.claim(Measured, "hypervisor", fmt.Sprintf("%s, as pinned; its libraries and firmware are the host's", plan.Pin))
	} else {
		a.claim(Assumed, "hypervisor", "the host's QEMU, libraries and firmware: no digest is pinned")
	}
	if v, ok := reply[struct {
		QEMU struct{ Major, Minor, Micro int }
	}](a, found, "query-version"); ok {
		err := QEMUFloor(v.QEMU.Major, v.QEMU.Minor)
		a.require(err == nil, "%v", err)
		a.claim(Measured, "version", fmt.Sprintf("QEMU %d.%d.%d", v.QEMU.Major, v.QEMU.Minor, v.QEMU.Micro))
	}
	usesKVM := slices.ContainsFunc(slices.Collect(maps.Values(found.Descriptors)), func(d Descriptor) bool { return d.Target == "anon_inode:kvm-vm" })
	a.require(usesKVM == plan.KVM, "it has another accelerator")
	if plan.KVM {
		a.claim(Measured, "accelerator", "KVM")
	} else {
		a.claim(Measured, "accelerator", "software emulation, which is not a security boundary")
	}
}

// qemuOptions are all the options that a plan may use, and whether each takes a value.
var qemuOptions = map[string]bool{
	"-S": false, "-nodefaults": false, "-no-user-config": false, "-no-reboot": false,
	"-machine": true, "-accel": true, "-cpu": true, "-smp": true, "-m": true, "-display": true,
	"-sandbox": true, "-chardev": true, "-qmp": true, "-add-fd": true, "-blockdev": true, "-device": true,
	"-kernel": true, "-initrd": true, "-append": true, "-incoming": true,
}

// commandLine also catches what the monitor cannot show, such as a share with no device yet.
func (a *audit) commandLine(plan QEMUPlan, found QEMUEvidence) {
	a.require(slices.Equal(found.Argv, plan.Argv), "its command line is not the planned one")
	given := map[string][]string{}
	for i := 1; i < len(found.Argv); i++ {
		option, value := found.Argv[i], ""
		takesValue, known := qemuOptions[option]
		if i+1 < len(found.Argv) && (takesValue || !known && !strings.HasPrefix(found.Argv[i+1], "-")) {
			i++
			value = found.Argv[i]
		}
		a.require(known, "it has %s (%.100q)", describe(option, "an unknown option"), strings.TrimSpace(option+" "+value))
		given[option] = append(given[option], value)
	}
	for _, option := range []string{"-S", "-nodefaults", "-no-user-config", "-no-reboot"} {
		a.require(given[option] != nil, "it lacks the option %s", option)
	}
	a.require(slices.Equal(given["-sandbox"], []string{QEMUSandbox}), "it lacks the option -sandbox %s", QEMUSandbox)
	for _, variable := range found.Environment {
		name, _, _ := strings.Cut(variable, "=")
		a.require(variable == "PWD=/", "its environment has %.100q", name)
	}
	a.claim(Measured, "command line", "exactly as planned, with nothing of the host's environment")
}

func (a *audit) state(plan QEMUPlan, found QEMUEvidence) {
	want := "prelaunch"
	if plan.Template != "" {
		want = "paused"
	}
	if s, ok := reply[struct{ Status string }](a, found, "query-status"); ok {
		a.require(s.Status == want, "its state is %.100q, not %q", s.Status, want)
	}
	a.claim(Measured, "state", "stopped while it was measured")
}

func (a *audit) boot(plan QEMUPlan, found QEMUEvidence) {
	a.require(plan.Kernel != "" && plan.Agent != "", "the plan names no kernel or no agent")
	if plan.Template != "" {
		a.claim(Measured, "template", fmt.Sprintf("%s, hashed on the descriptor that it was loaded from", plan.Template))
		a.claim(Assumed, "kernel", fmt.Sprintf("%s; that the template booted it rests on the cache", plan.Kernel))
		a.claim(Assumed, "agent", fmt.Sprintf("%s; that the template booted it rests on the cache", plan.Agent))
		return
	}
	a.require(found.Kernel == plan.Kernel, "its kernel is %q, not %s", found.Kernel, plan.Kernel)
	a.require(found.Agent == plan.Agent, "its agent is %q, not %s", found.Agent, plan.Agent)
	a.claim(Measured, "kernel", fmt.Sprintf("%s, hashed in the jail", plan.Kernel))
	a.claim(Measured, "agent", fmt.Sprintf("%s, hashed in the jail", plan.Agent))
}
