package engine

import (
	"context"
	"testing"
	"time"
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
