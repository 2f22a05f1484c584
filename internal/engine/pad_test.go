package engine

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	ct "example.com/cordon/internal/contract/contracttest"
)

// A slackClock oversleeps as far as Linux and Go may. Reading it takes a tick.
type slackClock struct {
	time.Time
	tick     time.Duration
	readings int
}

func (c *slackClock) now() time.Time {
	c.Time, c.readings = c.Add(c.tick), c.readings+1
	return c.Time
}

func (c *slackClock) sleep(ctx context.Context, moment time.Time) {
	if length := moment.Sub(c.Time); length > 0 && ctx.Err() == nil {
		c.Time = moment.Add(min(length/200, 100*time.Millisecond) + time.Millisecond)
	}
}

func TestASlotEndsNoLaterForALongWait(t *testing.T) {
	end := time.Unix(1e9, 0)
	for _, wait := range []time.Duration{time.Millisecond, 4 * time.Millisecond, 199 * time.Millisecond, 250 * time.Millisecond, 4 * time.Second, time.Hour} {
		clock := &slackClock{Time: end.Add(-wait), tick: time.Microsecond}
		wakeAt(t.Context(), end, clock.now, clock.sleep)
		if late := clock.Sub(end); late < 0 || late > clock.tick || clock.readings > 3000 {
			t.Errorf("a wait of %v ended %v late, after %d readings of the clock", wait, late, clock.readings)
		}
	}
}

func TestCancellingEndsTheWaitForASlot(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	clock := &slackClock{Time: time.Unix(1e9, 0), tick: time.Microsecond}
	if wakeAt(ctx, clock.Add(time.Second), clock.now, clock.sleep); clock.readings > 1 {
		t.Errorf("it read the clock %d times", clock.readings)
	}
}

// A slowToReplace takes a second to end, if it is allowed to.
type slowToReplace struct{ Task }

func (slowToReplace) End(ctx context.Context) { _ = spend(ctx, time.Second) }

func TestReplacingASandboxCannotOverrunASlot(t *testing.T) {
	for _, c := range []struct {
		timing  Timing
		step    int // the first is padded, and the second is not
		elapsed time.Duration
	}{
		{Padded, 0, ct.Timeout + 125*time.Millisecond},
		{Padded, 1, ct.Timeout + time.Second},
		{Full, 0, ct.Timeout + time.Second},
		{Open, 0, ct.Timeout + time.Second},
	} {
		synctest.Test(t, func(t *testing.T) {
			step, start := analyze(t, twoServices("")).Order[c.step], time.Now()
			time.Sleep(ct.Timeout)
			if c.timing.settle(t.Context(), step, start.Add(Slot(step)), slowToReplace{}.End); time.Since(start) != c.elapsed {
				t.Errorf("%+v: it ended after %v", c, time.Since(start))
			}
		})
	}
	synctest.Test(t, func(t *testing.T) {
		call := newCall(t, twoServices(""), map[string]body{"a": taking(time.Hour)})
		batch := newBatch(t, call, 1, 0, parse(t, input, sample))
		call.Tasks[0] = slowToReplace{call.Tasks[0]}
		batch.Steps[0].Open = func(int) Task { return call.Tasks[0] }
		_, ofCall, _ := call.on(t.Context(), parse(t, input, sample))
		batch.Steps[0].Rate = 1000 // so that its row runs to the end of its slot
		ofBatch, _ := batch.Run(t.Context())
		if ofCall[0].Overrun != 0 || ofBatch[0].Overrun != 0 {
			t.Errorf("a call overran by %v, and a batch by %v", ofCall[0].Overrun, ofBatch[0].Overrun)
		}
	})
}

func TestASlotThatEndsLateIsAnOverrun(t *testing.T) {
	for late, want := range map[time.Duration]time.Duration{0: 0, tolerance: 0, tolerance + 1: tolerance + 1, time.Hour: time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			stopped := func(_ string, wait time.Duration) { time.Sleep(wait + late) }
			if got := pad(t.Context(), "a", time.Now().Add(time.Second), stopped); got != want {
				t.Errorf("a wait that ended %v late overran by %v", late, got)
			}
		})
	}
	synctest.Test(t, func(t *testing.T) {
		if got := pad(t.Context(), "a", time.Now().Add(-1), nil); got != 1 {
			t.Errorf("work past the slot has no tolerance, but overran by %v", got)
		}
	})
}
