package seal

import (
	"encoding/json"
	"errors"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/policy"
)

// A hyperVCase is a sound machine. Its report was written from the
// documentation, not recorded.
type hyperVCase struct {
	plan  HyperVPlan
	found HyperVEvidence
}

func soundHyperV(tb testing.TB) *hyperVCase {
	tb.Helper()
	report, err := os.ReadFile("testdata/hyperv-report.json")
	if err != nil {
		tb.Fatal(err)
	}
	of := func(s string) digest.Digest { return digest.Of([]byte(s)) }
	c := &hyperVCase{
		HyperVPlan{Stream: true, Memory: 512 << 20, CPUs: 2, ID: "0b6f1f0e-7c55-4d0a-9a53-3f1e2d4c5b6a", Name: "cordon-test",
			Kernel: of("kernel"), Agent: of("agent"), Loader: of("loader")},
		HyperVEvidence{Report: report, Disks: map[string]digest.Digest{}},
	}
	for _, name := range []string{"boot", "root", "in", "out"} {
		disk := HyperVDisk{Name: name, Path: "C:/run/" + name + ".vhdx", Writable: name == "out"}
		if !disk.Writable {
			disk.Digest = of(name)
		}
		c.plan.Disks, c.found.Disks[disk.Path] = append(c.plan.Disks, disk), disk.Digest
	}
	return c
}

// reporting replaces the first old in the report.
func reporting(old, with string) func(*hyperVCase) {
	return func(c *hyperVCase) { c.found.Report = []byte(strings.Replace(string(c.found.Report), old, with, 1)) }
}

// setting gives the first property of that name another value.
func setting(name, value string) func(*hyperVCase) {
	return func(c *hyperVCase) {
		old := regexp.MustCompile(`"` + name + `":[^,}]*`).Find(c.found.Report)
		reporting(string(old), `"`+name+`":`+value)(c)
	}
}

func enabling(guid string) func(*hyperVCase) {
	return reporting(guid+`","Enabled":false`, guid+`","Enabled":true`)
}

func sealRefusal(t *testing.T, err error, words string) {
	t.Helper()
	if !errors.Is(err, fault.ErrRefused) || fault.CauseOf(err) != fault.Seal || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want a refusal with %q", err, words)
	}
}

func (c *hyperVCase) refused(t *testing.T, words string) {
	t.Helper()
	certificate, err := HyperV(c.plan, c.found)
	if sealRefusal(t, err, words); certificate != nil {
		t.Errorf("%s: there is a certificate", words)
	}
}

