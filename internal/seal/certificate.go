// Package seal compares the sandbox that was planned with the one that the
// host found, and certifies it only if they match exactly. It does no I/O.
package seal

import (
	"fmt"
	"slices"
	"strings"

	"example.com/cordon/internal/fault"
)

// A Basis says how the host knows a claim.
type Basis string

// The bases. What a sandbox reports of itself is never Measured.
const (
	Measured Basis = "measured"
	Assumed  Basis = "assumed"
)

// A Line is one claim of a certificate. It holds no text that a task chose.
type Line struct {
	Claim  string `json:"claim"`
	Basis  Basis  `json:"basis"`
	Detail string `json:"detail"` // what was found, or why it is only assumed
}

// A Certificate is the proof that one sandbox was as planned. Only this
// package's checks make one; the zero value covers nothing.
type Certificate struct {
	pid   int
	vm    string // in place of a process, the id that Hyper-V gave it
	lines []Line
}

// Lines returns the certificate's claims. A nil certificate has none.
func (c *Certificate) Lines() []Line {
	if c == nil {
		return nil
	}
	return slices.Clone(c.lines)
}

// Covers reports whether c was made for the sandbox with this process ID.
func (c *Certificate) Covers(pid int) bool { return c != nil && c.pid != 0 && c.pid == pid }

// CoversVM reports whether c was made for the Hyper-V machine with this id.
func (c *Certificate) CoversVM(id string) bool { return c != nil && c.vm != "" && c.vm == id }

// An audit collects the claims that hold, and every drift from the plan.
type audit struct {
	lines  []Line
	drifts []string
}

// require records a drift unless ok.
func (a *audit) require(ok bool, format string, args ...any) {
	if drift := fmt.Sprintf(format, args...); !ok && !slices.Contains(a.drifts, drift) {
		a.drifts = append(a.drifts, drift)
	}
}

func (a *audit) claim(basis Basis, claim, detail string) {
	a.lines = append(a.lines, Line{claim, basis, detail})
}

func (a *audit) err() error {
	if len(a.drifts) == 0 {
		return nil
	}
	return fault.Seal.Errorf("%w", fault.Refused("the sandbox is not as planned: %s", strings.Join(a.drifts, "; ")))
}
