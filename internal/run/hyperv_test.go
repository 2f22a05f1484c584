//go:build full && linux && amd64

package run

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

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/event"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/plan"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/sandbox/vm/hyperv"
	"example.com/cordon/internal/sandbox/vm/hyperv/hypervtest"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/testbin"
	"example.com/cordon/internal/value"
)

// onHyperV returns a Host as on Windows, and its log.
func onHyperV(t *testing.T) (*host.Host, hypervtest.StandIn, *strings.Builder) {
	standIn, log := hypervtest.New(t), new(strings.Builder)
	var mu sync.Mutex
	h, err := host.Open(host.Config{Home: t.TempDir(), Cache: testbin.Cache(t), Bin: testbin.Bin(t)}, func(e event.Event) {
		mu.Lock()
		defer mu.Unlock()
		fmt.Fprintln(log, e)
	})
	if err != nil {
		t.Fatal(err)
	}
	h.Platform = host.HyperV{Host: &hyperv.Host{PowerShell: standIn.PowerShell}}
	return h, standIn, log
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

// runAtTier2 runs a script that has the file in as /in/words.
func runAtTier2(ctx context.Context, t *testing.T, h *host.Host, opts host.VMOptions, in, out, script string) (int, *receipt.Receipt, error) {
	w := &world{T: t}
	task := contract.Task{Command: []string{"sh", "-c", script}, CPUs: 1, Disk: contract.DefaultDisk, Tier: policy.Untrusted,
		Limits: contract.DefaultLimits(contract.VM, false), Type: value.Func{Params: []value.Field{{Name: "in1", Type: fileType}}, Result: dirType}}
	task.Limits.Timeout = 15 * time.Minute
	own, err := contract.Command(task, nil)
	w.must(err)
	endorsed, err := h.Trust.Own(own)
	w.must(err)
	cfg := Config{Host: h, Machines: h.Hypervisor(opts)}
	cfg.Plan, err = plan.New(endorsed, "run", plan.Request{Timing: engine.Padded, Out: out, Files: files.Filter{Anywhere: true}}, ThisMachine())
	w.must(err)
	cfg.Network, err = egress.New(egress.Config{})
	w.must(err)
	runner, err := New(cfg, noBlob)
	w.must(err)
	defer runner.Close()
	c := &Command{Call: Call{Input: []byte(`{"in1":` + quote(in) + `}`)}, Names: map[string]string{"in1": "words"}}
	r, err := runner.Execute(ctx, c)
	return c.Exit, r, err
}

// The workload's VM and quarantine's both go through the backend.
func TestFullHyperVRunsAJob(t *testing.T) {
	h, standIn, log := onHyperV(t)
	ctx, cancel := context.WithCancel(t.Context())
	var booting sync.WaitGroup
	defer booting.Wait()
	defer cancel()
	booting.Go(func() { bootUnderQEMU(ctx, t, standIn) })

	in, out := filepath.Join(t.TempDir(), "words"), filepath.Join(t.TempDir(), "out")
	if err := os.WriteFile(in, []byte("through hyper-v\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	var opts host.VMOptions
	run := func() (int, *receipt.Receipt, error) {
		return runAtTier2(ctx, t, h, opts, in, out, "tr a-z A-Z < /in/words > /out/loud.txt; exit 7")
	}
	if _, _, err := run(); !errors.Is(err, fault.ErrRefused) || !strings.Contains(err.Error(), "--allow-unmeasured") {
		t.Fatalf("without the flag: %v", err)
	}
	opts = host.VMOptions{AllowUnmeasured: true, Pin: digest.Of(nil)}
	if _, _, err := run(); !errors.Is(err, fault.ErrRefused) || !strings.Contains(err.Error(), "cannot be pinned") {
		t.Fatalf("with a pin: %v", err)
	}
	if calls := standIn.Calls(); len(calls) > 0 {
		t.Fatalf("refused runs called %q", calls)
	}

	opts.Pin = ""
	status, r, err := run()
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
	if records, _ := filepath.Glob(filepath.Join(h.Home, "hyperv", "run-*")); len(records)+len(standIn.VMs(t)) > 0 {
		t.Errorf("%q and %v are left", records, standIn.VMs(t))
	}
}

func TestFullHyperVPrune(t *testing.T) {
	h, standIn, log := onHyperV(t)
	killed, err := store.NewScratch(filepath.Join(h.Home, "hyperv"))
	if err != nil {
		t.Fatal(err)
	}
	record, err := os.ReadFile("../sandbox/vm/hyperv/testdata/record-1.json")
	if err := errors.Join(err, os.WriteFile(filepath.Join(killed.Dir, "vm.json"), record, 0o600), killed.Leave()); err != nil {
		t.Fatal(err)
	}
	standIn.Put(t, hypervtest.VM{VM: hypervtest.Object{"Id": "0b6f1f0e-7c55-4d0a-9a53-3f1e2d4c5b6a", "State": "Running"}})
	standIn.Quirk(t, "fail-Remove-VM", true)
	err = h.Prune(t.Context(), host.PruneOptions{Changes: true})
	if err == nil || !strings.Contains(err.Error(), "could not be removed") || !strings.Contains(log.String(), "unapplied changes") {
		t.Errorf("the first time: %v\n%s", err, log)
	}
	standIn.Quirk(t, "fail-Remove-VM", false)
	if err := h.Prune(t.Context(), host.PruneOptions{}); err != nil || len(standIn.VMs(t)) > 0 {
		t.Errorf("the second time, %v is left: %v", standIn.VMs(t), err)
	}
}
