package trust

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/explain"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/text"
)

// Terms bound what the shape leaves out. An endorsed contract is within its
// terms, and so is every update that its pin admits. The zero Terms admit no step.
type Terms struct {
	// Screen puts every call behind the screen, whether or not it asks.
	Screen    bool          `json:"screen,omitempty"`
	MaxTime   time.Duration `json:"max_time_ns,omitempty"` // of a call: every step's limit and grace
	MaxMemory int64         `json:"max_memory,omitempty"`  // of a step
	MinTier   policy.Tier   `json:"min_tier,omitempty"`    // of a VM step
	// Gates has the highest tier of each function whose output is quarantined.
	// MinTier alone would let a contract of mixed tiers lose its quarantine.
	Gates   map[string]policy.Tier `json:"gates,omitempty"`
	Kinds   []contract.Kind        `json:"kinds,omitempty"`
	Relays  []Relay                `json:"relays,omitempty"`
	Secrets []Secret               `json:"secrets,omitempty"`
	// Images are listed because an image is not the author's to send: it may be one that the caller saved.
	Images []string `json:"images,omitempty"`
	// Stores are what the contract may keep between calls, by name.
	Stores []string `json:"stores,omitempty"`
	// Parallel lets steps overlap, which hides their timing less fully than padding does.
	Parallel bool `json:"parallel,omitempty"`
	// Signer is the fingerprint of the key that signed the contract. With one, a pin admits no other key's updates.
	Signer string `json:"signer,omitempty"`
}

// A Relay lets one service's answer reach another, in one function.
type Relay struct {
	Function string `json:"function"`
	From     string `json:"from"`
	To       string `json:"to"`
}

// A Secret is one that a contract may ask to have sent to a service.
type Secret struct {
	Name    string `json:"name"`
	Service string `json:"service"`
}

// A Choice is what the caller says when endorsing. What it leaves unsaid stays
// as it was: see Store.Resolve. A limit that is still zero or nil then is that
// of the contract as it stands.
type Choice struct {
	Pin, Screen bool
	MaxTime     time.Duration
	MaxMemory   int64
	MinTier     *policy.Tier
	// These keep a term from being carried over.
	NoPin, NoScreen, ResetLimits bool
}

// Terms returns the terms on which c would endorse a. It refuses if a is outside them.
func (c Choice) Terms(a *flow.Analysis) (Terms, error) {
	if c.MaxTime < 0 || c.MaxMemory < 0 {
		return Terms{}, fault.Invalid("a limit on time or memory cannot be negative")
	}
	t := needs(a)
	t.Screen, t.MaxTime, t.MaxMemory = c.Screen, cmp.Or(c.MaxTime, t.MaxTime), cmp.Or(c.MaxMemory, t.MaxMemory)
	if c.MinTier != nil {
		if t.MinTier = *c.MinTier; t.MinTier < policy.Offline || t.MinTier > policy.Hostile {
			return Terms{}, fault.Invalid("there is no tier %d: tiers run from 0 to 3", t.MinTier)
		}
	}
	if breaches := t.breaches(a); len(breaches) > 0 {
		return Terms{}, fault.Refused("not endorsed: %s", strings.Join(breaches, "; "))
	}
	return t, nil
}

// needs returns the tightest terms that a is within.
func needs(a *flow.Analysis) Terms {
	t := Terms{Gates: map[string]policy.Tier{}, Parallel: a.Contract.Parallel()}
	var tiers []policy.Tier
	asked := map[Secret]bool{}
	for _, f := range a.Functions {
		t.MaxTime = max(t.MaxTime, engine.Longest(f))
		t.Images = append(t.Images, explain.Images(f)...)
		for _, step := range f.Order {
			t.MaxMemory = max(t.MaxMemory, step.Task.Limits.Memory)
			if step.Store == nil {
				t.Kinds = append(t.Kinds, step.Task.Kind)
			}
			if step.Task.Kind == contract.VM {
				tiers = append(tiers, step.Task.Tier)
			}
			if step.Task.Tier.Quarantined() {
				t.Gates[f.Name] = max(t.Gates[f.Name], step.Task.Tier)
			}
		}
		for _, relay := range f.Relays {
			t.Relays = append(t.Relays, Relay{f.Name, relay[0], relay[1]})
		}
		for _, e := range f.Exposures {
			for _, name := range e.Secrets {
				if secret := (Secret{name, e.URL}); !asked[secret] {
					asked[secret], t.Secrets = true, append(t.Secrets, secret)
				}
			}
		}
	}
	for _, store := range a.Stores {
		t.Stores = append(t.Stores, store.Name)
	}
	if len(tiers) > 0 {
		t.MinTier = slices.Min(tiers)
	}
	if len(t.Gates) == 0 {
		t.Gates = nil
	}
	slices.Sort(t.Kinds)
	slices.Sort(t.Images)
	t.Kinds, t.Images = slices.Compact(t.Kinds), slices.Compact(t.Images)
	return t
}

