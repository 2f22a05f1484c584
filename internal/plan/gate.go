package plan

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/release"
	"example.com/cordon/internal/sandbox/vm/machine"
)

// GateOptions are the caller's choices for the screen and quarantine.
type GateOptions struct {
	Patterns      []string // RE2 expressions that the screen also holds
	Screener      string   // the caller's own program, in place of Cordon's
	ScreenerImage string   // what it runs on; "" for the base image
	Label         string   // the ledger's key
	Caps          release.Caps
	Timeout       time.Duration // for each gate's VM
}

const (
	defaultGateTimeout = 10 * time.Minute
	// GateMemory is the memory of a gate's VM.
	GateMemory = 512 << 20
)

// gate decides what stands between the output and the caller, and fills in that gate's defaults.
func (p *decided) gate() (err error) {
	var tiers []policy.Tier
	if p.Quarantine {
		tiers = append(tiers, policy.Untrusted)
	}
	for _, step := range p.Function.Order {
		tiers = append(tiers, step.Task.Tier)
	}
	p.Output = release.GateFor(p.Screen || p.Endorsed.Terms().Screen, tiers...)
	g, screens := &p.Gate, p.Output.Screens()
	switch {
	case !screens && (len(g.Patterns) > 0 || g.Screener != "" || g.ScreenerImage != "" || g.Label != "" || g.Caps != release.Caps{}):
		return fault.Invalid("patterns, a screener, a label and the caps on release do nothing without --screen; add it")
	case p.Output.Pass() != nil:
		return nil
	case screens && len(p.Function.Exposures) > 0:
		return fault.Refused("a screened run can have no services, and this one may reach %s", p.Function.Exposures[0].URL)
	case len(p.Function.Stores) > 0: // another call could return what it put, or time its gets
		return fault.Refused("behind %s a function can use no store, since that would be a way around it, and %s uses %q", p.Output, p.Function.Name, p.Function.Stores[0].Name)
	case p.Ungated != "":
		return fault.Invalid("behind %s, %s", p.Output, p.Ungated)
	case p.Out == "":
		return fault.Invalid("behind %s all output goes to a folder, stdout and stderr too: name one with --out", p.Output)
	case g.ScreenerImage != "" && g.Screener == "":
		return fault.Invalid("--screener-image needs --screener")
	case g.Timeout < 0:
		return fault.Invalid("--gate-timeout cannot be negative")
	}
	for _, pattern := range g.Patterns {
		if _, err := regexp.Compile(pattern); err != nil {
			return fault.Invalid("--screen-pattern: %w", err)
		}
		if pattern == "" || strings.ContainsAny(pattern, "\r\n") {
			return fault.Invalid(`--screen-pattern %q: it must be one line, and not empty; write \n for a line break`, pattern)
		}
	}
	g.Label, g.Timeout = cmp.Or(g.Label, release.DefaultLabel), cmp.Or(g.Timeout, defaultGateTimeout)
	g.Caps, err = g.Caps.OrDefault()
	return cmp.Or(err, release.CheckLabel(g.Label))
}

// GateHardware returns the machine in which a gate examines the output. It has no stream.
func (p Plan) GateHardware(dataDisks int) machine.Hardware {
	hardware := machine.Hardware{Screened: p.Output.Screens(), Memory: GateMemory, CPUs: 1, DataDisks: dataDisks}
	if p.Output.Quarantines() {
		hardware.Tier = policy.Untrusted
	}
	return hardware
}
