package run

import (
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/receipt"
)

// receipt records work that reached its first step, and tells the caller of any overrun.
func (x *execution) receipt(started time.Time, outcomes []engine.Outcome, failure error) *receipt.Receipt {
	c, f := x.plan.Endorsed.Analysis().Contract, x.plan.Function
	r := &receipt.Receipt{
		Version: receipt.Version, Run: x.id, Ref: x.ref, Time: started.UTC().Truncate(time.Second),
		Contract: c.Name(), Identity: c.Identity(), Function: f.Name, FunctionIdentity: f.Identity,
		Outcome: receipt.OK, Timing: string(x.plan.Timing), TimingReveals: x.timingReveals(),
		Steps: make([]receipt.Step, len(x.steps)), Services: map[string]receipt.Traffic{},
		ProxyPickedAddresses: x.Network.Proxied(),
	}
	if failure != nil {
		r.Outcome = receipt.Failed
	}
	var usage egress.Usage
	for i, s := range x.steps {
		out := outcomes[i]
		step := receipt.Step{Name: s.Name, Outcome: receipt.OK, Padded: out.Padded, FullTurns: out.FullTurns,
			OverrunMS: (out.Overrun + time.Millisecond - 1).Milliseconds(), Certificate: s.certificate.Load().Lines()}
		switch s.Task.Kind {
		case contract.Get:
			step.Get = s.Store.Name
		case contract.Put:
			step.Put = s.Store.Name
		}
		if out.Skipped {
			step.Outcome = receipt.Skipped
		}
		if out.Err != nil {
			step.Outcome, step.Cause = receipt.Failed, fault.CauseOf(out.Err)
		}
		if out.Padded && out.Overrun > 0 {
			x.events.Notice("warning: step %q overran its slot by %d ms; a later service may have seen that delay", s.Name, step.OverrunMS)
		}
		r.Steps[i] = step
		usage.Add(s.usage)
	}
	r.Denials = usage.Denials
	for _, e := range f.Exposures {
		r.Services[e.URL] = x.traffic(e.URL, egress.Traffic{})
	}
	for url, traffic := range usage.Services { // a sandbox may have been allowed more since it started
		r.Services[url] = x.traffic(url, traffic)
	}
	return r
}

// noteHandled tells the caller of the failures that a successful result would hide.
func (x *execution) noteHandled(outcomes []engine.Outcome) {
	for i, out := range outcomes {
		if out.Err != nil {
			x.events.Notice("step %q failed, and the function went on without it: %v", x.steps[i].Name, out.Err)
		}
	}
}

// traffic says where the traffic to a service went, unless that was straight to the service.
func (x *execution) traffic(url string, t egress.Traffic) receipt.Traffic {
	traffic := receipt.Traffic{Requests: t.Requests, Sent: t.Sent, Received: t.Received}
	service, _ := policy.ParseService(url) // it is a parsed one's
	if to := x.Network.Survey(service).SentTo; to[0] != (receipt.Destination{URL: url}) {
		traffic.SentTo = to
	}
	return traffic
}
