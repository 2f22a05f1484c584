package engine

import (
	"cmp"
	"fmt"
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

// A memory is stores that leak all that they can. Whatever its key, a get or put yields
// a digest of the present time and of every put so far, with when it came. That is more than
// expiry, a full store or a race with another call could show.
type memory struct {
	mu      sync.Mutex
	puts    map[string]string
	records map[string]flow.Account
}

// use performs a get or put, which is told its arguments.
func (m *memory) use(step flow.Step, told string) value.Value {
	m.mu.Lock()
	defer m.mu.Unlock()
	told = fmt.Sprint(told, time.Now().UnixNano())
	g := decidedBy(m.puts[step.Store.Name] + told)
	if step.Task.Kind == contract.Put {
		m.puts[step.Store.Name] += told
	}
	if g.IntN(6) == 0 {
		return value.Null
	}
	return fmt.Appendf(nil, `"%d"`, g.Int())
}

// admit checks and widens the records of f's stores, as a call does before its first step.
func (m *memory) admit(f *flow.Function) bool {
	for _, store := range f.Accounts {
		if record, ok := m.records[store.Name]; ok && store.Account.Beyond(record) != nil {
			return false
		}
	}
	for _, store := range f.Accounts {
		m.records[store.Name] = store.Account.Widen(m.records[store.Name])
	}
	return true
}

// A history is a sequence of calls, of any function of two versions that share their stores.
// Colluders watch the calls of one version, and are held to that version's exposures.
type history struct {
	run    func(*testing.T, *witness, *flow.Function, value.Value)
	change func(contract.Spec) contract.Spec

	// These each break one rule.
	claim     func(atom string) string // what an exposure says in place of an atom, or ""
	unchecked bool                     // no call checks a record
}

type pastCall struct {
	version, function int
	input             form
	absent            bool
}

// A trial is one contract's two versions, and those who watch one of them.
type trial struct {
	history
	versions  [2]*flow.Analysis
	watched   int
	colluders []string
}

// known returns the atoms of a call that the colluders may learn. They include flow.Called if they may know of it at all.
func (tr trial) known(call pastCall) (atoms []string) {
	stored := "stored:" + tr.versions[call.version].Functions[call.function].Name + ":"
	for i, f := range tr.versions[tr.watched].Functions {
		for _, e := range f.Exposures {
			if !slices.Contains(tr.colluders, e.URL) {
				continue
			}
			direct := call.version == tr.watched && call.function == i
			if direct {
				atoms = append(atoms, flow.Called)
			}
			for _, atom := range e.Atoms {
				if tr.claim != nil {
					atom = tr.claim(atom)
				}
				if atom, ok := strings.CutPrefix(atom, stored); ok || direct {
					atoms = append(atoms, atom)
				}
			}
		}
	}
	return atoms
}

// play makes the calls at fixed times, and returns what the colluders saw.
func (tr trial) play(t *testing.T, calls []pastCall) (seen string) {
	synctest.Test(t, func(t *testing.T) {
		m, start := &memory{puts: map[string]string{}, records: map[string]flow.Account{}}, time.Now()
		witnesses := [2]*witness{{start: start, memory: m}, {start: start, memory: m}}
		watcher := witnesses[tr.watched]
		watcher.colluders = tr.colluders
		for i, call := range calls {
			// An absent call still widens the records: which versions were used is not hidden.
			if f := tr.versions[call.version].Functions[call.function]; (tr.unchecked || m.admit(f)) && !call.absent {
				tr.run(t, witnesses[call.version], f, call.input.value())
			}
			time.Sleep(time.Until(start.Add(time.Duration(i+1) * time.Hour)))
		}
		synctest.Wait() // for requests that were let go as a call ended
		slices.Sort(watcher.events)
		seen = strings.Join(watcher.events, "\n")
	})
	return seen
}

// leaks describes the first case in which two histories that agree on the colluders' exposures look different
// to them. It also counts the cases whose exposures had a view, and a stored field.
func (h history) leaks(t *testing.T, seeds uint64) (leak string, views, stores int) {
	for seed := range seeds {
		g, tr := newGenerator(seed), trial{history: h}
		for i, spec := range g.versions(h.change) {
			tr.versions[i] = analyzeAll(t, spec)
		}
		for _, services := range []string{"x", "y", oneOf(g, "z", "x z", "x y z")} {
			tr.watched, tr.colluders = g.IntN(2), nil
			for name := range strings.FieldsSeq(services) {
				tr.colluders = append(tr.colluders, ct.URL(name))
			}
			var one, other []pastCall
			for range 7 {
				call := pastCall{version: oneOf(g, tr.watched, tr.watched, 1-tr.watched), function: g.IntN(3), input: g.form()}
				known := tr.known(call)
				one = append(one, call)
				call.input, call.absent = g.agreeing(call.input, known), !slices.Contains(known, flow.Called) && g.IntN(2) == 0
				other = append(other, call)
			}
			seen, again := tr.play(t, one), tr.play(t, other)
			if seen != again {
				return fmt.Sprintf("seed %d, %s, version %d:\n%v\n%s\nversus\n%v\n%s", seed, services, tr.watched, one, seen, other, again), views, stores
			}
			if exposed := tr.exposed(); seen != "" {
				views, stores = views+min(1, strings.Count(exposed, "|")), stores+min(1, strings.Count(exposed, ":a"))
			}
		}
	}
	return "", views, stores
}

func (tr trial) exposed() (atoms string) {
	for _, f := range tr.versions[tr.watched].Functions {
		for _, e := range f.Exposures {
			if slices.Contains(tr.colluders, e.URL) {
				atoms += fmt.Sprint(e.Atoms)
			}
		}
	}
	return atoms
}

// inOrderWith runs hostile tasks one at a time, and does not pad a step if unpad says so of it and those after it.
func inOrderWith(run runner, unpad func(later []flow.Step) bool) history {
	return history{change: func(spec contract.Spec) contract.Spec { return spec },
		run: func(t *testing.T, v *witness, f *flow.Function, input value.Value) {
			changed := *f
			changed.Order = slices.Clone(f.Order)
			for i := range f.Order {
				changed.Order[i].Padded = f.Order[i].Padded && (unpad == nil || !unpad(f.Order[i:]))
			}
			run(t, Call{Function: &changed, Tasks: v.hostileTasks(f), Timing: Padded}, input)
		}}
}

func runAsRows(t *testing.T, call Call, input value.Value) {
	other := newGenerator(1).form().value()
	_, _ = newBatch(t, call, 1, 0, other, input, nil, other).Run(t.Context())
}

func TestServicesLearnNoMoreFromViewsAndStores(t *testing.T) {
	for name, c := range map[string]struct {
		history
		seeds uint64
	}{
		"padded":           {inOrderWith(runOnce, nil), 200},
		"a padded batch":   {inOrderWith(runAsRows, nil), 40},
		"turns":            {history{run: model{}.run, change: hurried}, 60},
		"a batch in lanes": {history{run: model{batch: true}.run, change: hurried}, 15},
	} {
		if testing.Short() {
			c.seeds /= 5
		}
		if leak, views, stores := c.leaks(t, c.seeds); leak != "" || min(views, stores) < int(c.seeds)/4 {
			t.Errorf("%s: %s, after %d cases with views and %d with stores", name, cmp.Or(leak, "no leak"), views, stores)
		}
	}
}

// Each of these differs in one rule from a history that does not leak.
func TestEachRuleOfViewsAndStoresIsNeeded(t *testing.T) {
	if testing.Short() {
		t.Skip("it tests the test")
	}
	sound := inOrderWith(runOnce, nil)
	claiming := func(oldNew ...string) history {
		h := sound
		h.claim = strings.NewReplacer(oldNew...).Replace
		return h
	}
	unchecked := sound
	unchecked.unchecked = true
	for name, h := range map[string]history{
		"a prefix is as good as a shorter one": claiming("prefix(3)", "prefix(1)"),
		"a pseudonym reveals little":           claiming("pseudonym", "domain"),
		"a redact hides where its words stood": claiming("redact(b)", "redact"),
		"a stored field is not exposed":        claiming(":a", ":nothing"),
		"a store does not show a call":         claiming(flow.Called, "nothing"),
		"no record is checked":                 unchecked,
		"a put cannot be timed": inOrderWith(runOnce, func(later []flow.Step) bool {
			return !slices.ContainsFunc(later[1:], func(s flow.Step) bool { return len(s.Services) > 0 })
		}),
		"a get or put takes no time":    inOrderWith(runOnce, func(later []flow.Step) bool { return later[0].Store != nil }),
		"different labels share a lane": {run: model{breach: oneLane}.run, change: hurried},
	} {
		if leak, _, _ := h.leaks(t, 300); leak == "" {
			t.Errorf("no leak was found if %s", name)
		}
	}
}
