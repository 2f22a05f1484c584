package app

import (
	"context"
	"io"
	"sync/atomic"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/seal"
	"example.com/cordon/internal/value"
)

// A sandbox runs the task of one step. No two steps share one.
type sandbox interface {
	// prepare does what can be done before the first step. It is cheap to repeat.
	prepare(ctx context.Context, c *call) error
	run(ctx context.Context, job job) (value.Value, *seal.Certificate, error)
	// settle follows the step, within its grace.
	settle(ctx context.Context)
	close()
}

// A job is one use of a task.
type job struct {
	args    []value.Value
	gate    *egress.Session
	log     io.Writer
	call    *call
	written *atomic.Int64 // bytes of files that the step has made
}

// A step is what a Caller keeps of a step between calls.
type step struct {
	*contract.Node
	width   int
	rules   []egress.Rule
	sandbox sandbox
	scratch bool // it may need scratch space
	typed   bool // it is the one step of cordon run, and goes unnamed
}

func newStep(n *contract.Node, width int, s sandbox, typed bool) *step {
	st := &step{Node: n, width: width, sandbox: s, typed: typed, scratch: n.Task.Kind == contract.VM || hasFiles(n.Task)}
	for _, service := range n.Services {
		st.rules = append(st.rules, egress.Rule{Service: service.Parsed, Methods: service.Methods, Secrets: service.Secrets})
	}
	return st
}

// egressLimits returns the host's caps on a step's traffic, with the task's on its requests.
func (s *step) egressLimits() egress.Limits {
	if s.Task.Kind == contract.VM {
		return egress.Limits{Requests: s.Task.Limits.MaxRequests, Connections: 1024, RequestBytes: 16 << 30, ResponseBytes: 64 << 30}
	}
	return egress.Limits{Requests: s.Task.Limits.MaxRequests, Connections: 256, RequestBytes: 1 << 30, ResponseBytes: 4 << 30}
}

// A stepRun is a step in one call. It is the engine's Task.
type stepRun struct {
	*step
	call        *call
	written     atomic.Int64
	plan        *egress.Plan
	gate        *egress.Session
	log         taskLog
	denials     denials
	certificate atomic.Pointer[seal.Certificate]
	usage       egress.Usage
}

func (s *step) begin(ctx context.Context, c *call, network *egress.Network) (*stepRun, error) {
	plan, err := network.Prepare(ctx, s.rules)
	if err != nil {
		return nil, err
	}
	if s.scratch {
		if err := c.openScratch(); err != nil {
			return nil, err
		}
	}
	if err := s.sandbox.prepare(ctx, c); err != nil {
		return nil, err
	}
	r := &stepRun{step: s, call: c, plan: plan, log: taskLog{to: c.log, step: s.Name}}
	r.gate = plan.Open(s.egressLimits(), r.denied)
	return r, nil
}

func (r *stepRun) denied(d egress.Denial) {
	if r.typed {
		r.denials.ofCommand(d, r.log.to)
	} else if r.denials.first(d, r.log.to) {
		r.log.to.notice("step %q: %v", r.Name, d)
	}
}

func (r *stepRun) Width() int { return r.width }

func (r *stepRun) Call(ctx context.Context, args []value.Value) (value.Value, error) {
	return r.use(ctx, job{args: args, gate: r.gate, written: &r.written})
}

func (r *stepRun) use(ctx context.Context, j job) (value.Value, error) {
	if j.call, j.log = r.call, &r.log; r.call.passage != nil {
		j.log = r.call.passage.logOf(r.Name)
	}
	result, certificate, err := r.sandbox.run(ctx, j)
	r.certificate.CompareAndSwap(nil, certificate)
	return result, err
}

func (r *stepRun) End(ctx context.Context) {
	r.usage = r.gate.Close()
	r.log.close()
	for _, failure := range r.gate.Failures() {
		r.log.to.notice("step %q: %s", r.Name, failure)
	}
	if r.typed {
		r.denials.sumUp(r.usage.Denials, r.log.to)
	}
	r.sandbox.settle(ctx)
}
