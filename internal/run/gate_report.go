package run

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"example.com/cordon/internal/event"
	"example.com/cordon/internal/release"
	"example.com/cordon/internal/text"
)

// shown is how many files or attempts are listed on the terminal.
const shown = 20

// confirm shows what the guest says that it tried to reach, and asks.
func (g *gate) confirm(ctx context.Context) bool {
	switch attempts := g.held.Attempts; {
	case g.plan.Output.Screens():
		g.say.Notice("the guest's own, unverified account of its network attempts is in %s", g.held.AuditPath())
	case len(attempts) == 0:
		g.say.Notice("the guest's own, unverified account lists no network attempt, or it left none")
	default:
		g.say.Notice("by the guest's own, unverified account, it made %s:", text.Count(len(attempts), "network attempt"))
		for _, attempt := range attempts[:min(shown, len(attempts))] {
			g.say.Send(event.Event{Kind: event.Output, Step: "guest", Text: fmt.Sprintf("%.300s", attempt)})
		}
		if len(attempts) > shown {
			g.say.Notice("the rest are in %s", g.held.AuditPath())
		}
	}
	g.lease.release() // no VM is left to run, and a person may take long
	g.flush()
	if g.Confirm != nil && g.Confirm(ctx, "This output comes from code that is presumed hostile. Release what passed the gate?") {
		return true
	}
	g.say.Notice("all output is held, since tier 3 needs your confirmation or --yes")
	return false
}

// summarize tells the caller what came out. Under the screen, that is no more than the report says.
func (g *gate) summarize() {
	o := g.held
	if !g.plan.Output.Screens() {
		rebuilt := map[string]bool{}
		for _, f := range o.Files {
			rebuilt[f.RebuiltFrom] = true
		}
		files := slices.DeleteFunc(slices.Clone(o.Files), func(f release.File) bool { return rebuilt[f.Name] })
		for _, f := range files[:min(shown, len(files))] {
			if f.Released != "" {
				g.say.Notice("%.200q is rebuilt as %s", f.Origin, filepath.Join(o.Dir, release.ReleasedDir, f.Released))
			} else {
				g.say.Notice("%.200q is held: %s", f.Origin, f.Held)
			}
		}
	}
	if g.screener.compares {
		g.say.Notice("the screen compares output only with input that is text; cordon release names any other, and each released file's origin")
	}
	g.say.Notice("released %s to %s; for anything held, see cordon release %s",
		text.Count(len(g.record.Release.Released), "file"), filepath.Join(o.Dir, release.ReleasedDir), o.RunID)
}
