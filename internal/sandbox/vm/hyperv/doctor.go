package hyperv

import (
	"context"
	"errors"

	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/seal"
)

const enableHyperV = "in an elevated PowerShell, then restart: Enable-WindowsOptionalFeature -Online -All -FeatureName Microsoft-Hyper-V"

// Doctor checks what VMs need. It does not boot one.
func (b *Backend) Doctor(ctx context.Context, _ *machine.Boot) []machine.Check {
	untried := machine.Check{Name: "VM backend", Detail: seal.HyperVUntried, Fix: "follow the checklist in docs/guides/hyperv.md"}
	return []machine.Check{untried, b.checkHyperV(ctx)}
}

func (b *Backend) checkHyperV(ctx context.Context) machine.Check {
	k, err := startKeeper(b.config.Host)
	if err != nil {
		return machine.Check{Name: "Hyper-V", Detail: err.Error()}
	}
	var found struct {
		PowerShell string
		Recent     bool
	}
	switch err := errors.Join(k.ask(ctx, "probe", nil, &found), k.close()); {
	case err != nil:
		return machine.Check{Name: "Hyper-V", Detail: err.Error(), Fix: enableHyperV}
	case !found.Recent:
		return machine.Check{Name: "Hyper-V", Detail: "it is too old to show that automatic checkpoints are off",
			Fix: "use Windows 10 1709, Windows Server 2019 or later"}
	}
	return machine.Check{Name: "Hyper-V", OK: true, Detail: "it answers PowerShell " + found.PowerShell}
}
