package explain

import (
	"fmt"
	"strings"

	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/policy"
)

// ForAgent states f's exposure. A model reads it as instructions, so the
// author gets no word in it but checked names: not even a service's path.
func ForAgent(f *flow.Function, unpadded bool) string {
	var b strings.Builder
	if len(f.Exposures) == 0 {
		b.WriteString("It has no network: the input reaches no outside service.\n")
	}
	for _, e := range f.Exposures {
		fmt.Fprintf(&b, "%s://%s", e.Parsed.Scheme(), e.Parsed.Authority())
		if e.Parsed.Scheme() == policy.HTTP {
			b.WriteString(" (readable in transit)")
		}
		if len(e.Folded) == 0 {
			b.WriteString(" may be called, with none of the input.\n")
		} else {
			fmt.Fprintf(&b, " may get: %s.\n", strings.Join(e.Folded, ", "))
		}
	}
	if len(f.Exposures) > 0 && len(f.Private) > 0 {
		fmt.Fprintf(&b, "Reaches no service: %s.\n", strings.Join(f.Private, ", "))
	}
	if len(f.Relays) > 0 {
		b.WriteString("One service's response can be passed to another.\n")
	}
	if unpadded && len(f.TimingReveals()) > 0 {
		b.WriteString("Timing is open, so a service may infer more from when it is called.\n")
	}
	return b.String()
}
