// Package hypervtest gives tests real PowerShell, with a stand-in for Windows's
// Hyper-V module. It runs no guest: a test plays that part.
package hypervtest

import (
	_ "embed" // the module
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

//go:embed Hyper-V.psm1
var module []byte

// A StandIn is the folder that holds the module and all its state.
type StandIn string

// New returns a stand-in with no VMs, and with these quirks.
func New(tb testing.TB, quirks ...string) StandIn {
	tb.Helper()
	if _, err := exec.LookPath("pwsh"); err != nil {
		const why = "these tests need PowerShell 7, as pwsh on the PATH"
		if os.Getenv("CI") != "" {
			tb.Fatal(why)
		}
		tb.Skip(why)
	}
	s := StandIn(tb.TempDir())
	const sockets = "registry/SOFTWARE/Microsoft/Windows NT/CurrentVersion/Virtualization/GuestCommunicationServices/"
	for _, dir := range []string{"modules/Hyper-V", "vms", "quirks",
		sockets + "999E53D4-3D5C-4C3E-8779-BED06EC056E1", sockets + "A5201C21-2770-4C11-A68E-F182EDB29220"} {
		check(tb, os.MkdirAll(s.path(dir), 0o700))
	}
	check(tb, os.WriteFile(s.path("modules/Hyper-V/Hyper-V.psm1"), module, 0o600))
	for _, quirk := range quirks {
		s.Quirk(tb, quirk, true)
	}
	return s
}

func (s StandIn) path(names ...string) string {
	return filepath.Join(string(s), filepath.Join(names...))
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// PowerShell is for a hyperv.Host.
func (s StandIn) PowerShell(args ...string) (*exec.Cmd, error) {
	cmd := exec.Command("pwsh", args...)
	cmd.Env = append(os.Environ(), "HYPERV_STAND_IN="+string(s), "PSModulePath="+s.path("modules"),
		"POWERSHELL_TELEMETRY_OPTOUT=1", "POWERSHELL_UPDATECHECK=Off")
	cmd.Stderr = os.Stderr
	return cmd, nil
}

// Quirk sets or clears one of these:
//
//	fail-CMDLET, fail-once-CMDLET   it fails
//	half-made                       New-VM fails after it has made the VM
//	checkpoints-anyway              Start-VM makes a checkpoint whatever the settings
//	unlistable                      Get-VM fails unless it is given an id
//	old                             Set-VM lacks -AutomaticCheckpointsEnabled
//	turkish                         the language of names and errors, and the culture
func (s StandIn) Quirk(tb testing.TB, name string, set bool) {
	tb.Helper()
	if set {
		check(tb, os.WriteFile(s.path("quirks", name), nil, 0o600))
	} else {
		check(tb, os.RemoveAll(s.path("quirks", name)))
	}
}

// Calls returns the name of each cmdlet that has been called, in order.
func (s StandIn) Calls() []string {
	data, _ := os.ReadFile(s.path("calls")) // absent until the first
	return strings.Fields(string(data))
}

// An Object has properties.
type Object = map[string]any

// A VM has what each Get-VM cmdlet returns.
type VM struct {
	VM, Firmware, Processor, Security, COM1, COM2          Object
	HardDiskDrive, IntegrationService, NetworkAdapter      []Object
	DvdDrive, Snapshot                                     []Object
	GpuPartitionAdapter, AssignableDevice, FibreChannelHba []Object
}

// VMs returns all that exist.
func (s StandIn) VMs(tb testing.TB) (vms []VM) {
	tb.Helper()
	entries, err := os.ReadDir(s.path("vms"))
	check(tb, err)
	for _, entry := range entries {
		data, err := os.ReadFile(s.path("vms", entry.Name()))
		if errors.Is(err, fs.ErrNotExist) { // just removed
			continue
		}
		var vm VM
		check(tb, errors.Join(err, json.Unmarshal(data, &vm)))
		vms = append(vms, vm)
	}
	return vms
}

// Put adds or replaces a VM, behind the back of whoever made it.
func (s StandIn) Put(tb testing.TB, vm VM) {
	tb.Helper()
	data, err := json.Marshal(vm)
	check(tb, errors.Join(err, os.WriteFile(s.path("draft"), data, 0o600)))
	check(tb, os.Rename(s.path("draft"), s.path("vms", vm.VM["Id"].(string))))
}
