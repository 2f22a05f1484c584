package app

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"example.com/cordon/internal/egress"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/value"
)

// run runs the batch's steps. Each stepRun gathers the log, the denials and the
// traffic of all its rows.
func (b *batchRun) run(ctx context.Context, runs []*stepRun) ([]engine.Outcome, error) {
	for i, run := range runs {
		shared := &rowsOfStep{stepRun: run, failures: map[string]bool{}}
		b.engine.Steps[i].Open, b.engine.Steps[i].End = shared.open, run.sandbox.settle
		defer run.log.close()
		run.gate.Close() // each row has its own instead
	}
	if b.Progress != nil {
		done := make([]atomic.Int64, len(runs))
		var shown atomic.Int64
		b.engine.Progress = func(i int) {
			n, now, last := int(done[i].Add(1)), time.Now().UnixMilli(), shown.Load()
			if n == b.rows || now-last >= 200 && shown.CompareAndSwap(last, now) {
				b.Progress(runs[i].Name, n, b.rows)
			}
		}
	}
	return b.engine.Run(ctx)
}

type rowsOfStep struct {
	*stepRun
	mu       sync.Mutex
	failures map[string]bool
}

// A rowRun is a step of one row. It has its own connections and budget, as in
// a call of its own, so that one row cannot spoil another.
type rowRun struct {
	*rowsOfStep
	own     *egress.Session
	written atomic.Int64
}

func (s *rowsOfStep) open() engine.Task {
	return &rowRun{rowsOfStep: s, own: s.plan.Open(s.egressLimits(), func(d egress.Denial) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.denied(d)
	})}
}

func (r *rowRun) Call(ctx context.Context, args []value.Value) (value.Value, error) {
	return r.use(ctx, job{args: args, gate: r.own, written: &r.written})
}

func (r *rowRun) End(context.Context) {
	usage, failures := r.own.Close(), r.own.Failures()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.usage.Add(usage)
	for _, failure := range failures {
		if !r.failures[failure] && len(r.failures) < maxDenialsShown {
			r.failures[failure] = true
			r.log.to.notice("step %q: %s", r.Name, failure)
		}
	}
}
