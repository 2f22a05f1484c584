package app

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/trust"
	"example.com/cordon/internal/value"
)

// CallOptions are the caller's choices for calls of one function.
type CallOptions struct {
	Egress   egress.Config
	Timing   string        // padded (the default), full or open
	Deadline time.Duration // 0 for just enough
	Jobs     int           // how many elements of an each run at once; 0 for the default
	Files    files.Filter  // which of the caller's files an input may name
	Out      string        // the folder for a result's files
	VM       VMOptions
	Gate     GateOptions
}

// A Caller calls one endorsed function, any number of times and from any
// number of goroutines. It keeps executors between calls: Close it.
type Caller struct {
	app      *App
	endorsed *trust.Endorsed
	function *flow.Function
	opts     CallOptions
	host     *hypervisor
	gate     *gate // nil if output is copied as it is
	timing   engine.Timing
	network  *egress.Network
	steps    []*step // in the function's order
	log      *logger // never blocks: flushLog before returning to the user
	flushLog func()
}

// NewCaller makes every check of a call that needs neither the input nor a sandbox.
func (a *App) NewCaller(b *Bundle, function string, opts CallOptions) (*Caller, error) {
	f, err := b.Function(function)
	if err != nil {
		return nil, fault.Invalid("%w", err)
	}
	endorsed, err := a.endorsed(b)
	if err != nil {
		return nil, err
	}
	return a.newCaller(b, f, endorsed, opts, nil)
}

func (a *App) newCaller(b *Bundle, f *flow.Function, endorsed *trust.Endorsed, opts CallOptions, typed *command) (*Caller, error) {
	c := &Caller{app: a, endorsed: endorsed, function: f, opts: opts, host: &hypervisor{app: a, opts: opts.VM}}
	c.log, c.flushLog = a.log.spooled()
	c.opts.Files.Notice = c.log.notice
	var err error
	if c.gate, err = newGate(f, opts, endorsed.Terms().Screen); err != nil {
		return nil, err
	}
	if c.timing, err = engine.ParseTiming(opts.Timing); err != nil {
		return nil, err
	}
	if opts.Deadline != 0 {
		if err := engine.CheckDeadline(c.function, opts.Deadline); err != nil {
			return nil, err
		}
	}
	if c.network, err = egress.New(opts.Egress); err != nil {
		return nil, err
	}
	for _, unused := range c.network.Unused(b.services()) {
		a.log.notice("warning: %s", unused)
	}
	memory := hostMemory()
	for i, s := range c.function.Order {
		width, err := widthOf(s.Node, opts.Jobs, memory)
		if err != nil {
			return nil, err
		}
		var box sandbox = &wasmSandbox{app: a, task: s.Task, binary: b.content.Blob(s.Task.Wasm), resident: i < residentSteps, files: hasFiles(s.Task)}
		if s.Task.Kind == contract.VM {
			box = &vmSandbox{Node: s.Node, host: c.host, files: b.content.Blob(s.Task.Files), typed: typed, screened: c.gate.screens()}
		}
		c.steps = append(c.steps, newStep(s.Node, width, box, typed != nil))
	}
	if err := a.CheckState(c.saves(typed)...); err != nil {
		return nil, err
	}
	return c, c.checkFiles()
}

// saves names the folders of the state that a call, or the command that it is, writes when it has run.
func (c *Caller) saves(typed *command) (folders []string) {
	if c.Gated() {
		folders = append(folders, "releases")
	}
	if typed != nil && typed.Work != "" {
		folders = append(folders, "changes")
	}
	if typed != nil && typed.SaveImage != "" {
		folders = append(folders, "images", "images/blobs")
	}
	return folders
}

func (c *Caller) checkFiles() error {
	switch err := c.opts.Files.Check(); {
	case err != nil:
		return err
	case c.opts.Out != "":
		return c.out().Check()
	case files.In(c.function.Type.Result):
		return fault.Invalid("%s returns files: name a folder for them with --out", c.function.Name)
	}
	return nil
}

func (c *Caller) out() files.Out { return files.Out{Dir: c.opts.Out, Filter: c.opts.Files} }

func (b *Bundle) services() (all []policy.Service) {
	for _, f := range b.Functions {
		for _, e := range f.Exposures {
			all = append(all, e.Parsed)
		}
	}
	return all
}

// residentSteps is how many steps keep a sealed executor waiting. Later steps
// start theirs within their own time limit.
const residentSteps = 32