// breaches says each way in which a is outside t.
func (t Terms) breaches(a *flow.Analysis) (found []string) {
	add := func(format string, args ...any) { found = append(found, fmt.Sprintf(format, args...)) }
	n := needs(a)
	if n.Parallel && !t.Parallel {
		add("its steps now overlap (parallel = true)")
	}
	if n.MaxTime > t.MaxTime {
		add("a call may take %v, and your --max-time is %v", n.MaxTime, t.MaxTime)
	}
	if n.MaxMemory > t.MaxMemory {
		add("a step may use %s of memory, and your --max-memory is %s", explain.ExactSize(n.MaxMemory), explain.ExactSize(t.MaxMemory))
	}
	if slices.Contains(n.Kinds, contract.VM) && n.MinTier < t.MinTier {
		add("a VM runs at tier %d, and your --min-tier is %d", n.MinTier, t.MinTier)
	}
	for _, function := range slices.Sorted(maps.Keys(t.Gates)) {
		if n.Gates[function] < t.Gates[function] {
			add("the output of %s is no longer treated as that of tier %d", function, t.Gates[function])
		}
	}
	for _, kind := range beyond(n.Kinds, t.Kinds) {
		add("it has a new kind of task, %s", kind)
	}
	return append(found, t.lacks(n)...)
}

// lacks says what n would add to t that is neither in a shape nor a limit.
func (t Terms) lacks(n Terms) (found []string) {
	add := func(format string, args ...any) { found = append(found, fmt.Sprintf(format, args...)) }
	for _, r := range beyond(n.Relays, t.Relays) {
		add("it has a new relay in %s, from %s to %s", r.Function, r.From, r.To)
	}
	for _, s := range beyond(n.Secrets, t.Secrets) {
		add("it asks for a new secret, %s for %s", s.Name, s.Service)
	}
	for _, image := range beyond(n.Images, t.Images) {
		add("it needs a new image, %s", image)
	}
	for _, store := range beyond(n.Stores, t.Stores) {
		add("it has a new store, %s", store)
	}
	return found
}

// signerChange says how the key that signed an update, if any, falls outside t.
func (t Terms) signerChange(key string) []string {
	switch {
	case t.Signer == "" || key == t.Signer || key == anySigner:
		return nil
	case key == "":
		return []string{"it is not signed, and the one that you endorsed is, by " + t.Signer}
	}
	return []string{fmt.Sprintf("it is signed by another key, %s, and not by %s", key, t.Signer)}
}

func beyond[T comparable](wanted, allowed []T) []T {
	set := map[T]bool{}
	for _, member := range allowed {
		set[member] = true
	}
	return slices.DeleteFunc(slices.Clone(wanted), func(member T) bool { return set[member] })
}

// String sums the terms up in a line.
func (t Terms) String() string {
	words := []string{fmt.Sprintf("%v a call", t.MaxTime), explain.ExactSize(t.MaxMemory) + " a step"}
	for _, kind := range t.Kinds {
		if kind == contract.VM {
			words = append(words, fmt.Sprintf("VMs from tier %d", t.MinTier))
		} else {
			words = append(words, string(kind)+"s")
		}
	}
	count := func(n int, noun string) {
		if n > 0 {
			words = append(words, text.Count(n, noun))
		}
	}
	count(len(t.Relays), "relay")
	count(len(t.Secrets), "secret")
	count(len(t.Images), "image")
	count(len(t.Stores), "store")
	if t.Parallel {
		words = append(words, "parallel")
	}
	if t.Screen {
		words = append(words, "screened")
	}
	if t.Signer != "" {
		words = append(words, "signed by "+t.Signer)
	}
	return strings.Join(words, ", ")
}
