package engine

import (
	"context"
	"time"

	"example.com/cordon/internal/flow"
)

// settle calls end for a step whose slot lasts until slotEnd. On a busy host,
// replacing a killed sandbox can overrun the slot, and so show that it was killed.
// That work only serves the next call, so it is given up halfway through the
// grace, unless the timing protects the next call too.
func (t Timing) settle(ctx context.Context, step flow.Step, slotEnd time.Time, end func(context.Context)) {
	if t == Padded && step.Padded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, slotEnd.Add(-Grace(step.Task)/2))
		defer cancel()
	}
	end(ctx)
}

// tolerance is how late the host may wake from a wait without that being an overrun.
const tolerance = 50 * time.Millisecond

// pad waits out a step's slot, however the step went, and returns its overrun:
// that of the step's work, or of a wait in which Cordon was stopped or starved.
func pad(ctx context.Context, step string, end time.Time, waiting func(string, time.Duration)) time.Duration {
	left := time.Until(end)
	if left > 0 && ctx.Err() == nil {
		if waiting != nil {
			waiting(step, left)
		}
		wakeAt(ctx, end, time.Now, sleepUntil)
	}
	// Only the wall clock, which Round(0) picks, runs while the machine is suspended.
	if late := max(time.Since(end), time.Since(end.Round(0))); late > tolerance {
		return late
	}
	return max(-left, 0)
}

// wakeAt returns at a moment, no later for having waited long. One sleep would
// show when it began: Linux lets it run over by up to 0.5% of its length, to at
// most 100 ms, and Go rounds it to whole milliseconds. So each sleep here ends
// early by more than it can run over, and the rest is spent watching the clock.
func wakeAt(ctx context.Context, moment time.Time, now func() time.Time, sleep func(context.Context, time.Time)) {
	sleep(ctx, moment.Add(-200*time.Millisecond))
	sleep(ctx, moment.Add(-3*time.Millisecond))
	for last, t := (time.Time{}), now(); t.Before(moment) && ctx.Err() == nil; last, t = t, now() {
		if t.Equal(last) { // a clock too coarse to watch
			sleep(ctx, moment)
		}
	}
}

// sleepUntil waits for a moment, or for ctx to end.
func sleepUntil(ctx context.Context, moment time.Time) {
	timer := time.NewTimer(time.Until(moment))
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
}
