//go:build full && linux && amd64

package app

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/vm/hyperv"
	"example.com/cordon/internal/sandbox/vm/hyperv/hypervtest"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/testbin"
)

// onHyperV returns an App as on Windows, and its log.
func onHyperV(t *testing.T) (*App, hypervtest.StandIn, *strings.Builder) {
	standIn, log := hypervtest.New(t), new(strings.Builder)
	a, err := New(Config{Home: t.TempDir(), Cache: testbin.Cache(t), Bin: testbin.Bin(t), Log: log})
	if err != nil {
		t.Fatal(err)
	}
	a.hyperV = &hyperv.Host{PowerShell: standIn.PowerShell}
	return a, standIn, log
}

// bootUnderQEMU boots each VM that the stand-in has started, as it was configured.
func bootUnderQEMU(ctx context.Context, t *testing.T, standIn hypervtest.StandIn) {
	for ; ctx.Err() == nil; time.Sleep(250 * time.Millisecond) {
		for _, vm := range standIn.VMs(t) {
			if vm.VM["State"] != "Running" {
				continue
			}
			qemu := exec.CommandContext(ctx, "qemu-system-x86_64", "-nodefaults", "-no-user-config", "-display", "none",
				"-machine", "q35,accel=tcg,sata=off", "-m", fmt.Sprintf("%.0fB", vm.VM["MemoryStartup"]),
				"-drive", "if=pflash,format=raw,readonly=on,file=/usr/share/OVMF/OVMF_CODE.fd", "-device", "virtio-scsi-pci")
			for _, drive := range vm.HardDiskDrive {
				lun := drive["ControllerLocation"]
				qemu.Args = append(qemu.Args, "-drive", fmt.Sprintf("if=none,format=vhdx,id=d%v,file=%s", lun, drive["Path"]),
					"-device", fmt.Sprintf("scsi-hd,drive=d%v,scsi-id=0,lun=%[1]v", lun))
			}
			if said, err := qemu.CombinedOutput(); err != nil {
				t.Errorf("QEMU: %v: %s", err, said)
			}
			vm.VM["State"] = "Off"
			standIn.Put(t, vm)
		}
	}
}

// The workload's VM and quarantine's both go through the backend.
func TestFullHyperVRunsAJob(t *testing.T) {
	a, standIn, log := onHyperV(t)
	ctx, cancel := context.WithCancel(t.Context())
	var booting sync.WaitGroup
	defer booting.Wait()
	defer cancel()
	booting.Go(func() { bootUnderQEMU(ctx, t, standIn) })

	in, out := filepath.Join(t.TempDir(), "words"), filepath.Join(t.TempDir(), "out")
	if err := os.WriteFile(in, []byte("through hyper-v\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	opts := RunOptions{CallOptions: CallOptions{Out: out}, Tier: new(2), Inputs: []string{in}, Timeout: 15 * time.Minute,
		Command: []string{"sh", "-c", "tr a-z A-Z < /in/words > /out/loud.txt; exit 7"}}
	if _, _, err := a.Run(ctx, opts); !errors.Is(err, fault.ErrRefused) || !strings.Contains(err.Error(), "--allow-unmeasured") {
		t.Fatalf("without the flag: %v", err)
	}
	opts.VM = VMOptions{AllowUnmeasured: true, Pin: string(digest.Of(nil))}
	if _, _, err := a.Run(ctx, opts); !errors.Is(err, fault.ErrRefused) || !strings.Contains(err.Error(), "cannot be pinned") {
		t.Fatalf("with a pin: %v", err)
	}
	if calls := standIn.Calls(); len(calls) > 0 {
		t.Fatalf("refused runs called %q", calls)
	}

	opts.VM.Pin = ""
	status, r, err := a.Run(ctx, opts)
	if status != 7 || err != nil {
		t.Fatalf("status %d: %v\n%s", status, err, log)
	}
	released, _ := filepath.Glob(filepath.Join(out, "released", "*"))
	if !slices.ContainsFunc(released, func(path string) bool {
		content, _ := os.ReadFile(path)
		return string(content) == "THROUGH HYPER-V\n"
	}) {
		t.Errorf("the result is not among %q\n%s", released, log)
	}
	for _, said := range []string{log.String(), fmt.Sprint(r.Steps)} {
		if !strings.Contains(said, "never run on a live host") {
			t.Errorf("no warning in %s", said)
		}
	}
	if records, _ := filepath.Glob(filepath.Join(a.home, "hyperv", "run-*")); len(records)+len(standIn.VMs(t)) > 0 {
		t.Errorf("%q and %v are left", records, standIn.VMs(t))
	}
}

func TestFullHyperVPrune(t *testing.T) {
	a, standIn, log := onHyperV(t)
	killed, err := store.NewScratch(filepath.Join(a.home, "hyperv"))
	if err != nil {
		t.Fatal(err)
	}
	record, err := os.ReadFile("../vm/hyperv/testdata/record-1.json")
	if err := errors.Join(err, os.WriteFile(filepath.Join(killed.Dir, "vm.json"), record, 0o600), killed.Leave()); err != nil {
		t.Fatal(err)
	}
	standIn.Put(t, hypervtest.VM{VM: hypervtest.Object{"Id": "0b6f1f0e-7c55-4d0a-9a53-3f1e2d4c5b6a", "State": "Running"}})
	standIn.Quirk(t, "fail-Remove-VM", true)
	err = a.Prune(t.Context(), PruneOptions{Changes: true})
	if err == nil || !strings.Contains(err.Error(), "could not be removed") || !strings.Contains(log.String(), "unapplied changes") {
		t.Errorf("the first time: %v\n%s", err, log)
	}
	standIn.Quirk(t, "fail-Remove-VM", false)
	if err := a.Prune(t.Context(), PruneOptions{}); err != nil || len(standIn.VMs(t)) > 0 {
		t.Errorf("the second time, %v is left: %v", standIn.VMs(t), err)
	}
}