// widthOf returns how many of a step's sandboxes may run at once in half the
// host's memory, or refuses if not even one fits in the whole of it.
func widthOf(n *contract.Node, jobs int, memory int64) (int, error) {
	const defaultJobs, maxJobs = 4, 1024
	if jobs < 0 || jobs > maxJobs {
		return 0, fault.Invalid("jobs must be from 1 to %d", maxJobs)
	}
	if jobs == 0 {
		jobs = defaultJobs
	}
	need := n.Task.Limits.Memory
	if need > memory {
		return 0, fault.Refused("step %q may use %s of memory, and this machine has %s", n.Name, text.Size(need), text.Size(memory))
	}
	return int(max(1, min(int64(jobs), memory/2/need))), nil
}

// Type returns the function's type.
func (c *Caller) Type() value.Func { return c.function.Type }

// Close stops the Caller's executors.
func (c *Caller) Close() {
	for _, s := range c.steps {
		s.sandbox.close()
	}
	c.host.close()
	c.flushLog()
}

// Call runs the function on a JSON object of its parameters. There is a receipt,
// whatever the error, unless the call was turned away before its first step.
// Behind a gate there is no result: see Gated.
func (c *Caller) Call(ctx context.Context, json []byte) (value.Value, *receipt.Receipt, error) {
	defer c.flushLog()
	this := c.newCall()
	defer this.close()
	if c.Gated() {
		r, err := c.callGated(ctx, this, json)
		return nil, r, err
	}
	result, r, err := c.execute(ctx, this, json)
	if err != nil {
		return nil, r, err
	}
	result, err = c.out().Deliver(ctx, c.function.Type.Result, result)
	if this.scratch != nil && ctx.Err() == nil {
		err = this.rescue(err, this.scratch.Dir, "", "the steps' files")
	}
	return result, r, err
}

func (c *Caller) newCall() *call { return &call{app: c.app, log: c.log, filter: c.opts.Files} }

// execute runs the steps. The files in its result last until this is closed.
func (c *Caller) execute(ctx context.Context, this *call, json []byte) (value.Value, *receipt.Receipt, error) {
	input, err := value.Parser{Bulk: this.admit(c.function.Func)}.Parse(ctx, c.function.Input, json)
	if err != nil {
		return nil, nil, c.turnAway(ctx, fault.Invalid("input: %w", err))
	}
	var runs []*stepRun
	var started time.Time
	tasks := make([]engine.Task, len(c.steps))
	begin := func() (err error) {
		if runs, err = c.begin(ctx, this); err == nil {
			err = this.passage.open(ctx)
		}
		if err != nil {
			return c.turnAway(ctx, err)
		}
		for i, run := range runs {
			tasks[i] = run
		}
		started = time.Now()
		return nil
	}
	result, outcomes, err := engine.Call{Function: c.function, Tasks: tasks, Timing: c.timing, Begin: begin, Waiting: c.explainWait}.Run(ctx, input)
	if outcomes == nil {
		return nil, nil, err
	}
	return result, c.receipt(this, started, runs, outcomes, err), c.classify(err, outcomes)
}

// turnAway returns err, unless ctx has ended: then neither the input nor a seal is to blame.
func (c *Caller) turnAway(ctx context.Context, err error) error {
	switch {
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fault.Refused("the deadline passed before the first step of %s: %w", c.function.Name, ctx.Err())
	case ctx.Err() != nil:
		return fault.Failed("the call was cancelled: %w", ctx.Err())
	default:
		return err
	}
}

// classify makes a call that failed at a seal a refusal.
func (c *Caller) classify(err error, outcomes []engine.Outcome) error {
	for _, out := range outcomes {
		if err != nil && out.Err != nil && fault.CauseOf(out.Err) == fault.Seal {
			return fault.Refused("%s", err.Error())
		}
	}
	return err
}

// begin does all that comes before the first step, for every step.
func (c *Caller) begin(ctx context.Context, this *call) ([]*stepRun, error) {
	if err := c.endorsed.Recheck(); err != nil {
		return nil, err
	}
	runs := make([]*stepRun, len(c.steps))
	one := func(i int) (err error) {
		if runs[i], err = c.steps[i].begin(ctx, this, c.network); err == nil {
			return nil
		}
		if c.steps[i].typed {
			return err // the caller knows of no step
		}
		if fault.CauseOf(err) == fault.Seal || errors.Is(err, fault.ErrInvalid) {
			return fault.Refused("step %q: %s", c.steps[i].Name, err.Error())
		}
		return fmt.Errorf("step %q: %w", c.steps[i].Name, err)
	}
	if len(runs) == 1 {
		return runs, one(0)
	}
	var group errgroup.Group
	group.SetLimit(2 * runtime.GOMAXPROCS(0))
	for i := range runs {
		group.Go(func() error { return one(i) })
	}
	return runs, group.Wait()
}

func (c *Caller) explainWait(step string, wait time.Duration) {
	c.log.notice("waiting %v so that a later service cannot time step %q, which saw data that it may not", wait.Round(10*time.Millisecond), step)
}
