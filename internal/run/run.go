// Package run is the one pipeline. A call, a batch, a command and cordon open
// are each a Work that Execute takes through the same stages.
package run

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/event"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/kv"
	"example.com/cordon/internal/plan"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/release"
	"example.com/cordon/internal/sandbox"
	"example.com/cordon/internal/sandbox/vm"
	"example.com/cordon/internal/sandbox/wasm"
	"example.com/cordon/internal/turns"
)

// A Runner executes one plan, any number of times and from any number of
// goroutines. It keeps executors between calls: Close it.
type Runner struct {
	Config
	tasks        []sandbox.Task // in the function's order
	stores       []*kv.Store    // those that it uses
	pseudonymKey []byte         // if it makes pseudonyms
	budget       *budget
	claimWait    time.Duration
	clock        func() turns.Clock
	say          event.Sink // the caller's, which never blocks
	flush        func()
}

// Config is what a Runner works with.
type Config struct {
	Plan     plan.Plan
	Host     *host.Host
	Network  *egress.Network
	Machines vm.Machines
	Log      bool // whether each run goes into the log
	// Confirm is asked before the output of tier 3 is released. Without it, that output is held.
	Confirm func(ctx context.Context, question string) bool
	// Trace, if set, is told of each use of a task as it ends, from any goroutine.
	Trace func(Traced)
}

// New makes the checks of the machine that a plan leaves. blob returns the bundle's blobs.
func New(cfg Config, blob func(digest.Digest) []byte) (*Runner, error) {
	if cfg.Plan == (plan.Plan{}) {
		return nil, fault.Refused("there is no plan to run")
	}
	if err := cfg.checkRehearsal(); err != nil {
		return nil, err
	}
	if cfg.Host.Platform != nil {
		_ = cfg.Host.Platform.Sweep(cfg.Host) // what is left stays for prune to report
	}
	p, r := cfg.Plan, &Runner{Config: cfg, budget: processBudget(), claimWait: claimWait, clock: turns.Exact}
	r.say, r.flush = cfg.Host.Events.Spool()
	name := p.Endorsed.Analysis().Contract.Name()
	for _, s := range p.Function.Accounts {
		r.stores = append(r.stores, cfg.Host.Stores.Use(name, p.Endorsed.Signer(), s))
	}
	for _, s := range p.Steps {
		switch s.Task.Kind {
		case contract.Get, contract.Put:
			r.tasks = append(r.tasks, storeTask{Node: s.Node, store: r.stores[slices.Index(p.Function.Stores, s.Store)]})
		case contract.VM:
			r.tasks = append(r.tasks, r.vmTask(s, vm.Authored{Task: s.Task, Files: blob(s.Task.Files)}))
		default:
			r.tasks = append(r.tasks, wasm.New(cfg.Host.Executor, s.Task, blob(s.Task.Wasm), s.Resident))
		}
	}
	err := cfg.Host.CheckState(cfg.Log)
	if err == nil && p.Function.Pseudonyms {
		r.pseudonymKey, err = cfg.Host.PseudonymKey(name)
	}
	if err == nil && p.Output.Pass() == nil {
		err = cmp.Or(release.CheckFree(p.Out), cfg.Host.CheckState(false, "releases"))
	}
	if err == nil && p.Out != "" {
		err = files.Out{Dir: p.Out}.Check()
	}
	return r, err
}

func (r *Runner) vmTask(s plan.Step, driver vm.Driver) sandbox.Task {
	return &vm.Task{Node: s.Node, Machines: r.Machines, Hardware: s.Hardware, Driver: driver}
}

// Close stops the executors.
func (r *Runner) Close() {
	for _, task := range r.tasks {
		task.Close()
	}
	r.Machines.Close()
	r.flush()
}

// A Work is one thing to do with a plan: a Call, a Batch or a Command.
type Work interface {
	// read checks the input against the plan, and takes it in.
	read(ctx context.Context, x *execution) error
	// run runs the steps. It has no outcomes if it could not start.
	run(ctx context.Context, x *execution) ([]engine.Outcome, error)
	// deliver hands over output that is not gated, and hold puts any other behind its gate.
	deliver(ctx context.Context, x *execution, pass release.Pass, failure error) error
	hold(ctx context.Context, x *execution, failure error) error
}

// Execute takes work from its endorsement to its receipt. There is a receipt,
// whatever the error, unless the work was turned away before its first step.
func (r *Runner) Execute(ctx context.Context, work Work) (*receipt.Receipt, error) {
	x := r.begin()
	defer x.close()

	for _, stage := range []func(context.Context) error{
		x.readRef,
		x.endorsed,
		func(ctx context.Context) error { return work.read(ctx, x) }, // the part of the plan that needs the input
		x.checkDeadline,
		x.logIntent, // before admit, so that no share of the machine waits for the disk
		x.claimStores,
		x.admit,
		x.seal,
		x.prepareGate,
		x.endorsed, // both again, since the stages above can take long
		x.checkDeadline,
		x.openGate, // last, since it spends one of the day's releases
	} {
		if err := stage(ctx); err != nil {
			x.logTurnedAway()
			return nil, x.turnAway(ctx, err)
		}
	}

	started := time.Now()
	outcomes, err := work.run(ctx, x)
	if outcomes == nil {
		x.logTurnedAway()
		return nil, err
	}
	x.record = x.receipt(started, outcomes, err)
	if errors.Is(err, fault.ErrFailed) && slices.ContainsFunc(x.record.Steps, func(s receipt.Step) bool { return s.Cause == fault.Seal || s.Cause == fault.Store }) {
		err = fault.Refused("%s", err.Error())
	}

	if pass := x.plan.Output.Pass(); pass != nil {
		x.lease.release() // the output's reader may be slow, or make calls of its own
		err = work.deliver(ctx, x, pass, err)
	} else {
		err = work.hold(ctx, x, err)
	}
	return x.record, x.log(err)
}
