package seal

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/policy"
)

// HyperVUntried is said wherever Hyper-V is used.
const HyperVUntried = "the Hyper-V backend has never run on a live host"

// A HyperVDisk is a VHDX file. The nth of a plan is at location n of the SCSI
// controller, and the first is the boot disk.
type HyperVDisk struct {
	Name, Path string
	Digest     digest.Digest // of its content, unless it is for the guest to write
	Writable   bool
}

// A HyperVPlan is the virtual machine that the host meant to create.
type HyperVPlan struct {
	Tier            policy.Tier
	Screened        bool
	Stream          bool
	AllowUnmeasured bool
	Memory          int64
	CPUs            int
	Disks           []HyperVDisk

	ID, Name              string
	Kernel, Agent, Loader digest.Digest // what the boot disk was made of
}

// HyperVEvidence is what the host found while the machine was off.
type HyperVEvidence struct {
	// Report is what Hyper-V says of the machine, as JSON.
	Report []byte
	// Disks has, by path, each file that the host could read as a VHDX with no
	// parent, and the digest of its content unless it is writable.
	Disks map[string]digest.Digest
}

// HyperV certifies a virtual machine that is off.
func HyperV(plan HyperVPlan, found HyperVEvidence) (*Certificate, error) {
	var a audit
	a.claim(Assumed, "backend", HyperVUntried+": that these readings mean what they say rests on Microsoft's documentation")
	a.claim(Assumed, "hypervisor", "the host's Hyper-V, its firmware and its PowerShell module: none can be pinned")
	a.hyperVMachine(plan, found.Report, "Off")
	a.hyperVContent(plan, found.Disks)
	a.claim(Assumed, "teardown", "a PowerShell process removes it when Cordon ends; if both are killed, it runs until the next command")
	if err := a.err(); err != nil {
		return nil, err
	}
	return &Certificate{vm: plan.ID, lines: a.lines}, nil
}

// HyperVStarted checks a machine again, since starting one can give it a
// checkpoint and move its disks. A short job may be over already.
func HyperVStarted(plan HyperVPlan, report []byte) error {
	var a audit
	a.hyperVMachine(plan, report, "Running", "Stopping", "Off")
	return a.err()
}

// Admit returns an error unless the plan's tier may have its channel, and the
// caller accepts what it must. Planning asks it early, and the seal asks again.
func (p HyperVPlan) Admit() error {
	if err := p.Tier.Allows(policy.Wants{Stream: p.Stream, Screened: p.Screened}); err != nil {
		return err
	}
	if !p.Stream && !p.AllowUnmeasured {
		return errors.New("a VM behind the screen or quarantine must have no live channel, and Hyper-V cannot show that a VM has " +
			"no clipboard, share, enhanced session or socket service: use Linux, or accept the risk with --allow-unmeasured")
	}
	return nil
}

func (a *audit) hyperVMachine(plan HyperVPlan, report []byte, states ...string) {
	err := plan.Admit()
	a.require(err == nil, "%v", err)
	vm, err := parseHyperVReport(report)
	if err != nil {
		a.require(false, "Hyper-V's report is unreadable: %v", err)
		return
	}
	a.require(plan.ID != "" && vm.ID == plan.ID, "it is another VM (%.100q)", vm.ID)
	a.require(vm.Name == plan.Name, "it is named %.100q", vm.Name)
	a.require(slices.Contains(states, vm.State), "its state is %.100q, not %q", vm.State, states[0])
	a.claim(Measured, "state", "off while it was measured")
	a.hyperVSettings(plan, vm)
	a.hyperVDevices(vm)
	a.hyperVServices(vm)
	a.hyperVDrives(plan, vm)
	a.hyperVChannels(plan, vm)
}

func (a *audit) hyperVSettings(plan HyperVPlan, vm hyperVReport) {
	a.require(vm.Generation == 2, "it is of generation %d", vm.Generation)
	a.require(vm.ProcessorCount == plan.CPUs, "it has %d CPUs, not %d", vm.ProcessorCount, plan.CPUs)
	a.require(!vm.ExposeVirtualizationExtensions, "it has nested virtualization")
	a.require(vm.MemoryStartup == plan.Memory, "it has %d bytes of memory, not %d", vm.MemoryStartup, plan.Memory)
	a.require(!vm.DynamicMemoryEnabled, "it has dynamic memory")
	a.require(vm.SecureBoot == "Off", "its Secure Boot is %.100q", vm.SecureBoot)
	a.require(vm.AutomaticStartAction == "Nothing", "its action when the host starts is %.100q", vm.AutomaticStartAction)
	a.require(vm.AutomaticStopAction == "TurnOff", "its action when the host stops is %.100q", vm.AutomaticStopAction)
	a.claim(Measured, "machine", fmt.Sprintf("generation 2, with CPUs (%d) and %d bytes of fixed memory; "+
		"the host neither starts nor saves it by itself", plan.CPUs, plan.Memory))

	a.require(vm.Checkpoints == 0, "it has a checkpoint")
	a.require(!vm.AutomaticCheckpointsEnabled, "it has automatic checkpoints")
	a.require(vm.CheckpointType == "Disabled", "it allows checkpoints (%.100q)", vm.CheckpointType)
	a.claim(Measured, "checkpoints", "none, and both kinds are disabled")
}

