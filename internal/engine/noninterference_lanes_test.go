package engine

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/turns"
	"example.com/cordon/internal/value"
)

// A breach is one rule of turns that a model breaks.
type breach string

const (
	inOrder      breach = "a step waits for one that it does not read"
	sharedJobs   breach = "lanes wait for each other's rows"
	oneLane      breach = "different labels share a lane"
	noTimetable  breach = "lanes that can run at once have no timetable"
	spareTurns   breach = "a lane takes the turns of those that have finished"
	neverPaused  breach = "a task computes outside its turn"
	sendsAtOnce  breach = "bytes are sent when they are ready"
	fineClock    breach = "a task has a fine clock"
	cleansAtOnce breach = "clean-up does not wait"
	fullTurns    breach = "a lane fills its turns" // which is allowed, and stays open
)

// A model runs hostile tasks on one processor, through the real engine and timetable.
// With caches, the steps that the colluders can time compute too little to fill a turn.
type model struct {
	batch, caches bool
	rate          float64
	breach        breach
}

// A world is one run of a model.
type world struct {
	model
	*witness
	cpu        processor
	unfinished [flow.MaxOverlap]atomic.Int64 // steps, by lane
	jobs       chan struct{}
}

func parallel(spec contract.Spec) contract.Spec {
	spec.Parallel = true
	spec.Format = spec.NeededFormat()
	return spec
}

func parallelFunction(g generator) contract.Spec { return hurried(g.function()) }

// timed returns the lanes that call a colluder, or feed one that does.
func (w *world) timed(f *flow.Function) map[int]bool {
	lanes := map[int]bool{}
	for range f.Lanes + 1 {
		for _, step := range f.Order[:f.InLanes] {
			if w.watches(step) || lanes[step.Lane] {
				lanes[step.Lane] = true
				for _, source := range f.Order {
					lanes[source.Lane] = lanes[source.Lane] || slices.Contains(flow.Sources(step.Node), source.Node)
				}
			}
		}
	}
	return lanes
}

func (m model) run(t *testing.T, v *witness, f *flow.Function, input value.Value) {
	w := &world{model: m, witness: v, jobs: make(chan struct{}, 1)}
	w.cpu.caches, w.cpu.jobs, w.cpu.used = m.caches, map[*job]bool{}, map[int]time.Duration{}
	changed := *f
	changed.Order = slices.Clone(f.Order)
	call, timed, before := Call{Function: &changed, Timing: Turns}, w.timed(f), make(chan struct{})
	close(before)
	for i, step := range f.Order {
		task := &modelTask{world: w, step: step, before: before, ended: make(chan struct{})}
		if task.brief = m.caches && m.breach != fullTurns && i < f.InLanes && timed[step.Lane]; i < f.InLanes {
			w.unfinished[step.Lane].Add(1)
		}
		if call.Tasks, before = append(call.Tasks, task), task.ended; m.breach == oneLane {
			changed.Order[i].Lane = 0
		}
	}
	if m.breach == noTimetable {
		changed.Contended, changed.Lanes = false, 1
	}
	var outcomes []Outcome
	if m.batch {
		other := newGenerator(1).value(f.Input)
		b := newBatch(t, call, 1, m.rate, other, input, nil, other)
		for i, task := range call.Tasks {
			b.Steps[i].Open = func(int) Task { return task }
		}
		outcomes, _ = b.Run(t.Context())
	} else {
		_, outcomes, _ = call.on(t.Context(), input)
	}
	for i, out := range outcomes {
		if m.breach == "" && call.Tasks[i].(*modelTask).brief && out.FullTurns > 0 {
			t.Errorf("step %s computes little, and has %d full turns", f.Order[i].Name, out.FullTurns)
		}
	}
}

// A modelTask computes, tells its services its arguments and its clock, waits for
// them, and does it all again. Its arguments decide how long each takes, and how it ends.
type modelTask struct {
	*world
	step          flow.Step
	brief         bool
	before, ended chan struct{} // closed at the end of the step before it, and of its own
	garbage       atomic.Bool
}

func (m *modelTask) Width() int { return widthOf(m.step) }

func (m *modelTask) Ready(context.Context) error {
	if m.breach == inOrder {
		<-m.before
	}
	if m.breach == sharedJobs {
		m.jobs <- struct{}{}
	}
	return nil
}

