package turns

import "time"

// early is how long before a moment a sleeper wakes: more than it usually oversleeps.
const early = 150 * time.Microsecond

// A Clock is how one lane waits.
type Clock interface {
	// Before returns a little before a moment, and At, which follows it, at that moment.
	Before(moment time.Time)
	At(moment time.Time)
	Close()
}

// plain sleeps, which Go rounds to whole milliseconds. It is exact only in a simulation.
type plain struct{}

func (plain) Before(moment time.Time) { time.Sleep(time.Until(moment) - early) }
func (plain) At(moment time.Time)     { time.Sleep(time.Until(moment)) }
func (plain) Close()                  {}

// watch returns at a moment by watching the clock. How late a sleep ends depends
// on what the processor did before, and so on the other lanes.
func watch(moment time.Time) {
	for time.Now().Before(moment) {
	}
}

// coarse is the exact clock of a system that has no fine timer.
type coarse struct{ plain }

func (coarse) Before(moment time.Time) {
	time.Sleep(time.Until(moment) - 2*time.Millisecond)
	watch(moment.Add(-early))
}

func (coarse) At(moment time.Time) { watch(moment) }
