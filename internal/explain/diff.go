package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/text"
)

// A Change is one difference between two contracts.
type Change struct {
	Topic    string `json:"topic"`
	Function string `json:"function,omitempty"`
	Text     string `json:"text"`
	// Widens is whether some service can now get or do what it could not, or a store keeps more.
	Widens  bool     `json:"widens"`
	Service string   `json:"service,omitempty"`
	Atoms   []string `json:"atoms,omitempty"`
}

// String returns the change as one line.
func (c Change) String() string {
	if c.Function == "" {
		return c.Text
	}
	return c.Function + ": " + c.Text
}

// Changes lists changes for a terminal, with a ! before each that widens.
func Changes(changes []Change) string {
	var b strings.Builder
	for _, c := range changes {
		mark := " "
		if c.Widens {
			mark = "!"
		}
		fmt.Fprintf(&b, "%s %-8s  %s\n", mark, c.Topic, text.Escape(c.String()))
	}
	return b.String()
}

// The topics of a change.
const (
	topicExposure = "exposure"
	topicStores   = "stores"
	topicAPI      = "api"
	topicServices = "services"
	topicRelays   = "relays"
	topicLimits   = "limits"
	topicCode     = "code"
	topicWords    = "words"
)

// Diff says how after differs from before, the weightiest topics first. It is
// empty exactly when they have one identity.
func Diff(before, after *flow.Analysis) []Change {
	d := &differ{changes: []Change{}}
	if was, now := before.Contract.Name(), after.Contract.Name(); was != now {
		d.add(Change{Topic: topicAPI}, "the contract is now named %s, not %s", now, was)
	}
	if was, now := before.Contract.Version(), after.Contract.Version(); was != now {
		d.add(Change{Topic: topicWords}, "the author's version is now %q, not %q", now, was)
	}
	if before.Contract.Description() != after.Contract.Description() {
		d.add(Change{Topic: topicWords}, "the author's description changed")
	}
	d.stores(before, after)
	pairs(before.Functions, after.Functions, func(f *flow.Function) string { return f.Name }, func(name string, was, now *flow.Function) {
		if d.function = name; was != nil && now != nil && was.Description != now.Description {
			d.add(Change{Topic: topicWords}, "the author's description changed")
		}
		switch {
		case now == nil:
			d.add(Change{Topic: topicAPI}, "the function is gone")
		case was == nil:
			d.add(Change{Topic: topicAPI}, "the function is new")
			d.services(&flow.Function{}, now)
		case was.Identity != now.Identity:
			d.api(was, now, Later(after, now))
			d.services(was, now)
			d.steps(was, now)
		}
	})
	if d.function = ""; len(d.changes) == 0 && before.Contract.Identity() != after.Contract.Identity() {
		d.add(Change{Topic: topicCode}, "only the author's names for tasks or services changed")
	}
	topics := []string{topicExposure, topicStores, topicAPI, topicServices, topicRelays, topicLimits, topicCode, topicWords}
	rank := func(c Change) int {
		if c.Widens {
			return 2 * slices.Index(topics, c.Topic)
		}
		return 2*slices.Index(topics, c.Topic) + 1
	}
	slices.SortStableFunc(d.changes, func(a, b Change) int { return cmp.Compare(rank(a), rank(b)) })
	return d.changes
}

type differ struct {
	function string
	changes  []Change
}

func (d *differ) add(c Change, format string, args ...any) {
	c.Function, c.Text = d.function, fmt.Sprintf(format, args...)
	d.changes = append(d.changes, c)
}

// pairs visits the members of two lists by key, in order. One that is absent is the zero value.
func pairs[T any](before, after []T, key func(T) string, visit func(key string, was, now T)) {
	both := map[string][2]T{}
	for side, list := range [][]T{before, after} {
		for _, member := range list {
			pair := both[key(member)]
			pair[side] = member
			both[key(member)] = pair
		}
	}
	for _, k := range slices.Sorted(maps.Keys(both)) {
		visit(k, both[k][0], both[k][1])
	}
}

// without returns the members of list that are not in sorted.
func without(list, sorted []string) []string {
	return slices.DeleteFunc(slices.Clone(list), func(s string) bool {
		_, found := slices.BinarySearch(sorted, s)
		return found
	})
}

