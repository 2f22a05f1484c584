package plan

import (
	"cmp"
	"math"

	"example.com/cordon/internal/fault"
)

// laneJobs is how many rows a step that overlaps others runs at once, by default.
const laneJobs = 16

// Batch returns the plan for many calls at once. rates has the rows that may start
// in a second, by service URL: steps that overlap get equal parts of it. No step gets more
// jobs than the budget has room for.
func (p Plan) Batch(rates map[string]float64) (Plan, error) {
	if p.Output.Pass() == nil {
		return Plan{}, fault.Refused("behind %s, a function can be called on only one input at a time", p.Output)
	}
	b := *p.decided
	b.Steps, b.Share, b.Timing = nil, Resources{}, p.Timing.For(p.Function, true)
	if err := b.comply(); err != nil {
		return Plan{}, err
	}
	var together Resources
	overlap, callers := b.Timing.Overlap(p.Function), map[string]float64{}
	for _, s := range p.Steps[:overlap] {
		for _, service := range s.Services {
			callers[service.URL]++
		}
	}
	for i, s := range p.Steps {
		for _, service := range s.Services {
			if rate := rates[service.URL] / max(callers[service.URL], 1); rate > 0 {
				s.Rate = min(cmp.Or(s.Rate, rate), rate)
			}
		}
		// With a rate, enough to keep up even if every row takes its whole limit.
		keepUp := int(min(math.Ceil(s.Rate*s.Task.Limits.Timeout.Seconds()), 64))
		if i < overlap { // each has a fixed part of the budget, so that none waits for another
			s.Jobs = min(cmp.Or(p.Jobs, keepUp, laneJobs), p.Budget.over(overlap).fits(s.Needs))
			together = together.plus(s.Needs.times(s.Jobs))
		} else {
			s.Jobs = min(cmp.Or(p.Jobs, keepUp, defaultJobs), p.Budget.fits(s.Needs))
		}
		if b.Timing.Lanes(p.Function, true) > 0 {
			s.Traffic.Connections = b.connections(s, s.Jobs)
		}
		s.Resident, s.Unhurried = false, false // each row reserves its own
		b.Steps, b.Share = append(b.Steps, s), b.Share.atLeast(s.Needs.times(s.Jobs)).atLeast(together)
	}
	return Plan{&b}, nil
}
