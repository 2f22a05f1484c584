package cordon

import (
	"sync"

	"example.com/cordon/internal/event"
	"example.com/cordon/internal/host"
	"example.com/cordon/internal/journal"
	"example.com/cordon/internal/receipt"
)

// A witness gathers the details of a command for the log. It hears only what the
// caller is told, so the log can show nothing of a guest's that the caller could not see.
type witness struct {
	mu      sync.Mutex
	details journal.Details
}

// before returns a Sink that notes each denial, and passes every event on.
func (w *witness) before(next event.Sink) event.Sink {
	return func(e event.Event) {
		if origin := journal.DeniedName(e.Request); origin != "" {
			w.mu.Lock()
			w.details.Deny(origin)
			w.mu.Unlock()
		}
		next.Send(e)
	}
}

// keep stores the details of a run that has ended.
func (w *witness) keep(h *host.Host, r *receipt.Receipt) {
	if r.Release != nil { // such a VM has no channel to be denied on, and nothing of its own may pass the gate
		w.details.Denied = nil
	}
	if err := h.Journal.Keep(journal.RunOf(r), w.details); err != nil {
		h.Events.Notice("warning: the log will not show this run's command or denied names: %v", err)
	}
}
