package hyperv

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"example.com/cordon/internal/sandbox/vm/hyperv/hypervtest"
	"example.com/cordon/internal/store"
)

// failAt takes a machine through its life with one quirk, and returns the first error.
func failAt(t *testing.T, quirk string) error {
	r := newRig(t, quirk, "turkish")
	defer r.nothingLeft()
	m, err := r.tryCreate()
	if err == nil {
		_, err = r.tryStart(m)
	}
	if err == nil {
		err = m.Destroy()
	}
	return err
}

func TestFailureLeavesNothing(t *testing.T) {
	t.Parallel()
	for _, quirk := range []string{"half-made", "fail-Add-VMHardDiskDrive"} {
		if err := failAt(t, quirk); err == nil || !strings.Contains(err.Error(), "İşlem başarısız") {
			t.Errorf("%s: got %v", quirk, err)
		}
	}
}

func TestWatchdog(t *testing.T) {
	if root := os.Getenv("DOOMED_IN"); root != "" {
		rigIn(t, hypervtest.StandIn(os.Getenv("DOOMED_ON")), root).running()
		fmt.Println("running")
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	t.Parallel()
	root := t.TempDir()
	r := rigIn(t, hypervtest.New(t), root)
	doomed := exec.Command(os.Args[0], "-test.run=^TestWatchdog$")
	doomed.Env = append(os.Environ(), "DOOMED_IN="+root, "DOOMED_ON="+string(r.StandIn))
	doomed.Stderr = new(bytes.Buffer) // which its keeper shares, so Wait waits for both
	_, err := doomed.StdinPipe()
	r.check(err)
	said, err := doomed.StdoutPipe()
	r.check(err)
	r.check(doomed.Start())
	if line, _ := bufio.NewReader(said).ReadString('\n'); line != "running\n" || r.only().VM["State"] != "Running" {
		t.Errorf("it said %q", line)
	}
	if n, err := r.backend.Sweep(); n != 0 || err != nil || r.only().VM["State"] != "Running" {
		t.Errorf("a live run was swept: %d, %v", n, err)
	}
	r.check(doomed.Process.Kill())
	_ = doomed.Wait()
	if vms := r.VMs(t); len(vms) > 0 {
		t.Errorf("%v outlived its run\n%s", vms[0].VM, doomed.Stderr)
	}
	if n, err := r.backend.Sweep(); n != 1 || err != nil {
		t.Errorf("its record was not swept: %d, %v", n, err)
	}
}

// When Cordon has died, no second keeper follows the first.
func TestWatchdogOutlastsFailures(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	m := r.running()
	for _, quirk := range []string{"unlistable", "fail-once-Get-VM", "fail-once-Stop-VM", "fail-once-Remove-VM"} {
		r.Quirk(t, quirk, true)
	}
	if m.keeper.close() == nil {
		t.Error("with no list of VMs, its machine was taken to be gone")
	}
	if vms := r.VMs(t); len(vms) > 0 {
		t.Errorf("%v is left", vms[0].VM)
	}
	r.Quirk(t, "unlistable", false)
}

func TestMachineThatCannotBeRemovedKeepsItsRecord(t *testing.T) {
	t.Parallel()
	r := newRig(t, "fail-Remove-VM")
	m := r.running()
	r.check(m.keeper.process.Process.Kill())
	r.fails(m.Destroy(), "try cordon prune")
	twin := r.only()
	if twin.VM["State"] != "Off" {
		t.Error("no second keeper turned it off")
	}

	// Another's VM has the very name.
	twin.VM["Id"], twin.VM["State"] = "11111111-2222-3333-4444-555555555555", "Running"
	r.Put(t, twin)
	r.Quirk(t, "fail-Remove-VM", false)
	if n, err := r.backend.Sweep(); n != 1 || err != nil {
		t.Errorf("swept %d: %v", n, err)
	}
	if left := r.only().VM; left["Id"] != twin.VM["Id"] || left["State"] != "Running" {
		t.Errorf("%v is left", left)
	}
	if slices.ContainsFunc(r.files(), func(path string) bool { return filepath.Dir(path) != r.dir }) {
		t.Errorf("%q are left", r.files())
	}
}

// leaveRecord leaves what a killed run would.
func (r *rig) leaveRecord(content []byte) string {
	folder, err := store.NewScratch(r.backend.config.Records)
	r.check(err)
	r.check(folder.Leave())
	path := filepath.Join(folder.Dir, recordFile)
	if content != nil {
		r.check(os.WriteFile(path, content, 0o600))
	}
	return path
}

const goldenName, goldenID = "cordon-ABCDEFGHIJKLMNOPQRSTUVWXYZ", "0b6f1f0e-7c55-4d0a-9a53-3f1e2d4c5b6a"

func (r *rig) goldenRecord() []byte {
	golden, err := os.ReadFile("testdata/record-1.json")
	r.check(err)
	return golden
}

func TestSweep(t *testing.T) {
	t.Parallel()
	r := newRig(t, "fail-Get-VM")
	const unrecorded = "cordon-ZYXWVUTSRQPONMLKJIHGFEDCBA"
	for id, name := range map[string]string{
		"11111111-2222-3333-4444-555555555555": unrecorded,
		"99999999-2222-3333-4444-555555555555": unrecorded + "2",
	} {
		r.Put(t, state{VM: object{"Id": id, "Name": name, "State": "Running"}})
	}
	r.Put(t, state{VM: object{"Id": goldenID, "Name": "renamed", "State": "OffCritical"}})
	r.leaveRecord(r.goldenRecord())
	if n, err := r.backend.Sweep(); n != 0 || err == nil {
		t.Errorf("with no list of VMs, it swept %d: %v", n, err)
	}
	r.Quirk(t, "fail-Get-VM", false)
	r.leaveRecord([]byte(`{"version":1,"name":"` + unrecorded + `","id":""}`)) // killed before it had the id
	r.leaveRecord(nil)
	if n, err := r.backend.Sweep(); n != 3 || err != nil || r.files() != nil {
		t.Errorf("swept %d, and left %q: %v", n, r.files(), err)
	}
	if left := r.only().VM; left["Name"] != unrecorded+"2" || left["State"] != "Running" {
		t.Errorf("%v is left", left)
	}
}

func TestRecord(t *testing.T) {
	r := rigIn(t, "", t.TempDir())
	r.backend.config.Host = nil // nothing here may start PowerShell
	made, err := newRecord(r.backend.config.Records)
	r.check(err)
	made.Name, made.ID = goldenName, goldenID
	r.check(made.save())
	if got, _ := os.ReadFile(filepath.Join(made.folder.Dir, recordFile)); !bytes.Equal(got, r.goldenRecord()) {
		t.Errorf("the record is %s", got)
	}
	r.check(made.folder.Close())

	for old, with := range map[string]string{`:1`: `:2`, goldenName: "*", goldenID: "*", "}": ""} {
		path := r.leaveRecord(r.goldenRecord())
		r.replace(path, old, with)
		_, err := r.backend.Sweep()
		r.fails(err, path+" is unreadable")
		r.check(os.Remove(path))
	}
}