func TestHyperVRefusesBeforeAndAfterStart(t *testing.T) {
	const extraDrive = `{"Path":"C:/x.vhdx","ControllerType":"SCSI","ControllerNumber":0,"ControllerLocation":9,"Physical":false},`
	for _, drift := range []struct {
		words  string
		change func(*hyperVCase)
	}{
		{"tier 2 has no live channel", func(c *hyperVCase) { c.plan.Tier, c.plan.AllowUnmeasured = policy.Untrusted, true }},
		{"a screened VM has no live channel", func(c *hyperVCase) { c.plan.Screened = true }},
		{"there is no tier 7", func(c *hyperVCase) { c.plan.Tier = 7 }},
		{"--allow-unmeasured", func(c *hyperVCase) { c.plan.Tier, c.plan.Stream = policy.Untrusted, false }},
		{"--allow-unmeasured", func(c *hyperVCase) { c.plan.Tier, c.plan.Stream = policy.Hostile, false }},
		{"--allow-unmeasured", func(c *hyperVCase) { c.plan.Stream = false }},

		{"another VM", func(c *hyperVCase) { c.plan.ID = "1" + c.plan.ID[1:] }},
		{"another VM", func(c *hyperVCase) { setting("ID", `""`)(c); c.plan.ID = "" }},
		{`named "other"`, setting("Name", `"other"`)},
		{`state is "Saved"`, setting("State", `"Saved"`)},
		{"generation 1", setting("Generation", "1")},
		{"3 CPUs, not 2", setting("ProcessorCount", "3")},
		{"nested virtualization", setting("ExposeVirtualizationExtensions", "true")},
		{"1 bytes of memory", setting("MemoryStartup", "1")},
		{"dynamic memory", setting("DynamicMemoryEnabled", "true")},
		{`Secure Boot is "On"`, setting("SecureBoot", `"On"`)},
		{`host starts is "Start"`, setting("AutomaticStartAction", `"Start"`)},
		{`host stops is "Save"`, setting("AutomaticStopAction", `"Save"`)},
		{"has a checkpoint", setting("Checkpoints", "1")},
		{"automatic checkpoints", setting("AutomaticCheckpointsEnabled", "true")},
		{"allows checkpoints", setting("CheckpointType", `"Standard"`)},

		{"a network adapter", setting("NetworkAdapters", "1")},
		{"a DVD drive", setting("DVDDrives", "1")},
		{"a GPU partition", setting("GPUPartitions", "1")},
		{"an assigned device", setting("AssignedDevices", "1")},
		{"a Fibre Channel adapter", setting("FibreChannelAdapters", "1")},
		{"a TPM", setting("TPMEnabled", "true")},
		{`COM1 leads to "pipe"`, setting("COM1", `"pipe"`)},
		{`COM2 leads to "pipe"`, setting("COM2", `"pipe"`)},

		{"time synchronization service is on", enabling("4B75C46419C0")},
		{"key-value pair exchange service is on", enabling("DD2159BC743F")},
		{"backup service is on", enabling("AD21BB4D02A4")},
		{"heartbeat service is on", enabling("0E857DC8EB47")},
		{"shutdown service is on", enabling("E7E1985B2077")},
		{"guest service interface service is on", enabling("C9BF705F6480")},
		{"7 integration services", reporting(`"Services":[`, `"Services":[{"ID":"novel","Enabled":false},`)},
		{"heartbeat service is not listed", reporting("84EAAE65", "00000000")},
		{"guest service interface service is not listed", reporting("Microsoft:0B", "Microsoft:1B")},

		{"5 disks, not 4", reporting(`"Drives":[`, `"Drives":[`+extraDrive)},
		{`"out" is not the recorded file`, reporting("out.vhdx", "out_1.avhdx")},
		{`"boot" is not the recorded file`, setting("ControllerType", `"IDE"`)},
		{`"boot" is not the recorded file`, setting("ControllerNumber", "1")},
		{`"boot" is not the recorded file`, setting("ControllerLocation", "7")},
		{`"boot" is not the recorded file`, setting("Physical", "true")},
		{"boot disk alone", setting("BootType", `"Network"`)},
		{"boot disk alone", setting("Path", `"C:/run/in.vhdx"`)},
		{"boot disk alone", reporting(`vhdx"}]`, `vhdx"},{"BootType":"Drive","Path":"C:/run/in.vhdx"}]`)},
		{"boot disk alone", func(c *hyperVCase) {
			c.plan.Disks = nil
			reporting(`{"BootType":"Drive","Path":"C:/run/boot.vhdx"}`, "")(c)
		}},

		{"unreadable", func(c *hyperVCase) { c.found.Report = nil }},
		{"VM is missing or null", func(c *hyperVCase) { c.found.Report = []byte("null") }},
		{"Novel", reporting("{", `{"Novel":1,`)},
		{"duplicate", reporting("{", `{"NetworkAdapters":1,`)},
		{"TPMEnabled", setting("TPMEnabled", `"False"`)},
		{"DVDDrives", setting("DVDDrives", "-1")},
		{"COM1", setting("COM1", "{}")},
		{"VM.Drives[0] is missing", reporting(`"Drives":[`, `"Drives":[null,`)},
	} {
		c := soundHyperV(t)
		drift.change(c)
		c.refused(t, drift.words)
		sealRefusal(t, HyperVStarted(c.plan, c.found.Report), drift.words)
	}
}

func TestHyperVRefusesContent(t *testing.T) {
	for words, change := range map[string]func(*hyperVCase){
		`"out" was not read`:   func(c *hyperVCase) { delete(c.found.Disks, "C:/run/out.vhdx") },
		`"in" does not hold`:   func(c *hyperVCase) { c.found.Disks["C:/run/in.vhdx"] = digest.Of(nil) },
		`"boot" does not hold`: func(c *hyperVCase) { c.found.Disks["C:/run/boot.vhdx"], c.plan.Disks[0].Digest = "", "" },
		"names no loader":      func(c *hyperVCase) { c.plan.Loader = "" },
		"names no kernel":      func(c *hyperVCase) { c.plan.Kernel = "" },
		"names no agent":       func(c *hyperVCase) { c.plan.Agent = "" },
	} {
		c := soundHyperV(t)
		change(c)
		c.refused(t, words)
	}
}

