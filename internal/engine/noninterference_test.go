package engine

import (
	"context"
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"example.com/cordon/internal/contract"
	ct "example.com/cordon/internal/contract/contracttest"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/value"
)

// A witness notes all that a set of colluding services observes.
type witness struct {
	colluders []string
	start     time.Time
	mu        sync.Mutex
	events    []string
	memory    *memory // the stores, if there are any
}

func (v *witness) watches(step flow.Step) bool {
	return slices.ContainsFunc(step.Services, func(e contract.Endpoint) bool { return slices.Contains(v.colluders, e.URL) })
}

// hear notes what a step tells its services, and when, if they are among the colluders.
func (v *witness) hear(step flow.Step, told string) {
	if v.watches(step) {
		v.mu.Lock()
		defer v.mu.Unlock()
		v.events = append(v.events, fmt.Sprint(time.Since(v.start), " ", told))
	}
}

// decidedBy returns choices that depend on all of told.
func decidedBy(told string) generator {
	h := fnv.New64a()
	h.Write([]byte(told))
	return newGenerator(h.Sum64())
}

// widthOf has a store take an each in order, as a real one does. Elements that
// came at one instant would race, and two runs would differ with no leak.
func widthOf(step flow.Step) int {
	if step.Store != nil {
		return 1
	}
	return 3
}

// hostileTasks leak all that they can. Each tells its services its arguments,
// and lets them decide its result, its duration and whether it fails.
func (v *witness) hostileTasks(f *flow.Function) (tasks []Task) {
	for _, step := range f.Order {
		tasks = append(tasks, &fakeTask{width: widthOf(step), body: func(ctx context.Context, args []value.Value) (value.Value, error) {
			told := fmt.Sprintf("%s%s", step.Name, args)
			v.hear(step, told)
			g := decidedBy(told)
			var found value.Value
			if step.Store != nil { // what it finds decides its time too
				found = v.memory.use(step, told)
				g = decidedBy(told + string(found))
			}
			if err := spend(ctx, time.Duration(1+g.Int64N(int64(ct.Timeout*9/8)))); err != nil || g.IntN(8) == 0 {
				return fail(ctx, args)
			}
			if found != nil {
				return found, nil
			}
			return g.value(step.Task.Type.Result), nil
		}})
	}
	return tasks
}

// A runner runs a function on one input through the real engine.
type runner func(t *testing.T, call Call, input value.Value)

func runOnce(t *testing.T, call Call, input value.Value) { _, _, _ = call.on(t.Context(), input) }

// leaks is differences for hostileTasks.
func leaks(t *testing.T, seeds uint64, run runner, timing Timing, exposure func(flow.Exposure) []string) (count, compared int, first string) {
	return differences(t, seeds, generator.function, exposure, func(t *testing.T, v *witness, f *flow.Function, input value.Value) {
		run(t, Call{Function: f, Tasks: v.hostileTasks(f), Timing: timing}, input)
	})
}

// differences counts the cases in which two inputs that agree on some services'
// exposures give those services different views. It describes the first.
func differences(t *testing.T, seeds uint64, function func(generator) contract.Spec, exposure func(flow.Exposure) []string,
	run func(*testing.T, *witness, *flow.Function, value.Value),
) (count, compared int, first string) {
	for seed := range seeds {
		g := newGenerator(seed)
		f := analyze(t, function(g))
		for subset := 1; subset < 1<<len(f.Exposures); subset++ {
			var colluders []string
			keep := map[string]bool{}
			for i, e := range f.Exposures {
				if subset>>i&1 == 1 {
					colluders = append(colluders, e.URL)
					for _, atom := range exposure(e) {
						keep[atom] = true
					}
				}
			}
			one := g.value(f.Input)
			inputs := []value.Value{one, g.vary(f.Input, one, "", keep)}
			var seen []string
			for _, input := range inputs {
				synctest.Test(t, func(t *testing.T) {
					v := &witness{colluders: colluders, start: time.Now()}
					run(t, v, f, input)
					synctest.Wait() // for requests that were let go as the call ended
					slices.Sort(v.events)
					seen = append(seen, strings.Join(v.events, "\n"))
				})
			}
			if seen[0] != "" && !slices.Equal(inputs[0], inputs[1]) {
				compared++
			}
			if seen[0] != seen[1] {
				if count++; count == 1 {
					first = fmt.Sprintf("seed %d, %v, inputs %s:\n%s\nversus\n%s", seed, colluders, inputs, seen[0], seen[1])
				}
			}
		}
	}
	return count, compared, first
}

func wholeExposure(e flow.Exposure) []string { return e.Atoms }

func TestServicesLearnNoMoreThanTheirExposure(t *testing.T) {
	const seeds = 400
	count, compared, first := leaks(t, seeds, runOnce, Padded, wholeExposure)
	if count > 0 || compared < seeds {
		t.Errorf("%d leaks in %d comparisons; %s", count, compared, first)
	}
}

// The property would mean nothing if it held of a leaky engine too.
func TestThePropertyCatchesLeaks(t *testing.T) {
	if count, _, _ := leaks(t, 30, runOnce, Open, wholeExposure); count == 0 {
		t.Error("no leak was found without padding")
	}
	if count, _, _ := leaks(t, 30, runOnce, Padded, func(e flow.Exposure) []string { return e.Atoms[min(1, len(e.Atoms)):] }); count == 0 {
		t.Error("no leak was found with an atom left out of each exposure")
	}
}
