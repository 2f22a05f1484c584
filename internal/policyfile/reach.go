package policyfile

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/text"
	"example.com/cordon/internal/view"
)

// A reach is what each service of a contract is sent, over all its functions and calls, and who can pass that on.
type reach map[string]*service // by URL

type service struct {
	at      policy.Service
	sent    map[flow.Atom]string // with how, as in "in quote"
	relays  []*service           // whose responses can reach it
	targets []policy.Service     // of the routes that take its requests off this machine

	forms      map[string][]view.View // of each field in sent
	redactions map[flow.Atom]bool     // in sent, stored or not
}

func newReach(a *flow.Analysis) reach {
	r := reach{}
	for _, f := range a.Functions {
		for _, e := range f.Exposures {
			if r[e.URL] == nil {
				r[e.URL] = &service{at: e.Parsed, sent: map[flow.Atom]string{}, forms: map[string][]view.View{}, redactions: map[flow.Atom]bool{}}
			}
			r[e.URL].send(e.Atoms, "in "+f.Name)
		}
	}
	for _, f := range a.Functions {
		for _, relay := range f.Relays {
			r[relay[1]].relays = append(r[relay[1]].relays, r[relay[0]])
		}
	}
	return r
}

func (s *service) send(atoms []string, how string) {
	for _, name := range atoms {
		if atom := flow.ParseAtom(name); s.sent[atom] == "" {
			s.sent[atom], s.forms[atom.Field] = how, append(s.forms[atom.Field], atom.View)
			for range atom.View.Paths() {
				s.redactions[flow.Atom{Field: atom.Field, View: atom.View}] = true
			}
		}
	}
}

// openTiming adds what f's steps can signal when their time is not hidden.
func (r reach) openTiming(f *flow.Function) {
	reveals := f.TimingReveals()
	for _, observer := range slices.Sorted(maps.Keys(reveals)) {
		for url, s := range r {
			// The time of a put shows to any service that learns whether f was called.
			if url == observer || r[observer] == nil && s.sent[flow.Atom{StoredBy: f.Name, Field: flow.Called}] != "" {
				s.send(reveals[observer], "under --timing open")
			}
		}
	}
}

// route adds where the caller's routes really send c's requests. Loopback is the caller's own machine.
func (r reach) route(c Call) {
	for _, e := range c.Function.Exposures {
		survey, _ := c.Network.Survey(e.Parsed) // egress.New refuses what that cannot read
		for _, d := range survey.SentTo {
			target, _ := policy.ParseService(d.URL) // or the zero Service, which no class allows
			if addr, _ := target.Addr(); d.Route != "" && !addr.IsLoopback() && target.Host() != "localhost" {
				r[e.URL].targets = append(r[e.URL].targets, target)
			}
		}
	}
}

// host returns the services that may be at s's host, at any path. s is among them.
func (s *service) host(all []*service) []*service {
	return slices.DeleteFunc(slices.Clone(all), func(other *service) bool { return !s.at.SharesHost(other.at) })
}

// sources returns found, and then each service whose knowledge can come to them by any chain of relays.
// A service remembers, and so may answer with what any function sent to any path of its host.
func sources(all []*service, found ...*service) []*service {
	seen, relaying := map[*service]bool{}, map[*service]bool{}
	for i := 0; i < len(found); i++ {
		for _, from := range found[i].relays {
			if relaying[from] {
				continue
			}
			relaying[from] = true
			for _, other := range from.host(all) {
				if !seen[other] {
					found, seen[other] = append(found, other), true
				}
			}
		}
	}
	return found
}

// compared returns the redactions that some of pool are sent, of texts that some are also sent in another form.
func compared(pool []*service) map[flow.Atom]bool {
	found := map[flow.Atom]bool{}
	for _, s := range pool {
		maps.Copy(found, s.redactions)
	}
	maps.DeleteFunc(found, func(atom flow.Atom, _ bool) bool {
		return !slices.ContainsFunc(pool, func(s *service) bool {
			return slices.ContainsFunc(s.forms[atom.Field], func(v view.View) bool { return v != atom.View })
		})
	})
	return found
}

// check has a breach for each class and each place that may get more of it than the class allows.
func (f *file) check(r reach) (found Breaches) {
	var all []*service
	for _, url := range slices.Sorted(maps.Keys(r)) {
		all = append(all, r[url])
	}
	held := map[*class]map[*service]holding{}
	for _, c := range f.classes {
		held[c] = map[*service]holding{}
	}
	for _, s := range all {
		undone := compared(sources(all, s.host(all)...))
		for _, c := range f.classes {
			held[c][s] = s.holding(func(field string) bool { return f.has(c, field) }, undone)
		}
	}
	for _, s := range all {
		from := sources(all, s)
		for _, c := range f.classes {
			for i, to := range append([]policy.Service{s.at}, s.targets...) {
				what := c.excess(to, from, held[c])
				if what != "" && i > 0 {
					what += fmt.Sprintf(", by a --route from %s", s.at)
				}
				if what != "" {
					found = append(found, f.breach(c.rule, "%s may get %s", to, what))
				}
			}
		}
	}
	return found
}

// excess says what of c the first of from to hold too much would give to, or is "".
func (c *class) excess(to policy.Service, from []*service, held map[*service]holding) string {
	const most = 5
	for i, source := range from {
		var atoms []string
		for v, these := range held[source] {
			if !c.allows(to, v) {
				atoms = append(atoms, these...)
			}
		}
		if atoms == nil {
			continue
		}
		if slices.Sort(atoms); len(atoms) > most {
			atoms = append(atoms[:most], fmt.Sprint(len(atoms)-most, " more"))
		}
		if i > 0 {
			return fmt.Sprintf("what %s gets, by a relay: %s", source.at, text.List(atoms))
		}
		return text.List(atoms)
	}
	return ""
}

// A holding is what a service is sent of one class, in words, by view.
type holding map[view.View][]string

// holding returns that of one class. undone are the redactions that s could compare with another form of their text.
func (s *service) holding(inClass func(field string) bool, undone map[flow.Atom]bool) holding {
	onTheWay := map[string]bool{}
	for atom := range s.sent {
		if !atom.View.Whole() && inClass(atom.Field) {
			for i, char := range atom.Field {
				if char == '.' || char == '[' {
					onTheWay[atom.Field[:i]] = true
				}
			}
		}
	}
	h := holding{}
	for atom, how := range s.sent {
		// A view in a list or a case cannot be sent without that length or case, so it stands for them.
		// It does not stand for a leaf that another function has under the same name.
		part, _, marker := strings.Cut(atom.Field, "#")
		if atom.Field != flow.Called && inClass(atom.Field) && (!marker || !onTheWay[part]) {
			h[atom.View] = append(h[atom.View], fmt.Sprintf("%s (%s)", atom, how))
		}
	}
	for atom := range undone {
		for _, hidden := range atom.View.Paths() {
			if inClass(hidden) {
				h[view.View{}] = append(h[view.View{}], fmt.Sprintf("words of %s (by comparing two forms of %s)", hidden, atom.Field))
				break
			}
		}
	}
	return h
}