func (a *audit) hyperVDevices(vm hyperVReport) {
	a.require(vm.NetworkAdapters == 0, "it has a network adapter")
	a.claim(Measured, "network", "no adapter")

	a.require(vm.DVDDrives == 0, "it has a DVD drive")
	a.require(vm.GPUPartitions == 0, "it has a GPU partition")
	a.require(vm.AssignedDevices == 0, "it has an assigned device")
	a.require(vm.FibreChannelAdapters == 0, "it has a Fibre Channel adapter")
	a.require(!vm.TPMEnabled, "it has a TPM")
	a.require(vm.COM1 == "", "its COM1 leads to %.100q", vm.COM1)
	a.require(vm.COM2 == "", "its COM2 leads to %.100q", vm.COM2)
	a.claim(Measured, "devices", "no DVD drive, GPU partition, assigned device, Fibre Channel adapter or TPM; nothing on COM1 or COM2")
	a.claim(Assumed, "other devices", "none: Hyper-V is asked for each kind by name, so a kind that Cordon does not know goes unseen")
}

// integrationServices are all that a VM has. Hyper-V's own names for them are localised.
var integrationServices = []struct{ guid, name string }{
	{"2497F4DE-E9FA-4204-80E4-4B75C46419C0", "time synchronization"},
	{"2A34B1C2-FD73-4043-8A5B-DD2159BC743F", "key-value pair exchange"},
	{"5CED1297-4598-4915-A5FC-AD21BB4D02A4", "backup"},
	{"84EAAE65-2F2E-45F5-9BB5-0E857DC8EB47", "heartbeat"},
	{"9F8233AC-BE49-4C79-8EE3-E7E1985B2077", "shutdown"},
	{"6C09BB55-D683-4DA0-8931-C9BF705F6480", "guest service interface"},
}

func (a *audit) hyperVServices(vm hyperVReport) {
	a.require(len(vm.Services) == len(integrationServices), "it has %d integration services, not %d", len(vm.Services), len(integrationServices))
	for _, want := range integrationServices {
		id := "Microsoft:" + vm.ID + `\` + want.guid
		i := slices.IndexFunc(vm.Services, func(s hyperVService) bool { return strings.EqualFold(s.ID, id) })
		if i < 0 {
			a.require(false, "its %s service is not listed", want.name)
			continue
		}
		a.require(!vm.Services[i].Enabled, "its %s service is on", want.name)
	}
	a.claim(Measured, "integration services", "all six are off")
}

func (a *audit) hyperVDrives(plan HyperVPlan, vm hyperVReport) {
	a.require(len(vm.Drives) == len(plan.Disks), "it has %d disks, not %d", len(vm.Drives), len(plan.Disks))
	var boot []hyperVBootEntry
	for i, disk := range plan.Disks {
		want := hyperVDrive{Path: disk.Path, ControllerType: "SCSI", ControllerLocation: i}
		a.require(slices.Contains(vm.Drives, want), "its disk %q is not the recorded file at SCSI location %d", disk.Name, i)
		if i == 0 {
			boot = []hyperVBootEntry{{BootType: "Drive", Path: disk.Path}}
		}
	}
	a.require(boot != nil && slices.Equal(vm.BootOrder, boot), "it does not boot from its boot disk alone")
}

func (a *audit) hyperVContent(plan HyperVPlan, found map[string]digest.Digest) {
	for _, disk := range plan.Disks {
		content, read := found[disk.Path]
		a.require(read, "its disk %q was not read", disk.Name)
		a.require(disk.Writable || disk.Digest != "" && content == disk.Digest, "its disk %q does not hold what was planned", disk.Name)
		if disk.Name == "root" {
			a.claim(Measured, "disk root", fmt.Sprintf("%s, hashed in this run's copy", disk.Digest))
		}
	}
	a.claim(Measured, "disks", fmt.Sprintf("the %d recorded files, none with a parent. Hyper-V attaches none read-only, "+
		"so each input is this run's own copy, verified by digest", len(plan.Disks)))
	for _, part := range []struct {
		name   string
		digest digest.Digest
	}{{"loader", plan.Loader}, {"kernel", plan.Kernel}, {"agent", plan.Agent}} {
		a.require(part.digest != "", "the plan names no %s", part.name)
		a.claim(Measured, part.name, fmt.Sprintf("%s, hashed as the boot disk was made", part.digest))
	}
}

// hyperVChannels lists what Hyper-V has no reading for.
func (a *audit) hyperVChannels(plan HyperVPlan, vm hyperVReport) {
	if plan.Stream {
		a.claim(Assumed, "live channel", "one Hyper-V socket, which the host dials by this VM's id; Hyper-V does not show who else connects")
	}
	a.claim(Assumed, "enhanced session", "none: Cordon opens none and removes the console, but no setting of a VM shows either")
	a.claim(Assumed, "clipboard", "none: it belongs to a console session, which cannot be read")
	a.claim(Assumed, "shares", "none: they belong to an enhanced session, which cannot be read")
	a.claim(Assumed, "socket services", fmt.Sprintf("no other answers the guest: Windows lists registrations (%d), "+
		"not listeners, and a listener can accept every VM", vm.SocketServices))
}
