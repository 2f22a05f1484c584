// Package cordon runs code you do not trust on data you care about.
//
// Open a bundle, Inspect it to see which parts of the input can reach which
// service, Endorse it by its identity, then Prepare a function and Call it.
// Run runs a Linux command in a sealed VM, and a Sandbox is such a VM that lasts. Tasks run in cordon-wasm and
// cordon-guest, separate programs that must be installed.
package cordon

import (
	"context"
	"fmt"
	"io"
	"sync"

	"example.com/cordon/internal/event"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/journal"
	"example.com/cordon/internal/keeper"
	"example.com/cordon/internal/receipt"
	"example.com/cordon/internal/run"
)

// The classes of error, for errors.Is. An error in none of them is the
// machine's, such as a full disk. An error's text may quote a task or an
// author: escape it before display.
var (
	ErrFailed  = fault.ErrFailed  // the function ran, and failed
	ErrInvalid = fault.ErrInvalid // bad input, options or file
	ErrRefused = fault.ErrRefused // by the endorsement, the policy, the binding, the seal or the deadline
)

// Errors of the machine's that a caller may want to tell apart.
var (
	ErrTimedOut = run.ErrTimedOut   // a Command passed its Timeout
	ErrStopped  = keeper.ErrStopped // a Sandbox is not running
	ErrUnlogged = run.ErrUnlogged   // the work succeeded and has its result, but see Config.Journal
)

// A StepError is the error, for errors.As, of a call that failed because a step did. It has
// that Step, the Service that last answered it and with what Status, and whether a Retry could help.
// Behind the screen there is none.
type StepError = fault.StepError

// Config says where Cordon keeps things. The zero Config shares endorsements
// with the cordon command.
type Config struct {
	// Home holds endorsements. The default is $CORDON_HOME, or cordon in the user's configuration folder
	// (on Windows, %LocalAppData%\cordon\home).
	Home string
	// Cache holds what can be rebuilt. The default is $CORDON_CACHE, or cordon in the user's cache folder
	// (on Windows, %LocalAppData%\cordon\cache).
	Cache string
	// Bin holds cordon-wasm and, for a Sandbox, cordon. The default is the folder of this program, and then $PATH.
	Bin string
	// Log gets tasks' logs, denials and notices, as lines that are safe to display. The default drops them.
	Log io.Writer
	// Events, if set, gets the same in Log's place, and a batch's progress. It may be called from any goroutine.
	Events func(Event)
	// Journal adds each run to the log that cordon log shows: before its first step, what it can
	// send where, and afterwards its receipt. If the first cannot be written, nothing runs.
	// For a Command, its Image, Args and denied names are kept beside the log.
	// A policy with log = true has every run logged, whatever this says.
	Journal bool
}

// An Event is something that a user should see. Its Kind is "notice", "routine", "output" (a
// line of a task's log), "denial", "wait" or "progress". Only its String is safe to display.
type Event = event.Event

func (cfg Config) host() (*host.Host, error) {
	events := cfg.Events
	if events == nil && cfg.Log != nil {
		var mu sync.Mutex
		events = func(e Event) {
			if mu.Lock(); e.Kind != event.Progress {
				fmt.Fprintln(cfg.Log, e)
			}
			mu.Unlock()
		}
	}
	return host.Open(host.Config{Home: cfg.Home, Cache: cfg.Cache, Bin: cfg.Bin}, events)
}

// WithRef returns a context whose runs have ref, the caller's own reference, such as an
// order's number, in the log and in their receipts. No task sees it. A ref of more than
// 256 bytes, or that is not one line of plain text, makes a run ErrInvalid before any step.
func WithRef(ctx context.Context, ref string) context.Context { return run.WithRef(ctx, ref) }

// A Receipt records a call: the identities, each step's outcome and
// certificate, and the traffic to each service. It holds nothing of the input,
// though its outcomes and byte counts can hint at it.
type Receipt struct{ record *receipt.Receipt }

// Run returns the name of the run, as cordon log takes it.
func (r *Receipt) Run() string { return journal.RunOf(r.record) }

// MarshalJSON returns the receipt as cordon call --receipt writes it.
func (r *Receipt) MarshalJSON() ([]byte, error) { return r.record.Encode() }

func receiptOf(record *receipt.Receipt) *Receipt {
	if record == nil {
		return nil
	}
	return &Receipt{record}
}
