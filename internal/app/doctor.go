package app

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/sandbox/wasm/client"
	"example.com/cordon/internal/store"
)

// Doctor tries each thing that Cordon needs of this machine, for real, and
// reports whether both kinds of sandbox work.
func (a *App) Doctor(ctx context.Context, opts VMOptions) (checks []machine.Check, works bool) {
	_, damage := a.trust.List()
	executorErr := a.tryExecutor(ctx)
	checks = []machine.Check{
		check("state", a.home, cmp.Or(writable(a.home), damage), "set CORDON_HOME to a folder that you can write to"),
		check("cache", a.cache.Dir(), writable(a.cache.Dir()), "set CORDON_CACHE to a folder that you can write to"),
		check("WebAssembly", "a task ran in a sealed executor", executorErr, "make install"),
	}
	host := &hypervisor{app: a, opts: opts}
	defer host.close()
	checks = append(checks, check("guest kernel and agent", "present and verified", host.openBoot(ctx), ""))
	if err := host.openBackend(); err != nil {
		return append(checks, check("hypervisor", "", err, "")), false
	}
	checks = append(checks, host.backend.Doctor(ctx, host.boot)...)
	status, _, err := a.Run(ctx, RunOptions{CallOptions: CallOptions{VM: opts}, Command: []string{"true"}, Timeout: 10 * time.Minute})
	if err == nil && status != 0 {
		err = fmt.Errorf("true exited with status %d", status)
	}
	return append(checks, check("virtual machines", "a command ran in a sealed VM", err, "")), err == nil && executorErr == nil
}

func check(name, found string, err error, fix string) machine.Check {
	if err != nil {
		return machine.Check{Name: name, Detail: err.Error(), Fix: fix}
	}
	return machine.Check{Name: name, OK: true, Detail: found}
}

func writable(dir string) error {
	if err := store.MkdirAll(dir); err != nil {
		return err
	}
	return CheckWritable(filepath.Join(dir, "trial"))
}

func (a *App) tryExecutor(ctx context.Context) error {
	cfg, err := a.wasm()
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
	_, _, err = pool.Run(ctx, client.Call{})
	return err
}
