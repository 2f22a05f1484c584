package receipt

import (
	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/seal"
)

// A Release is what came out through the screen or quarantine.
type Release struct {
	RunID      string     `json:"run_id"`
	Quarantine *Gate      `json:"quarantine,omitempty"`
	Screen     *Gate      `json:"screen,omitempty"`
	Label      string     `json:"label,omitempty"`
	Bound      string     `json:"bound,omitempty"`
	Released   []Released `json:"released"`
}

// A Gate is the program that examined the output, and the seal of its VM.
type Gate struct {
	Program     digest.Digest `json:"program"`
	Certificate []seal.Line   `json:"certificate"`
}

// Released is a file in released/.
type Released struct {
	Name   string `json:"name"`
	SHA256 string `json:"sha256"`
}

// Screened returns only the parts of r that a workload has no say in, and what
// was released. Whether a later step ran is up to the earlier ones, and whether
// quarantine ran, and on which image, is up to the output: their certificates are left out.
func (r *Receipt) Screened() *Receipt {
	public := &Receipt{Version: r.Version, Ref: r.Ref, Time: r.Time, Contract: r.Contract, Identity: r.Identity, Function: r.Function,
		FunctionIdentity: r.FunctionIdentity, Outcome: Withheld, Timing: r.Timing, Steps: make([]Step, len(r.Steps)), Services: map[string]Traffic{}}
	for i, step := range r.Steps {
		public.Steps[i] = Step{Name: step.Name, Outcome: Withheld, Padded: step.Padded}
	}
	if len(r.Steps) > 0 {
		public.Steps[0].Certificate = r.Steps[0].Certificate
	}
	if r.Release != nil {
		release := *r.Release
		release.Quarantine, public.Release = nil, &release
	}
	return public
}
