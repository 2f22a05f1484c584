package app

import (
	"time"

	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/receipt"
)

// receipt records a call that reached its first step, and tells the caller
// what the result alone would hide: overruns, and failures that were handled.
func (c *Caller) receipt(this *call, started time.Time, runs []*stepRun, outcomes []engine.Outcome, failure error) *receipt.Receipt {
	contract := c.endorsed.Analysis().Contract
	r := &receipt.Receipt{
		Version: receipt.Version, Run: this.id(), Time: started.UTC().Truncate(time.Second),
		Contract: contract.Name(), Identity: contract.Identity(),
		Function: c.function.Name, FunctionIdentity: c.function.Identity,
		Outcome: receipt.OK, Timing: string(c.timing),
		Steps: make([]receipt.Step, len(runs)), Services: map[string]receipt.Traffic{},
		ProxyPickedAddresses: c.network.Proxied(),
	}
	if failure != nil {
		r.Outcome = receipt.Failed
	}
	if c.timing == engine.Open {
		r.TimingReveals = c.function.TimingReveals()
	}
	var usage egress.Usage
	for i, run := range runs {
		out := outcomes[i]
		step := receipt.Step{Name: run.Name, Outcome: receipt.OK, Padded: out.Padded,
			OverrunMS: (out.Overrun + time.Millisecond - 1).Milliseconds(), Certificate: run.certificate.Load().Lines()}
		if out.Skipped {
			step.Outcome = receipt.Skipped
		}
		if out.Err != nil {
			step.Outcome, step.Cause = receipt.Failed, fault.CauseOf(out.Err)
			if failure == nil {
				this.log.notice("step %q failed, and the function went on without it: %v", run.Name, out.Err)
			}
		}
		if out.Padded && out.Overrun > 0 {
			this.log.notice("warning: step %q overran its slot by %d ms; a later service may have seen that delay", run.Name, step.OverrunMS)
		}
		r.Steps[i] = step
		usage.Add(run.usage)
	}
	r.Denials = usage.Denials
	for _, e := range c.function.Exposures {
		r.Services[e.URL] = receipt.Traffic(usage.Services[e.URL])
	}
	return r
}
