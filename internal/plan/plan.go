// Package plan makes every check of a call that needs neither its input nor a
// sandbox, and decides how it will run. It does no I/O.
package plan

import (
	"cmp"
	"math"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/policyfile"
	"example.com/cordon/internal/release"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/trust"
)

// A Request is the caller's choices for calls of one function.
type Request struct {
	Timing   engine.Timing
	Deadline time.Duration // 0 for just enough
	Jobs     int           // how many rows, or elements of an each, run at once; 0 for the default
	Files    files.Filter  // which of the caller's files an input may name
	Out      string        // the folder for a result's files
	Requests int64         // of a sandbox, in place of its task's: it may have no service yet
	Network  egress.Config

	Screen     bool
	Quarantine bool // whatever the tiers of its steps
	Gate       GateOptions
	// Ungated says why the caller cannot do with gated output, if it cannot.
	Ungated string
}

// A Plan is a function that may run, and how. Only New makes one, and nothing in it may be changed.
type Plan struct{ *decided }

type decided struct {
	Request
	Endorsed *trust.Endorsed // for these calls
	Function *flow.Function
	Output   release.Gate
	Steps    []Step // in the function's order
	// Share is what a call waits for before its first step, and Budget what all calls have between them.
	Share, Budget Resources
}

// A Step is how one step runs.
type Step struct {
	flow.Step
	Width    int              // how many elements of its each run at once
	Resident bool             // its executors start before the call's first step, and wait between calls
	Hardware machine.Hardware // of a VM
	Needs    Resources        // while it runs, for one call or row
	// Unhurried is set if the step follows every service and put, and none can time it. It then waits for its own
	// processors, which the call need not hold while it waits for services.
	Unhurried bool
	Rules     []egress.Rule
	Traffic   egress.Limits

	// In a batch: how many rows run at once, and how many may start in a second, or 0 for any number.
	Jobs int
	Rate float64
}

const (
	defaultJobs, maxJobs = 4, 1024
	// residentSteps bounds the processes that one function keeps.
	residentSteps = flow.MaxOverlap
)

// New plans calls of an endorsed contract's function, on a machine of this size.
func New(endorsed *trust.Endorsed, function string, r Request, size Machine) (Plan, error) {
	if endorsed == nil || endorsed.Analysis() == nil {
		return Plan{}, fault.Refused("the contract is not endorsed")
	}
	f, err := endorsed.Analysis().Function(function)
	if err != nil {
		return Plan{}, fault.Invalid("%w", err)
	}
	p := &decided{Request: r, Endorsed: endorsed, Function: f, Budget: size.Budget()}
	if r.Timing == engine.Turns && !f.Parallel {
		return Plan{}, fault.Invalid("--timing turns needs parallel = true in the contract, which is its author's word that steps may overlap")
	}
	p.Timing = r.Timing.For(f, false)
	if err := cmp.Or(p.comply(), p.gate(), p.check()); err != nil {
		return Plan{}, err
	}
	for i, step := range f.Order {
		s, err := p.step(step, i < residentSteps, size)
		if err != nil {
			return Plan{}, err
		}
		if p.Timing.Lanes(f, false) > 0 {
			s.Traffic.Connections = p.connections(s, 1)
		}
		p.Steps = append(p.Steps, s)
	}
	if p.share(); p.Share.Memory > size.Memory && p.Timing.Overlap(f) > 1 {
		return Plan{}, fault.Refused("the steps that overlap may use %s of memory, and this machine has %s; --timing padded runs one at a time", text.Size(p.Share.Memory), text.Size(size.Memory))
	}
	return Plan{p}, nil
}

// comply holds the calls to the policy, now and whenever the endorsement is checked again.
func (p *decided) comply() error {
	endorsed, err := p.Endorsed.For(policyfile.Call{Function: p.Function, Timing: p.Timing, Network: p.Network})
	if err == nil {
		p.Endorsed = endorsed
	}
	return err
}

func (p *decided) check() error {
	switch {
	case p.Jobs < 0 || p.Jobs > maxJobs:
		return fault.Invalid("jobs must be from 1 to %d", maxJobs)
	case p.Out == "" && !p.Files.Inline && files.In(p.Function.Type.Result):
		return fault.Invalid("%s returns files: name a folder for them with --out", p.Function.Name)
	case p.Deadline != 0:
		return cmp.Or(p.Timing.CheckDeadline(p.Function, p.Deadline), p.Files.Check())
	}
	return p.Files.Check()
}

func (p *decided) step(step flow.Step, resident bool, size Machine) (Step, error) {
	task := step.Task
	if task.Limits.Memory > size.Memory {
		return Step{}, fault.Refused("step %q may use %s of memory, and this machine has %s", step.Name, text.Size(task.Limits.Memory), text.Size(size.Memory))
	}
	s := Step{Step: step, Width: 1, Resident: resident && step.Store == nil,
		Traffic: egress.Limits{Requests: cmp.Or(p.Requests, task.Limits.MaxRequests), Connections: 256, RequestBytes: 1 << 30, ResponseBytes: 4 << 30}}
	one := needs(task)
	// The elements of an each share one time limit, so more of them than processors do no harm. Puts must keep their order.
	if step.Each != nil && step.Store == nil {
		room := p.Budget
		room.Processors = math.MaxInt64
		s.Width = min(cmp.Or(p.Jobs, defaultJobs), room.fits(one))
	}
	s.Needs = one.times(s.Width)
	for _, service := range step.Services {
		s.Rules = append(s.Rules, egress.Rule{Service: service.Parsed, Methods: service.Methods, Secrets: service.Secrets})
	}
	if task.Kind != contract.VM {
		return s, nil
	}
	for _, service := range step.Services {
		if err := service.Parsed.CheckForVM(); err != nil {
			return Step{}, fault.Invalid("%w", err)
		}
	}
	screened := p.Output.Screens()
	s.Hardware = machine.Hardware{Tier: task.Tier, Screened: screened, Memory: task.Limits.Memory, CPUs: task.CPUs,
		Stream: task.Tier.Allows(policy.Wants{Stream: true, Screened: screened}) == nil}
	s.Traffic.Connections, s.Traffic.RequestBytes, s.Traffic.ResponseBytes = 1024, 16<<30, 64<<30
	return s, nil
}
