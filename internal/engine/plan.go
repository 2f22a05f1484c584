// Package engine runs a function's steps: in order, each within its limits,
// with failure kept local and time padded where a later service could read it.
package engine

import (
	"context"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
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

// Timing says which steps are padded.
type Timing string

// The timings.
const (
	Padded Timing = "padded" // those whose time a later service of this call could read
	Full   Timing = "full"   // the same, as if another call followed at once
	Open   Timing = "open"   // none
)

// ParseTiming reads a Timing. The default is Padded.
func ParseTiming(s string) (Timing, error) {
	switch t := Timing(s); t {
	case "":
		return Padded, nil
	case Padded, Full, Open:
		return t, nil
	}
	return "", fault.Invalid("timing must be padded, full or open, not %.40q", s)
}

// Pads reports whether step fills its slot. An unknown Timing pads the most.
func (t Timing) Pads(step flow.Step) bool {
	switch t {
	case Open:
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

// Longest returns the sum of the slots of f's steps: the shortest deadline it accepts.
func Longest(f *flow.Function) (total time.Duration) {
	for _, step := range f.Order {
		total += Slot(step)
	}
	return total
}

// CheckDeadline refuses a deadline that could cut f short. A call that stopped
// early would tell a service, by its silence, how long the steps before it took.
func CheckDeadline(f *flow.Function, deadline time.Duration) error {
	if need := Longest(f); deadline < need {
		return fault.Refused("a deadline of %v is too short: the steps of %s may take %v, and a call is never cut short; allow at least that",
			deadline.Round(time.Millisecond), f.Name, need)
	}
	return nil
}
