package cordon

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/sandbox/wasm/client"
	"example.com/cordon/internal/store"
)

// A Check is one line of cordon doctor: its Name, whether it is OK, the Detail of what was found, and any Fix.
type Check = machine.Check

// Doctor tries each thing that Cordon needs of this machine, for real, and
// reports whether both kinds of sandbox work.
func Doctor(ctx context.Context, cfg Config, opts Options) (checks []Check, works bool) {
	h, err := cfg.host()
	if err != nil {
		return []Check{check("settings", "", err, "")}, false
	}
	_, damage := h.Trust.List()
	executorErr := tryExecutor(ctx, h)
	checks = []Check{
		check("state", h.Home, cmp.Or(store.CheckFolder(h.Home), damage), "set CORDON_HOME to a folder that you can write to"),
		check("cache", h.Cache.Dir(), store.CheckFolder(h.Cache.Dir()), "set CORDON_CACHE to a folder that you can write to"),
		check("WebAssembly", "a task ran in a sealed executor", executorErr, "make install"),
	}
	var backend machine.Backend
	hypervisor, err := opts.hypervisor(h)
	if err == nil {
		backend, err = hypervisor.Backend()
	}
	if err != nil {
		return append(checks, check("hypervisor", "", err, "")), false
	}
	var usable *machine.Boot
	boot, err := hypervisor.OpenBoot(ctx)
	if err == nil {
		usable = &boot
		defer boot.Close()
	}
	checks = slices.Concat(checks, []Check{check("guest kernel and agent", "present and verified", err, "")}, backend.Doctor(ctx, usable))
	cfg.Journal = false
	status, _, err := Run(ctx, cfg, Command{Options: opts, Args: []string{"true"}, Timeout: 10 * time.Minute})
	if err == nil && status != 0 {
		err = fmt.Errorf("true exited with status %d", status)
	}
	return append(checks, check("virtual machines", "a command ran in a sealed VM", err, "")), err == nil && executorErr == nil
}

func check(name, found string, err error, fix string) Check {
	if err != nil {
		return Check{Name: name, Detail: err.Error(), Fix: fix}
	}
	return Check{Name: name, OK: true, Detail: found}
}

func tryExecutor(ctx context.Context, h *host.Host) error {
	cfg, err := h.Executor()
	if err != nil {
		return err
	}
	found, err := client.Describe(ctx, cfg, []byte(`(module (memory (export "memory") 1) (func (export "_start")))`))
	if err != nil {
		return err
	}
	task := contract.Task{Kind: contract.Program, Wasm: digest.Of(found.Binary), Limits: contract.DefaultLimits(contract.Program, true)}
	pool, err := client.Prepare(ctx, cfg, task, func() ([]byte, error) { return found.Binary, nil })
	if err != nil {
		return err
	}
	defer pool.Close()
	sealed, err := pool.Seal(ctx)
	if err == nil {
		_, err = sealed.Exec(ctx, client.Call{})
	}
	return err
}