func (m *modelTask) stops() bool {
	if m.breach != spareTurns {
		return m.breach != neverPaused
	}
	for lane := range m.unfinished {
		if lane != m.step.Lane && m.unfinished[lane].Load() > 0 {
			return true
		}
	}
	return false
}

func (m *modelTask) Call(ctx context.Context, args []value.Value) (value.Value, error) {
	told := fmt.Sprintf("%s%s", m.step.Name, args)
	g, seat, j := decidedBy(told), turns.From(ctx), &job{cpu: &m.cpu, lane: m.step.Lane, stops: m.stops}
	upTo := func(d time.Duration) time.Duration { return time.Duration(1 + g.Int64N(int64(d))) }
	var actor *turns.Actor
	var clock time.Time
	if seat != nil {
		actor, clock = seat.Attach(ctx, j)
		defer actor.Detach()
	}
	work := func() {
		if m.brief {
			j.compute(ctx, upTo(20*time.Microsecond))
		} else {
			j.compute(ctx, upTo(3*turns.Length))
		}
	}
	if m.step.Store != nil {
		work()
		return m.memory.use(m.step, told), nil
	}
	for range 2 {
		if work(); ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if seat == nil || m.breach == fineClock {
			clock = time.Now()
		}
		request := fmt.Sprint(told, " at ", clock.Sub(m.start))
		if seat == nil || m.breach == sendsAtOnce {
			m.hear(m.step, request)
		} else {
			go func() {
				if seat.Connect(ctx) == nil {
					m.hear(m.step, request)
				}
			}()
		}
		if answer := upTo(6 * turns.Length); seat == nil {
			_ = spend(ctx, answer)
		} else {
			clock = actor.Sleep(answer)
		}
	}
	if work(); ctx.Err() != nil || g.IntN(8) == 0 {
		return fail(ctx, args)
	}
	m.garbage.Store(true)
	return g.value(m.step.Task.Type.Result), nil
}

// End frees memory, which cannot be paused. A batch cannot put that off, so there it is little.
func (m *modelTask) End(ctx context.Context) {
	size := 4 * turns.Length
	if m.batch {
		size = 5 * time.Microsecond
	}
	cleanUp := func() {
		if m.garbage.Swap(false) {
			(&job{cpu: &m.cpu, lane: m.step.Lane}).compute(ctx, size)
		}
	}
	if m.breach == cleansAtOnce {
		cleanUp()
	} else {
		turns.From(ctx).Later(cleanUp)
	}
	if m.breach == sharedJobs {
		<-m.jobs
	}
	if !m.batch {
		m.unfinished[m.step.Lane].Add(-1)
		close(m.ended)
	}
}

func TestLanesLearnNothingOfEachOther(t *testing.T) {
	for m, seeds := range map[model]uint64{
		{}: 100, {caches: true}: 100,
		{batch: true}: 30, {batch: true, caches: true}: 30, {batch: true, caches: true, rate: 7.3}: 30,
	} {
		if testing.Short() {
			seeds /= 10
		}
		if count, compared, first := differences(t, seeds, parallelFunction, wholeExposure, m.run); count > 0 || compared < int(seeds)/2 {
			t.Errorf("%+v: %d leaks in %d comparisons; %s", m, count, compared, first)
		}
	}
}

// Each of these differs in one rule from a model that does not leak.
func TestEachRuleOfTurnsIsNeeded(t *testing.T) {
	if testing.Short() {
		t.Skip("it tests the test")
	}
	for _, m := range []model{
		{breach: inOrder}, {breach: sharedJobs, batch: true},
		{breach: oneLane}, {breach: oneLane, batch: true},
		{breach: noTimetable}, {breach: noTimetable, batch: true}, {breach: spareTurns},
		{breach: neverPaused}, {breach: neverPaused, batch: true},
		{breach: sendsAtOnce, caches: true}, {breach: sendsAtOnce, caches: true, batch: true},
		{breach: fineClock, caches: true}, {breach: fineClock, caches: true, batch: true},
		{breach: cleansAtOnce},
		{breach: fullTurns, caches: true},
	} {
		count := 0
		for seeds := uint64(6); count == 0 && seeds < 100; seeds *= 4 {
			count, _, _ = differences(t, seeds, parallelFunction, wholeExposure, m.run)
		}
		if count == 0 {
			t.Errorf("no leak was found with %+v", m)
		}
	}
}
