package app

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/release"
	"example.com/cordon/internal/text"
)

// shown is how many files or attempts are listed on the terminal.
const shown = 20

func (p *passage) confirmed(ctx context.Context) bool {
	if !p.confirm {
		return true
	}
	switch attempts := p.folder.Attempts; {
	case p.Screen:
		p.say.notice("the guest's own, unverified account of its network attempts is in %s", p.folder.AuditPath())
	case len(attempts) == 0:
		p.say.notice("the guest's own, unverified account lists no network attempt, or it left none")
	default:
		p.say.notice("by the guest's own, unverified account, it made %s:", text.Count(len(attempts), "network attempt"))
		for _, attempt := range attempts[:min(shown, len(attempts))] {
			p.say.line("[guest]", fmt.Sprintf("%.300s", attempt))
		}
		if len(attempts) > shown {
			p.say.notice("the rest are in %s", p.folder.AuditPath())
		}
	}
	p.say.flush()
	if p.Yes || p.Confirm != nil && p.Confirm(ctx, "This output comes from code that is presumed hostile. Release what passed the gate?") {
		return true
	}
	p.say.notice("all output is held, since tier 3 needs your confirmation or --yes")
	return false
}

// summarize tells the caller what came out. Under the screen, that is no more than the report says.
func (p *passage) summarize(record *receipt.Release) {
	o := p.folder
	if !p.Screen {
		rebuilt := map[string]bool{}
		for _, f := range o.Files {
			rebuilt[f.RebuiltFrom] = true
		}
		files := slices.DeleteFunc(slices.Clone(o.Files), func(f release.File) bool { return rebuilt[f.Name] })
		for _, f := range files[:min(shown, len(files))] {
			if f.Released != "" {
				p.say.notice("%.200q is rebuilt as %s", f.Origin, filepath.Join(o.Dir, release.ReleasedDir, f.Released))
			} else {
				p.say.notice("%.200q is held: %s", f.Origin, f.Held)
			}
		}
	}
	if p.screener.compares {
		p.say.notice("the screen compares output only with input that is text; cordon release names any other, and each released file's origin")
	}
	p.say.notice("released %s to %s; for anything held, see cordon release %s",
		text.Count(len(record.Released), "file"), filepath.Join(o.Dir, release.ReleasedDir), o.RunID)
}
