package engine

import (
	"context"
	"sync"
	"time"
)

// A processor is what lanes share: n jobs that run at once each run n times slower.
type processor struct {
	// With caches, a job's speed also depends on all that other lanes have done before it.
	caches bool

	mu    sync.Mutex
	jobs  map[*job]bool // those with work left
	used  map[int]time.Duration
	since time.Time
	timer *time.Timer
}

// A job is a turns.Task.
type job struct {
	cpu    *processor
	lane   int
	stops  func() bool // whether Pause has any effect
	paused bool
	left   time.Duration
	done   chan struct{}
}

// change accounts for the time that has passed, does f, and waits for the next job to finish.
func (p *processor) change(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	running := p.running()
	for _, j := range running {
		share := time.Since(p.since) / time.Duration(len(running))
		p.used[j.lane] += share
		if j.left -= share; j.left <= 0 {
			delete(p.jobs, j)
			close(j.done)
		}
	}
	p.since = time.Now()
	f()
	if p.timer != nil {
		p.timer.Stop()
	}
	if running = p.running(); len(running) > 0 {
		least := running[0].left
		for _, j := range running {
			least = min(least, j.left)
		}
		p.timer = time.AfterFunc(least*time.Duration(len(running)), func() { p.change(func() {}) })
	}
}

func (p *processor) running() (jobs []*job) {
	for j := range p.jobs {
		if !j.paused {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

// compute returns once the job has had the processor for d, or ctx ends.
func (j *job) compute(ctx context.Context, d time.Duration) {
	p, done := j.cpu, make(chan struct{})
	p.change(func() {
		var others time.Duration
		for lane, used := range p.used {
			if lane != j.lane && p.caches {
				others += used
			}
		}
		j.left, j.done, p.jobs[j] = d+d*(others%1000)/2000, done, true
	})
	select {
	case <-done:
	case <-ctx.Done():
		p.change(func() { delete(p.jobs, j) })
	}
}

func (j *job) Pause()      { j.cpu.change(func() { j.paused = j.stops() }) }
func (j *job) Resume()     { j.cpu.change(func() { j.paused = false }) }
func (*job) Refresh() bool { return false }
func (*job) Commit()       {}
