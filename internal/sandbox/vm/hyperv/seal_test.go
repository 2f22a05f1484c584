package hyperv

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/cordon/internal/sandbox/vm/hyperv/hypervtest"
)

type (
	state  = hypervtest.VM
	object = hypervtest.Object
)

var one = []object{{}}

// drifts are changes to a VM, by the words that refuse them.
var drifts = map[string]func(*state){
	"a network adapter":       func(s *state) { s.NetworkAdapter = one },
	"a DVD drive":             func(s *state) { s.DvdDrive = []object{{"Path": nil}} },
	"has a checkpoint":        func(s *state) { s.Snapshot = one },
	"a GPU partition":         func(s *state) { s.GpuPartitionAdapter = one },
	"an assigned device":      func(s *state) { s.AssignableDevice = one },
	"a Fibre Channel adapter": func(s *state) { s.FibreChannelHba = one },
	"a TPM":                   func(s *state) { s.Security["TpmEnabled"] = true },
	"COM1 leads":              func(s *state) { s.COM1["Path"] = `\\.\pipe\a` },
	"COM2 leads":              func(s *state) { s.COM2["Path"] = `\\.\pipe\b` },
	"nested virtualization":   func(s *state) { s.Processor["ExposeVirtualizationExtensions"] = true },
	`Secure Boot is "On"`:     func(s *state) { s.Firmware["SecureBoot"] = "On" },
	"boot disk alone":         func(s *state) { s.Firmware["BootOrder"] = []object{{"BootType": "Network", "Device": object{}}} },

	"automatic checkpoints":  func(s *state) { s.VM["AutomaticCheckpointsEnabled"] = true },
	"allows checkpoints":     func(s *state) { s.VM["CheckpointType"] = "Production" },
	"dynamic memory":         func(s *state) { s.VM["DynamicMemoryEnabled"] = true },
	"bytes of memory":        func(s *state) { s.VM["MemoryStartup"] = 1 << 33 },
	"4 CPUs":                 func(s *state) { s.VM["ProcessorCount"] = 4 },
	"generation 1":           func(s *state) { s.VM["Generation"] = 1 },
	`named "başka"`:          func(s *state) { s.VM["Name"] = "başka" },
	`state is "Running"`:     func(s *state) { s.VM["State"] = "Running" },
	`host starts is "Start"`: func(s *state) { s.VM["AutomaticStartAction"] = "Start" },
	`host stops is "Save"`:   func(s *state) { s.VM["AutomaticStopAction"] = "Save" },

	"8 disks, not 7":            func(s *state) { s.HardDiskDrive = append(s.HardDiskDrive, s.HardDiskDrive[1]) },
	"1 disks, not 7":            func(s *state) { s.HardDiskDrive = s.HardDiskDrive[:1] },
	"0 disks, not 7":            func(s *state) { s.HardDiskDrive = []object{} },
	`"job" is not the recorded`: func(s *state) { s.HardDiskDrive[1]["Path"] = `C:\other.vhdx` },
	`"in" is not the recorded`:  func(s *state) { s.HardDiskDrive[3]["DiskNumber"] = 0 },
	`"out" is not the recorded`: func(s *state) { s.HardDiskDrive[5]["ControllerType"] = "IDE" },

	"interface service is on":       func(s *state) { s.IntegrationService[0]["Enabled"] = true },
	"heartbeat service is on":       func(s *state) { s.IntegrationService[1]["Enabled"] = true },
	"exchange service is on":        func(s *state) { s.IntegrationService[2]["Enabled"] = true },
	"shutdown service is on":        func(s *state) { s.IntegrationService[3]["Enabled"] = true },
	"synchronization service is on": func(s *state) { s.IntegrationService[4]["Enabled"] = true },
	"backup service is on":          func(s *state) { s.IntegrationService[5]["Enabled"] = true },
	"backup service is not listed":  func(s *state) { s.IntegrationService = s.IntegrationService[:5] },
	"7 integration services": func(s *state) {
		s.IntegrationService = append(s.IntegrationService, object{"Id": "novel", "Name": "Heartbeat", "Enabled": false})
	},

	"'AutomaticCheckpointsEnabled'":           func(s *state) { delete(s.VM, "AutomaticCheckpointsEnabled") },
	"'DiskNumber'":                            func(s *state) { delete(s.HardDiskDrive[0], "DiskNumber") },
	"'Enabled'":                               func(s *state) { delete(s.IntegrationService[0], "Enabled") },
	"'TpmEnabled'":                            func(s *state) { s.Security = nil },
	"AutomaticCheckpointsEnabled is missing":  func(s *state) { s.VM["AutomaticCheckpointsEnabled"] = nil },
	"COM2 is missing or null":                 func(s *state) { s.COM2["Path"] = nil },
	"Services[3].Enabled is missing or null":  func(s *state) { s.IntegrationService[3]["Enabled"] = nil },
	"Drives[0].ControllerLocation is missing": func(s *state) { s.HardDiskDrive[0]["ControllerLocation"] = nil },
}

// refuseEveryDrift uses certify, since Measure would destroy the machine at the first.
func refuseEveryDrift(r *rig) {
	m := r.create()
	sound := r.only()
	for words, change := range drifts {
		drifted := r.only()
		change(&drifted)
		r.Put(r, drifted)
		_, err := m.certify(r.Context())
		r.refused(err, words)
		r.Put(r, sound)
	}

	before := len(r.Calls())
	_, err := m.certify(r.Context())
	r.check(err)
	for _, reader := range slices.Compact(r.Calls()[before:]) {
		r.Quirk(r, "fail-once-"+reader, true)
		_, err := m.certify(r.Context())
		r.refused(err, "could not be measured")
	}

	r.replace(filepath.Join(r.dir, "data0.vhdx"), "MZdata0", "MZdata1")
	_, err = m.certify(r.Context())
	r.refused(err, `"data0" does not hold`)
	r.replace(filepath.Join(r.dir, "boot.vhdx"), "MZkernel", "MZkennel")
	_, err = m.certify(r.Context())
	r.refused(err, `"boot" does not hold`)
	job := "MZjob" + strings.Repeat("\x00", 4091)
	r.replace(filepath.Join(r.dir, "job.vhdx"), job+"\x00", job+"x")
	_, err = m.certify(r.Context())
	r.refused(err, `"job": it has data past its end`)
	r.replace(filepath.Join(r.dir, "job.vhdx"), job+"x", job+"\x00")
	r.replace(filepath.Join(r.dir, "scratch.vhdx"), "vhdxfile", "conectix")
	_, err = m.Measure(r.Context())
	r.refused(err, `the disk "scratch"`)
	if r.nothingLeft(); slices.Contains(r.Calls(), "Start-VM") {
		r.Error("it was started")
	}
}

func TestEveryDriftIsRefusedOnALocalisedHost(t *testing.T) {
	t.Parallel()
	refuseEveryDrift(newRig(t, "turkish"))
}

func TestCheckpointMadeByStartingIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t, "checkpoints-anyway")
	r.hardware.Stream, r.backend.config.Host.Dial = true, nil // it must not be called
	_, err := r.tryStart(r.create())
	r.refused(err, "has a checkpoint")
	r.refused(err, `"out" is not the recorded file`)
	r.nothingLeft()
}