func TestHyperVStates(t *testing.T) {
	for state, started := range map[string]bool{"Off": true, "Running": true, "Stopping": true, "Paused": false, "3": false} {
		c := soundHyperV(t)
		setting("State", `"`+state+`"`)(c)
		if _, err := HyperV(c.plan, c.found); (err == nil) != (state == "Off") {
			t.Errorf("%s, before the start: %v", state, err)
		}
		if err := HyperVStarted(c.plan, c.found.Report); (err == nil) != started {
			t.Errorf("%s, after the start: %v", state, err)
		}
	}
}

func TestHyperVNeedsEveryProperty(t *testing.T) {
	c := soundHyperV(t)
	var report map[string]any
	if err := json.Unmarshal(c.found.Report, &report); err != nil {
		t.Fatal(err)
	}
	objects := []map[string]any{report}
	for _, list := range []string{"BootOrder", "Drives", "Services"} {
		for _, item := range report[list].([]any) {
			objects = append(objects, item.(map[string]any))
		}
	}
	for _, object := range objects {
		for _, key := range reflect.ValueOf(object).MapKeys() {
			name := key.String()
			value := object[name]
			for _, spoil := range []func(){func() { object[name] = nil }, func() { delete(object, name) }} {
				spoil()
				c.found.Report, _ = json.Marshal(report)
				c.refused(t, "."+name+" is missing or null")
			}
			object[name] = value
		}
	}
}

func TestHyperVCertificate(t *testing.T) {
	const measured = "state, machine, checkpoints, network, devices, integration services, disk root, disks, loader, kernel, agent"
	const unreadable = "enhanced session, clipboard, shares, socket services, teardown"
	for tier, assumed := range map[policy.Tier]string{
		policy.Networked: "backend, hypervisor, other devices, live channel, " + unreadable,
		policy.Hostile:   "backend, hypervisor, other devices, " + unreadable,
	} {
		c := soundHyperV(t)
		c.plan.Tier, c.plan.Stream, c.plan.AllowUnmeasured = tier, !tier.Quarantined(), tier.Quarantined()
		certificate, err := HyperV(c.plan, c.found)
		if err != nil {
			t.Fatal(err)
		}
		claims, details := map[Basis][]string{}, ""
		for _, line := range certificate.Lines() {
			claims[line.Basis], details = append(claims[line.Basis], line.Claim), details+line.Detail+"\n"
		}
		for basis, want := range map[Basis]string{Measured: measured, Assumed: assumed} {
			if got := strings.Join(claims[basis], ", "); got != want {
				t.Errorf("tier %d, %s: got %s, want %s", tier, basis, got, want)
			}
		}
		for _, want := range []string{"never run on a live host", "registrations (2)", string(c.plan.Kernel), string(c.plan.Agent),
			string(c.plan.Loader), string(c.plan.Disks[1].Digest)} {
			if !strings.Contains(details, want) {
				t.Errorf("the certificate lacks %q", want)
			}
		}
		if strings.Contains(details, string(c.plan.Disks[2].Digest)) || strings.Contains(details, "C:/") {
			t.Errorf("the certificate names an input or a path:\n%s", details)
		}
		if !certificate.CoversVM(c.plan.ID) || certificate.CoversVM("other") || certificate.Covers(0) {
			t.Error("the certificate does not cover just its own VM")
		}
	}
	if (*Certificate)(nil).CoversVM("") || new(Certificate).CoversVM("") {
		t.Error("no certificate covers a VM")
	}
}

// A report is certified only if it says just what the sound one does.
func FuzzHyperVReport(f *testing.F) {
	c := soundHyperV(f)
	f.Add(c.found.Report)
	f.Add([]byte(`{"Drives":[null],"Services":{"value":[],"Count":0}}`))
	// Neither the order of a list, the case of a GUID nor the host's registrations matter.
	meaning := func(tb testing.TB, data []byte) (report map[string]any) {
		if err := json.Unmarshal(data, &report); err != nil {
			tb.Fatal(err)
		}
		for _, list := range []string{"Drives", "Services"} {
			set := map[string]int{}
			for _, item := range report[list].([]any) {
				encoded, _ := json.Marshal(item)
				set[strings.ToUpper(string(encoded))]++
			}
			report[list] = set
		}
		delete(report, "SocketServices")
		return report
	}
	sound := meaning(f, c.found.Report)
	f.Fuzz(func(t *testing.T, report []byte) {
		_, err := HyperV(c.plan, HyperVEvidence{Report: report, Disks: c.found.Disks})
		if err == nil && !reflect.DeepEqual(meaning(t, report), sound) {
			t.Errorf("certified %s", report)
		}
	})
}
