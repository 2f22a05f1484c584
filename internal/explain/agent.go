package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/policy"
)

// ForAgent states f's exposure. A model reads it as instructions, so the
// author gets no word in it but checked names: not even a service's path.
func ForAgent(a *flow.Analysis, f *flow.Function, unpadded bool) string {
	var b strings.Builder
	later := Later(a, f)
	if len(f.Exposures)+len(later) == 0 {
		b.WriteString("It has no network: the input reaches no outside service.\n")
	}
	for _, e := range f.Exposures {
		b.WriteString(origin(e))
		if len(e.Folded) == 0 {
			b.WriteString(" may be called, with none of the input.\n")
		} else {
			fmt.Fprintf(&b, " may get: %s.\n", agentList(e.Folded))
		}
	}
	for _, e := range later {
		fmt.Fprintf(&b, "Through a store, when another function calls it, %s may get: %s.\n", origin(e), agentList(e.Folded))
	}
	if len(f.Exposures)+len(later) > 0 && len(f.Private) > 0 {
		fmt.Fprintf(&b, "Reaches no service: %s.\n", strings.Join(f.Private, ", "))
	}
	var totals []Total
	for _, e := range slices.Concat(f.Exposures, later) {
		totals = append(totals, Total{URL: origin(e), Atoms: e.Atoms})
	}
	for _, caution := range Cautions(totals) {
		b.WriteString(caution + "\n")
	}
	for _, store := range f.Accounts {
		fmt.Fprintf(&b, "It uses a store on the caller's machine, which lasts between calls and may hold: %s.\n", cmp.Or(agentList(store.Folded), "nothing"))
	}
	if len(f.Relays) > 0 {
		b.WriteString("One service's response can be passed to another.\n")
	}
	if unpadded && len(f.TimingReveals()) > 0 {
		b.WriteString("Timing is open, so a service may infer more from when it is called.\n")
	}
	return b.String()
}

func origin(e flow.Exposure) string {
	s := fmt.Sprintf("%s://%s", e.Parsed.Scheme(), e.Parsed.Authority())
	if e.Parsed.Scheme() == policy.HTTP {
		s += " (readable in transit)"
	}
	return s
}

// agentList keeps plain paths as the input's schema has them. Views and stored atoms need words, which have commas.
func agentList(names []string) string {
	if slices.ContainsFunc(names, func(name string) bool { return flow.ParseAtom(name).Field != name }) {
		return strings.Join(Parts(names), "; ")
	}
	return strings.Join(names, ", ")
}
