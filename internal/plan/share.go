package plan

import (
	"slices"
	"time"

	"example.com/cordon/internal/contract"
)

// A Machine is the size of the host.
type Machine struct{ Memory, Descriptors, Processors int64 }

// Resources are what calls compete for.
type Resources struct {
	Memory      int64 // as the tasks declare it
	Sandboxes   int64 // executors and VMs
	Descriptors int64
	Processors  int64 // in thousandths
}

// Processor is one whole processor.
const Processor = 1000

// timetable is what keeping to one takes of a processor. Without it, calls that wait for services
// would be admitted until their timetables left no time for their tasks.
const timetable = Processor / 16

// Budget is what all the calls of a process may hold at once. The other half of
// the memory and descriptors is for the host's side of them, and for idle executors.
func (m Machine) Budget() Resources {
	return Resources{Memory: m.Memory / 2, Sandboxes: 64 * m.Processors, Descriptors: m.Descriptors / 2, Processors: m.Processors * Processor}
}

// needs returns what one sandbox of a task holds while it runs.
func needs(task contract.Task) Resources {
	r := Resources{Memory: task.Limits.Memory, Sandboxes: 1, Descriptors: 5, Processors: Processor}
	switch {
	case task.Kind == contract.VM:
		r.Descriptors, r.Processors = 64, int64(task.CPUs)*Processor
	case task.Kind == contract.Get || task.Kind == contract.Put: // it has no sandbox, and mostly waits
		r = Resources{Descriptors: 3, Processors: Processor / 32}
	case len(task.Services) > 0:
		// It mostly waits. Its part of a processor lets it compute for 100 ms within its limit, or 1/32 of the limit.
		const computing = 100 * time.Millisecond
		r.Descriptors, r.Processors = 9, min(max(int64(Processor*computing/task.Limits.Timeout), Processor/32), Processor)
	}
	return r
}

func (r Resources) times(n int) Resources {
	return Resources{r.Memory * int64(n), r.Sandboxes * int64(n), r.Descriptors * int64(n), r.Processors * int64(n)}
}

func (r Resources) plus(o Resources) Resources {
	return Resources{r.Memory + o.Memory, r.Sandboxes + o.Sandboxes, r.Descriptors + o.Descriptors, r.Processors + o.Processors}
}

func (r Resources) over(n int) Resources {
	return Resources{r.Memory / int64(n), r.Sandboxes / int64(n), r.Descriptors / int64(n), r.Processors / int64(n)}
}

func (r Resources) atLeast(o Resources) Resources {
	return Resources{max(r.Memory, o.Memory), max(r.Sandboxes, o.Sandboxes), max(r.Descriptors, o.Descriptors), max(r.Processors, o.Processors)}
}

// fits returns how many of one fit in r. One that is larger runs alone.
func (r Resources) fits(one Resources) int {
	n := min(r.Descriptors/one.Descriptors, r.Processors/one.Processors)
	if one.Sandboxes > 0 {
		n = min(n, r.Memory/one.Memory, r.Sandboxes/one.Sandboxes)
	}
	return int(max(1, n))
}

// connections returns how many each job of a step may hold while lanes take turns. Each has a
// fixed part of the descriptors, or one lane could use them up and so fail another's requests.
func (p *decided) connections(s Step, jobs int) int {
	const sockets = 4 // that egress allows for each
	return int(min(int64(s.Traffic.Connections), max(1, p.Budget.Descriptors/int64(p.Function.InLanes*jobs*sockets))))
}

// share works out what a call holds. Steps that overlap hold theirs together, and
// the resident ones all have their executors from the start.
func (p *decided) share() {
	var resident, together Resources
	overlap := p.Timing.Overlap(p.Function)
	unhurried := len(p.Function.Exposures) > 0
	for i, s := range slices.Backward(p.Steps) {
		need := s.Needs
		if unhurried = unhurried && i >= overlap && !s.Outward() && !p.Timing.Pads(s.Step); unhurried {
			p.Steps[i].Unhurried, need.Processors = true, 0
		}
		if s.Resident && s.Task.Kind != contract.VM {
			resident.Sandboxes, resident.Descriptors = resident.Sandboxes+need.Sandboxes, resident.Descriptors+need.Descriptors
			need.Sandboxes, need.Descriptors = 0, 0
		}
		if i < overlap {
			together = together.plus(need)
		}
		p.Share = p.Share.atLeast(need).atLeast(together)
	}
	if p.Timing.Lanes(p.Function, false) > 0 {
		p.Share.Processors += timetable
	}
	if p.Output.Pass() == nil {
		p.Share = p.Share.atLeast(needs(contract.Task{Kind: contract.VM, CPUs: 1, Limits: contract.Limits{Memory: GateMemory}}))
	}
	p.Share.Sandboxes += resident.Sandboxes
	p.Share.Descriptors += resident.Descriptors
}
