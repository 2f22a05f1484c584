package contract_test

import (
	"strings"
	"testing"
	"time"

	"example.com/cordon/internal/contract"
	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/value"
)

// vmSpec has a VM step, then an offline step, then one with a service, each reading the last.
func vmSpec(services string, change func(*contract.Task)) contract.Spec {
	spec := ct.Spec(ct.Of(value.Record), ct.Arg{}, ct.Step{Name: "vm", Services: services},
		ct.Step{Name: "between", When: "vm"}, ct.Step{Name: "send", When: "between", Services: "geo"})
	task := spec.Tasks["vm"]
	task.Kind, task.Wasm, task.Command, task.CPUs, task.Disk = contract.VM, "", []string{"true"}, 1, contract.DefaultDisk
	change(&task)
	spec.Tasks["vm"] = task
	return spec
}

func TestVMTasks(t *testing.T) {
	some := digest.Of(nil)
	for _, c := range []struct {
		services, want string
		change         func(*contract.Task)
	}{
		{"", "", func(t *contract.Task) { t.Image, t.Files = "example.com/a@"+string(some), some }},
		{"", "", func(t *contract.Task) { t.Image = strings.Repeat("a", 255) + "@" + string(some) }},
		{"", "", func(t *contract.Task) { t.Command = append(t.Command, make([]string, 9_999)...) }},
		{"", "", func(t *contract.Task) { t.CPUs, t.Disk, t.Limits.Memory = 1, 16<<20, 128<<20 }},
		{"", "", func(t *contract.Task) { t.CPUs, t.Disk, t.Limits.Memory = 64, 1<<40, 1<<40 }},
		{"geo", "", func(t *contract.Task) { t.Tier = 1 }},
		{"geo", "services need tier 1", func(*contract.Task) {}},
		{"geo", "services need tier 1", func(t *contract.Task) { t.Tier = 2 }},
		{"", `step "send": it has services, so it cannot read step "between"`, func(t *contract.Task) { t.Tier = 2 }},
		{"", "comes from tier 2 or 3", func(t *contract.Task) { t.Tier = 3 }},
		{"", "no tier 4", func(t *contract.Task) { t.Tier = 4 }},
		{"", "not both", func(t *contract.Task) { t.Wasm = some }},
		{"", "not both", func(t *contract.Task) { t.Export = "f" }},
		{"", "for a VM task", func(t *contract.Task) { t.Kind, t.Wasm = contract.Program, some }},
		{"", "is empty", func(t *contract.Task) { t.Command = nil }},
		{"", "is empty", func(t *contract.Task) { t.Command = []string{""} }},
		{"", "no NUL", func(t *contract.Task) { t.Command = []string{"a\x00"} }},
		{"", "UTF-8", func(t *contract.Task) { t.Command = []string{"\xff"} }},
		{"", "longer than", func(t *contract.Task) { t.Command = []string{strings.Repeat("x", 129<<10)} }},
		{"", "longer than", func(t *contract.Task) { t.Command = append(t.Command, make([]string, 10_000)...) }},
		{"", "named by its digest", func(t *contract.Task) { t.Image = "python:3" }},
		{"", "named by its digest", func(t *contract.Task) { t.Image = "sha256:abc" }},
		{"", "named by its digest", func(t *contract.Task) { t.Image = strings.Repeat("a", 256) + "@" + string(some) }},
		{"", "named by its digest", func(t *contract.Task) { t.Image = "-a b@" + string(some) }},
		{"", "not a digest", func(t *contract.Task) { t.Files = "x" }},
		{"", "cpus", func(t *contract.Task) { t.CPUs = 0 }},
		{"", "cpus", func(t *contract.Task) { t.CPUs = 65 }},
		{"", "disk", func(t *contract.Task) { t.Disk = 1 }},
		{"", "disk", func(t *contract.Task) { t.Disk = 2 << 40 }},
		{"", "at least 128 MiB", func(t *contract.Task) { t.Limits.Memory = 64 << 20 }},
		{"", "timeout", func(t *contract.Task) { t.Limits.Timeout = contract.NoTimeLimit }},
	} {
		_, err := contract.New(vmSpec(c.services, c.change))
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("want %q, got %v", c.want, err)
		}
	}
}

func TestTheCallersOwnContractsHaveNoAuthorsCode(t *testing.T) {
	task := contract.Task{Kind: contract.Program, Files: digest.Of(nil), Command: []string{"true"}, CPUs: 1, Disk: contract.DefaultDisk,
		Type: value.Func{Params: []value.Field{{Name: "in1", Type: &value.Type{Kind: value.Dir}}}}, Limits: contract.DefaultLimits(contract.VM, false)}
	task.Limits.Timeout = contract.NoTimeLimit
	own, err := contract.Command(task, nil)
	if err != nil {
		t.Fatal(err)
	}
	if step := own.Contract().Funcs()[0].Steps[0]; step.Task.Kind != contract.VM || len(own.Contract().Blobs()) > 0 || step.Args[0].Path.Text != "in1" {
		t.Errorf("got %+v", step)
	}
	if open := contract.OpenFile().Contract().Funcs()[0]; len(open.Steps) > 0 || open.Returns[0].Text != "file" {
		t.Errorf("got %+v", open)
	}
}

func TestAVMCanUseATunnel(t *testing.T) {
	spec := vmSpec("db", func(t *contract.Task) { t.Tier = 1 })
	spec.Services["db"] = contract.Service{URL: "tcp://db.example:5432"}
	if _, err := contract.New(spec); err != nil {
		t.Error(err)
	}
}

func TestAVMsDefaultLimits(t *testing.T) {
	want := contract.Limits{Timeout: 10 * time.Minute, Memory: 512 << 20, MaxRequests: 100_000, MaxOutput: 4 << 30}
	if got := contract.DefaultLimits(contract.VM, true); got != want {
		t.Errorf("got %+v", got)
	}
}