func (d *differ) api(was, now *flow.Function, later []flow.Exposure) {
	if was.Type.Equal(now.Type) {
		return
	}
	start, shown := len(d.changes), map[string]bool{}
	for _, e := range slices.Concat(now.Exposures, later) {
		maps.Copy(shown, Shown(now, e))
	}
	pairs(Fields(was), Fields(now), func(f Field) string { return f.Atom }, func(atom string, was, field Field) {
		c := Change{Topic: topicAPI, Atoms: []string{atom}}
		switch {
		case was.Atom == "":
			d.add(c, "the input now has %s", Part(atom))
		case field.Atom == "":
			d.add(c, "the input no longer has %s", Part(atom))
		case was.Type != field.Type:
			// A bool that becomes a string keeps its name, and carries more.
			_, c.Widens = shown[atom]
			d.add(c, "%s is now %s, not %s", Part(atom), field.Type, was.Type)
		}
	})
	if len(d.changes) == start || !was.Type.Result.Equal(now.Type.Result) {
		d.add(Change{Topic: topicAPI}, "its type is now %s, not %s", now.Type, was.Type)
	}
}

// shortNames names each HTTPS service by its host, if no other service there could be meant.
func shortNames(exposures []flow.Exposure) map[string]string {
	names, first, shared := map[string]string{}, map[string]string{}, map[string]bool{}
	for _, e := range exposures {
		host := e.Parsed.Authority()
		first[host] = cmp.Or(first[host], e.URL)
		shared[host] = shared[host] || first[host] != e.URL
	}
	for _, e := range exposures {
		names[e.URL] = e.URL
		if host := e.Parsed.Authority(); e.Parsed.Scheme() == policy.HTTPS && !shared[host] {
			names[e.URL] = host
		}
	}
	return names
}

// atoms compares what a service gets or a store holds. What can be worked out from the old atoms is no gain.
func (d *differ) atoms(about Change, subject, verb string, was, now []string) {
	gained, lost := flow.Uncovered(was, now), flow.Uncovered(now, was)
	if c := about; len(gained) > 0 {
		c.Widens, c.Atoms = true, gained
		d.add(c, "%s now also %s %s", subject, verb, words(gained))
	}
	if about.Atoms = lost; len(lost) > 0 {
		instead := ""
		if less := without(without(now, was), gained); len(less) > 0 {
			instead = "; it still " + verb + " " + words(less)
		}
		d.add(about, "%s no longer %s %s%s", subject, verb, words(lost), instead)
	}
}

func (d *differ) services(before, after *flow.Function) {
	names := shortNames(slices.Concat(before.Exposures, after.Exposures))
	pairs(before.Exposures, after.Exposures, func(e flow.Exposure) string { return e.URL }, func(url string, was, now flow.Exposure) {
		name := names[url]
		switch {
		case now.URL == "":
			d.add(Change{Topic: topicExposure, Service: url, Atoms: was.Atoms}, "%s is no longer called", name)
			return
		case was.URL == "":
			d.add(Change{Topic: topicExposure, Widens: true, Service: url, Atoms: now.Atoms}, "%s is a new service, and gets %s",
				Service(now.Endpoint), cmp.Or(text.List(Parts(now.Folded)), "none of the input, but learns of the call"))
		default:
			d.atoms(Change{Topic: topicExposure, Service: url}, name, "gets", was.Atoms, now.Atoms)
			if !slices.Equal(was.Methods, now.Methods) {
				widens := len(was.Methods) > 0 && (len(now.Methods) == 0 || len(without(now.Methods, was.Methods)) > 0)
				d.add(Change{Topic: topicServices, Widens: widens, Service: url}, "%s may now be called with %s, where it was %s",
					name, cmp.Or(text.List(now.Methods), "any method"), cmp.Or(text.List(was.Methods), "any method"))
			}
		}
		if secrets := without(now.Secrets, was.Secrets); len(secrets) > 0 {
			d.add(Change{Topic: topicServices, Widens: true, Service: url}, "%s now needs your %s", name, text.List(secrets))
		}
		if secrets := without(was.Secrets, now.Secrets); len(secrets) > 0 {
			d.add(Change{Topic: topicServices, Service: url}, "%s no longer needs your %s", name, text.List(secrets))
		}
	})
	pairs(before.Relays, after.Relays, func(r [2]string) string { return strings.Join(r[:], " ") }, func(_ string, was, now [2]string) {
		if was[0] == "" {
			d.add(Change{Topic: topicRelays, Widens: true, Service: now[1]}, "what %s answers can now reach %s", cmp.Or(names[now[0]], now[0]), names[now[1]])
		} else if now[0] == "" {
			d.add(Change{Topic: topicRelays, Service: was[1]}, "what %s answers can no longer reach %s", cmp.Or(names[was[0]], was[0]), names[was[1]])
		}
	})
}
