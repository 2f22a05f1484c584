package app

import (
	"cmp"
	"context"
	"regexp"
	"strings"
	"time"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/flow"
	"example.com/cordon/internal/policy"
	"example.com/cordon/internal/release"
)

// GateOptions are the caller's choices for what may come out of a run.
type GateOptions struct {
	Screen        bool
	Patterns      []string // RE2 expressions that the screen also holds
	Screener      string   // the caller's own program, in place of Cordon's
	ScreenerImage string   // what it runs on; "" for the base image
	Label         string   // the ledger's key
	Caps          release.Caps
	Timeout       time.Duration // for each gate's VM; 0 for the default

	// Yes releases tier 3's output. Otherwise Confirm is asked, and without either it is held.
	Yes     bool
	Confirm func(ctx context.Context, question string) bool
}

const defaultGateTimeout = 10 * time.Minute

// A gate is what stands between a function's output and its caller.
type gate struct {
	GateOptions
	quarantine bool
	confirm    bool // a step is presumed hostile
}

// newGate returns nil for a function whose output is copied as it is.
func newGate(f *flow.Function, opts CallOptions, endorsedScreen bool) (*gate, error) {
	g := &gate{GateOptions: opts.Gate}
	g.Screen = g.Screen || endorsedScreen
	for _, s := range f.Order {
		g.quarantine = g.quarantine || s.Task.Tier.Quarantined()
		g.confirm = g.confirm || s.Task.Tier == policy.Hostile
	}
	switch {
	case !g.Screen && (len(g.Patterns) > 0 || g.Screener != "" || g.ScreenerImage != "" || g.Label != "" || g.Caps != release.Caps{}):
		return nil, fault.Invalid("patterns, a screener, a label and the caps on release do nothing without --screen; add it")
	case !g.Screen && !g.quarantine:
		return nil, nil
	case g.Screen && len(f.Exposures) > 0:
		return nil, fault.Refused("a screened run can have no services, and this one may reach %s", f.Exposures[0].URL)
	case opts.Out == "":
		return nil, fault.Invalid("behind %s all output goes to a folder, stdout and stderr too: name one with --out", g.name())
	}
	if err := g.complete(); err != nil {
		return nil, err
	}
	return g, release.CheckFree(opts.Out)
}

// complete checks the options, and fills in their defaults.
func (g *gate) complete() (err error) {
	for _, pattern := range g.Patterns {
		if _, err := regexp.Compile(pattern); err != nil {
			return fault.Invalid("--screen-pattern: %w", err)
		}
		if pattern == "" || strings.ContainsAny(pattern, "\r\n") {
			return fault.Invalid(`--screen-pattern %q: it must be one line, and not empty; write \n for a line break`, pattern)
		}
	}
	switch {
	case g.ScreenerImage != "" && g.Screener == "":
		return fault.Invalid("--screener-image needs --screener")
	case g.Timeout < 0:
		return fault.Invalid("--gate-timeout cannot be negative")
	}
	g.Label, g.Timeout = cmp.Or(g.Label, release.DefaultLabel), cmp.Or(g.Timeout, defaultGateTimeout)
	if g.Caps, err = g.Caps.OrDefault(); err != nil {
		return err
	}
	return release.CheckLabel(g.Label)
}

func (g *gate) screens() bool { return g != nil && g.Screen }

func (g *gate) name() string {
	if g.Screen {
		return "the screen"
	}
	return "quarantine"
}

// admits refuses the parts of a command that would go around the gate.
func (g *gate) admits(cmd *command) error {
	var flag string
	switch {
	case cmd.Terminal != nil:
		flag = "-t"
	case cmd.Stdin != nil:
		flag = "-i"
	case cmd.Work != "":
		flag = "--work"
	case cmd.SaveImage != "":
		flag = "--save-image"
	default:
		return nil
	}
	return fault.Invalid("%s cannot be used behind %s, where files go in by --in and come out by --out, and nothing else does", flag, g.name())
}

// Gated reports whether the command's output will go through a gate, and so has no streams.
func (o RunOptions) Gated() bool {
	return o.Gate.Screen || o.Tier != nil && policy.Tier(*o.Tier).Quarantined()
}

// Gated reports whether calls return no result, since it goes through a gate to the output folder.
func (c *Caller) Gated() bool { return c.gate != nil }
