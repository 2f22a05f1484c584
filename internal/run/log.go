package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"example.com/cordon/internal/contract"
	"example.com/cordon/internal/engine"
	"example.com/cordon/internal/journal"
	"example.com/cordon/internal/receipt"
)

// ErrUnlogged is in the error of work that succeeded, and whose receipt could not be added to the log.
var ErrUnlogged = errors.New("the run is not in the log")

// exposure returns what each service could learn, and where that really goes.
func (x *execution) exposure() (all []receipt.Exposure) {
	f, reveals := x.plan.Function, x.timingReveals()
	for _, service := range f.Exposures {
		e := x.Network.Survey(service.Parsed)
		e.Atoms, e.TimingReveals = service.Folded, reveals[service.URL]
		for _, relay := range f.Relays {
			if relay[1] == service.URL {
				e.RelayedFrom = append(e.RelayedFrom, relay[0])
			}
		}
		all = append(all, e)
	}
	return all
}

// accounts returns what each store that the function uses may hold.
func (x *execution) accounts() (all []receipt.Store) {
	f, reveals := x.plan.Function, x.timingReveals()
	for _, s := range f.Accounts {
		puts := slices.ContainsFunc(f.Steps, func(n *contract.Node) bool { return n.Store == s.NamedStore && n.Task.Kind == contract.Put })
		all = append(all, receipt.Store{Store: s.Name, Puts: puts, Atoms: s.Folded, TimingReveals: reveals["store:"+s.Name], RelayedFrom: s.Account.Sources})
	}
	return all
}

func (x *execution) timingReveals() map[string][]string {
	if x.plan.Timing != engine.Open {
		return nil
	}
	return x.plan.Function.TimingReveals()
}

// logIntent makes the run's first entry durable. Nothing is sent off the record.
func (x *execution) logIntent(context.Context) error {
	if !x.Log && !x.plan.Endorsed.MustLog() {
		return nil
	}
	contract := x.plan.Endorsed.Analysis().Contract
	e := journal.Entry{Time: time.Now(), Event: journal.Begin, Contract: contract.Name(), Identity: contract.Identity(),
		Sandbox: x.sandbox, Run: x.id, Ref: x.ref, Intent: &journal.Intent{Function: x.plan.Function.Name, Exposure: x.exposure(), Stores: x.accounts()}}
	if x.sandbox != "" {
		e.Event = journal.Start
	}
	done, err := x.Host.Journal.Begin(e)
	if err != nil { // the machine's fault, whatever its class
		return fmt.Errorf("nothing was run, since the log cannot be written: %s", err.Error())
	}
	x.begun = true
	x.onClose(done)
	if x.onBegun != nil {
		x.onBegun(x.id)
	}
	return nil
}

// logTurnedAway ends the entry of a run that reached no step. If that fails too, the run shows as having no outcome.
func (x *execution) logTurnedAway() {
	if x.begun {
		_ = x.Host.Journal.Append(journal.Entry{Time: time.Now(), Event: journal.TurnedAway, Run: x.id})
	}
}

// log adds the receipt to the log. It returns the work's failure, or else its own.
func (x *execution) log(failure error) error {
	if !x.begun {
		return failure
	}
	r := x.record
	err := x.Host.Journal.Append(journal.Entry{Time: r.Time, Event: "run", Contract: r.Contract, Identity: r.Identity, Receipt: r})
	switch {
	case err == nil:
	case failure == nil:
		return fmt.Errorf("%w: %w", ErrUnlogged, err)
	default:
		x.say.Notice("warning: %v: %v", ErrUnlogged, err)
	}
	return failure
}
