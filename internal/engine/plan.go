// Package engine runs a function's steps, each within its limits, with failure kept
// local and time hidden, by turns or by padding, where a service could read it.
package engine

import (
	"context"
	"slices"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/turns"
	"example.com/cordon/internal/value"
)

// A Task is all that the engine sees of one step's sandboxes, for one call.
type Task interface {
	// Ready precedes the step's time limit, even if it is skipped. It does what is
	// left of starting the step's sandboxes.
	Ready(ctx context.Context) error
	// Call runs the task once in a sealed sandbox and returns a checked result.
	// It returns promptly once ctx ends, and may be used Width times at once.
	Call(ctx context.Context, args []value.Value) (value.Value, error)
	// Width is how many elements of an each may run at once.
	Width() int
	// End follows the step's last Call, even if there was none. It closes the
	// step's connections and replaces what was killed, within the step's grace.
	// Once ctx ends, it leaves the replacing to the next call.
	End(ctx context.Context)
}

// Timing says how a step's time is kept from the services that may not know its input.
type Timing string

// The timings.
const (
	Turns  Timing = "turns"  // steps overlap, and take turns
	Padded Timing = "padded" // steps run one at a time, and those are padded whose time a later service of this call could read
	Full   Timing = "full"   // the same, as if another call followed at once
	Open   Timing = "open"   // it is not: steps overlap if they may, and none is padded
)

// ParseTiming reads a Timing. The empty one leaves the choice to For.
func ParseTiming(s string) (Timing, error) {
	switch t := Timing(s); t {
	case "", Turns, Padded, Full, Open:
		return t, nil
	}
	return "", fault.Invalid("timing must be turns, padded, full or open, not %.40q", s)
}

// For returns the timing that f runs with, as a call or a batch, when t is asked for.
// The default is Turns if f can take turns. A VM cannot: it keeps a fine clock of its own.
func (t Timing) For(f *flow.Function, batch bool) Timing {
	if t != "" && t != Turns {
		return t
	}
	hasVM := slices.ContainsFunc(f.Order[:f.InLanes], func(s flow.Step) bool { return s.Task.Kind == contract.VM })
	if !f.Parallel || f.InLanes == 0 && slices.ContainsFunc(f.Steps, (*contract.Node).Outward) || hasVM && Turns.Lanes(f, batch) > 0 {
		return Padded
	}
	return Turns
}

// Overlap returns how many of f's first steps each start as soon as what it reads is ready.
func (t Timing) Overlap(f *flow.Function) int {
	switch t {
	case Turns:
		return f.InLanes
	case Open:
		return f.Overlapping()
	}
	return 0
}

// Lanes returns how many lanes take turns, or 0 if no timetable is needed. In a batch
// even a lane that reads another can run beside it, on an earlier row.
func (t Timing) Lanes(f *flow.Function, batch bool) int {
	if t == Turns && (f.Contended || batch && f.Lanes > 1) {
		return f.Lanes
	}
	return 0
}

// Pads reports whether step fills its slot. An unknown Timing pads the most.
func (t Timing) Pads(step flow.Step) bool {
	switch t {
	case Open, Turns:
		return false
	case Padded:
		return step.Padded
	default:
		return step.PaddedInLoop
	}
}

// Grace returns the time that follows a task's limit, to kill and replace its sandbox.
func Grace(task contract.Task) time.Duration {
	if task.Kind == contract.VM {
		return 2 * time.Second
	}
	return 250 * time.Millisecond
}

// Slot returns the time that a step may take, and that a padded step does take.
func Slot(step flow.Step) time.Duration { return step.Task.Limits.Timeout + Grace(step.Task) }

// Longest returns the most that a call of f may take, whatever its timing.
func Longest(f *flow.Function) time.Duration {
	return max(Padded.Longest(f), Turns.For(f, false).Longest(f))
}

// Longest returns the most that a call of f may take: the shortest deadline that it accepts.
func (t Timing) Longest(f *flow.Function) (total time.Duration) {
	ends, lanes := map[*contract.Node]time.Duration{}, t.Lanes(f, false)
	for i, step := range f.Order {
		if i >= t.Overlap(f) {
			total += Slot(step)
			continue
		}
		var start time.Duration
		for _, source := range flow.Sources(step.Node) {
			start = max(start, ends[source])
		}
		if ends[step.Node] = start + Slot(step); lanes > 0 {
			ends[step.Node] = start + turns.Stretch(step.Task.Limits.Timeout, lanes) + Grace(step.Task)
		}
		total = max(total, ends[step.Node])
	}
	return total
}

// CheckDeadline refuses a deadline that could cut f short. A call that stopped
// early would tell a service, by its silence, how long the steps before it took.
func (t Timing) CheckDeadline(f *flow.Function, deadline time.Duration) error {
	if need := t.Longest(f); deadline < need {
		return fault.Refused("a deadline of %v is too short: the steps of %s may take %v, and a call is never cut short; allow at least that",
			deadline.Round(time.Millisecond), f.Name, need)
	}
	return nil
}
