package app

import (
	"fmt"
	"path/filepath"
	"time"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/journal"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/runid"
	"example.com/cordon/internal/trust"
)

// Unlogged returns an App for a front that logs no run, and so needs no writable log.
func (a *App) Unlogged() *App {
	other := *a
	other.unlogged = true
	return &other
}

// CheckState finds out, before any work, that the log or one of these folders
// of the state could not be written.
func (a *App) CheckState(folders ...string) (err error) {
	if !a.unlogged {
		err = journal.Open(a.home).Check()
	}
	for _, name := range folders {
		if err == nil {
			err = writable(filepath.Join(a.home, name))
		}
	}
	if err != nil { // the machine's fault, whatever its class
		return fmt.Errorf("cannot write to the state folder: %s; set CORDON_HOME to a folder that you can write to", err.Error())
	}
	return nil
}

// LogRun adds a run to the log. A nil receipt is a run that never began.
func (a *App) LogRun(r *receipt.Receipt) error {
	if r == nil {
		return nil
	}
	if err := journal.Open(a.home).Append(journal.Entry{Time: r.Time, Event: "run", Contract: r.Contract, Identity: r.Identity, Receipt: r}); err != nil {
		return fmt.Errorf("the run is not in the log: %w", err)
	}
	return nil
}

// LogRunOrWarn is LogRun for a server, which carries on if the log cannot be written.
func (a *App) LogRunOrWarn(r *receipt.Receipt) {
	if err := a.LogRun(r); err != nil {
		a.log.notice("warning: %v", err)
	}
}

// logEndorsement precedes each change of endorsement. Nothing is allowed off
// the record, but a log that cannot be written does not stop a revocation.
func (a *App) logEndorsement(event trust.Event, e trust.Endorsement) error {
	err := journal.Open(a.home).Append(journal.Entry{Time: time.Now(), Event: string(event), Contract: e.Name, Identity: e.Identity})
	if err != nil && (event == trust.EventRevoke || event == trust.EventUnpin) {
		a.log.notice("warning: this change is not in the log: %v", err)
		return nil
	}
	return err
}

// ReadLog visits the log, oldest first, and returns its last hash. The error names any break in its chain.
func (a *App) ReadLog(visit func(journal.Entry)) (digest.Digest, error) {
	return journal.Open(a.home).Read(visit)
}

// LoggedReceipt returns the receipt of the one run whose name starts so, or of the "last" run.
func (a *App) LoggedReceipt(run string) (*receipt.Receipt, error) {
	prefix := run
	if run == runid.Last {
		prefix = ""
	}
	found, err := journal.Open(a.home).Find(prefix)
	if found == nil && err == nil {
		err = fault.Invalid("the log has no run %.40q; see cordon log", run)
	}
	return found, err
}
