package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"syscall"
	"time"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/release"
	"example.com/cordon/internal/text"
)

// A passage takes the output of one call through its gate.
type passage struct {
	*gate
	call    *call
	host    *hypervisor
	out     string
	say     *logger // the caller's. Under the screen, the call's own log goes to notices.
	notices capped
	policy  release.Policy
	folder  *release.Folder // once it is claimed

	screener, converter gateProgram
	arguments           []byte // a function's JSON input

	mu   sync.Mutex
	logs map[string]*capped // by step
}

func (c *Caller) newPassage(this *call) *passage {
	return newPassage(c.gate, this, c.host, c.opts.Out)
}

func newPassage(g *gate, c *call, host *hypervisor, out string) *passage {
	p := &passage{gate: g, call: c, host: host, out: out, say: c.log, logs: map[string]*capped{},
		policy: release.Policy{Quarantine: g.quarantine, Screen: g.Screen, Caps: g.Caps}}
	if c.passage = p; g.Screen {
		c.log = &logger{w: &p.notices}
		c.filter.Notice = c.log.notice
	}
	return p
}

// open is the last thing before the first step: it readies the gates, claims the folder and debits the ledger.
func (p *passage) open(ctx context.Context) (err error) {
	if p == nil {
		return nil
	}
	if err := p.prepareGates(ctx); err != nil {
		return err
	}
	if p.folder, err = release.Claim(p.out, p.call.id(), time.Now()); err != nil {
		return err
	}
	if p.folder.Quarantined, p.folder.Screened = p.quarantine, p.Screen; !p.Screen {
		return nil
	}
	number, err := release.Debit(p.call.app.home, p.Label, p.Caps.Runs, time.Now())
	if err != nil {
		return err
	}
	if p.policy.Debited = number > 0; p.policy.Debited {
		p.say.notice("screened run %d of %d today, for the label %q", number, p.Caps.Runs, p.Label)
	} else {
		p.say.notice("warning: all output will be held: the label %q has had its %s today (--max-releases-per-day)", p.Label, text.Count(p.Caps.Runs, "run"))
	}
	p.say.notice("the screen catches accidents; code that hides data in clean-looking files can still release %s", p.Caps.Bound())
	return nil
}

// abandon ends a passage whose workload never ran.
func (p *passage) abandon() {
	if p.folder != nil {
		p.folder.Abandon()
	}
}

// logOf returns where a step's task writes its log.
func (p *passage) logOf(step string) io.Writer {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.logs[step] == nil {
		p.logs[step] = new(capped)
	}
	return p.logs[step]
}

// noteAttempts keeps a guest's account of what it tried to reach.
func (p *passage) noteAttempts(attempts []string) {
	const most = 1000
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, attempt := range attempts[:min(len(attempts), most-len(p.folder.Attempts))] {
		p.folder.Attempts = append(p.folder.Attempts, text.Escape(attempt))
	}
}

// finish takes what is held through the gates, and returns the receipt that the
// caller may see. failure is the workload's, and lost the host's in holding its output.
func (p *passage) finish(ctx context.Context, r *receipt.Receipt, failure, lost error) (*receipt.Receipt, error) {
	o := p.folder
	r.Release = &receipt.Release{RunID: o.RunID, Released: []receipt.Released{}}
	if p.Screen {
		r.Release.Label, r.Release.Bound = p.Label, p.Caps.Bound()
	}
	if o.Receipt = r; failure != nil {
		o.Error = failure.Error()
	}
	err := errors.Join(lost, o.SaveAudit(), o.Record(p.call.app.home))
	if err == nil {
		err = p.pass(ctx, r.Release)
	}
	if err != nil {
		p.holdAll("the gate did not finish")
	}
	unsaved := p.saveAudit(err)
	if err = errors.Join(err, unsaved); err == nil {
		p.summarize(r.Release)
	}
	if !p.Screen {
		return r, err
	}
	if ctx.Err() != nil {
		err = fault.Failed("the run was cancelled: %w", ctx.Err())
	} else if errno, ok := errors.AsType[syscall.Errno](unsaved); ok { // the system's own words
		err = fmt.Errorf("the screen could not finish, nor write %s: %w", o.AuditPath(), errno)
	} else if err != nil { // its words may depend on the output
		err = fmt.Errorf("the screen could not finish; see %s", o.AuditPath())
	}
	return r.Screened(), err
}

func (p *passage) saveAudit(problem error) error {
	for line := range strings.Lines(string(p.notices.bytes())) {
		p.folder.Notices = append(p.folder.Notices, strings.TrimPrefix(strings.TrimSpace(line), "cordon: "))
	}
	if problem != nil {
		p.folder.Notices = append(p.folder.Notices, "the gate did not finish: "+text.Escape(problem.Error()))
	}
	return p.folder.SaveAudit()
}

func (p *passage) pass(ctx context.Context, record *receipt.Release) (err error) {
	if p.quarantine {
		if record.Quarantine, err = p.rebuild(ctx); err != nil {
			return err
		}
	}
	var verdicts []byte
	if p.Screen {
		if verdicts, record.Screen, err = p.screen(ctx); err != nil {
			return err
		}
	}
	if p.policy.Confirmed = p.confirmed(ctx); ctx.Err() != nil {
		return ctx.Err()
	}
	released, err := p.folder.Publish(p.policy, verdicts)
	record.Released = append(record.Released, released...)
	return err
}

// holdAll gives a reason to each file that has no fate yet.
func (p *passage) holdAll(reason string) {
	for i, f := range p.folder.Files {
		if f.Released == "" {
			p.folder.Files[i].Held = cmp.Or(p.policy.Excludes(f), reason)
		}
	}
}
