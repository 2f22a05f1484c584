// Package event is all that a user should see while Cordon works, apart from results and errors.
package event

import (
	"fmt"
	"sync/atomic"
	"time"

	"example.com/cordon/internal/text"
)

// A Kind says what an Event is about.
type Kind string

// The kinds.
const (
	Notice   Kind = "notice"   // something that may need attention
	Routine  Kind = "routine"  // progress or advice, which a quiet front end leaves out
	Output   Kind = "output"   // a line of a task's log
	Denial   Kind = "denial"   // a request that was not allowed
	Wait     Kind = "wait"     // a padded step is waiting out its slot
	Progress Kind = "progress" // a batch has read or written more rows, or a step of it has done more
)

// An Event is one thing to show. Its text may be a task's: only String is safe to display.
type Event struct {
	Kind Kind
	Step string // if it is about one
	Text string

	Request, Allow string        // of a denial: what was asked, and any service that would have allowed it
	Wait           time.Duration // of a wait
	Done, Total    int           // of progress, in rows; there is no Total while they are read
}

func (e Event) String() string {
	s := e.Text
	switch e.Kind {
	case Output:
		return "[" + e.Step + "] " + text.EscapeLines(s)
	case Denial:
		s = fmt.Sprintf("step %q: %s", e.Step, s)
	case Wait:
		s = fmt.Sprintf("waiting %v to hide how long step %q took", e.Wait.Round(10*time.Millisecond), e.Step)
	case Progress:
		s = fmt.Sprintf("step %q: %d of %d rows", e.Step, e.Done, e.Total)
		if e.Step == "" && e.Total == 0 {
			s = "read " + text.Count(e.Done, "row")
		} else if e.Step == "" {
			s = fmt.Sprintf("wrote %d of %d rows", e.Done, e.Total)
		}
	}
	return "cordon: " + text.Escape(s)
}

// A Sink takes events, from any goroutine. A nil Sink drops them.
type Sink func(Event)

// Send passes e on.
func (s Sink) Send(e Event) {
	if s != nil {
		s(e)
	}
}

// Notice sends an event of that kind.
func (s Sink) Notice(format string, args ...any) {
	s.Send(Event{Kind: Notice, Text: fmt.Sprintf(format, args...)})
}

// Routine sends an event of that kind.
func (s Sink) Routine(format string, args ...any) {
	s.Send(Event{Kind: Routine, Text: fmt.Sprintf(format, args...)})
}

// Spool returns a Sink that passes events on in order and never waits for s, and
// the way to wait until they are passed on. A task could otherwise fill a slow
// terminal, and so delay the end of its slot. The caps on each step's log bound what waits.
func (s Sink) Spool() (spooled Sink, flush func()) {
	if s == nil {
		return nil, func() {}
	}
	var last atomic.Pointer[chan struct{}] // closed once the latest event is passed on
	wait := func(before *chan struct{}) {
		if before != nil {
			<-*before
		}
	}
	return func(e Event) {
		sent := make(chan struct{})
		before := last.Swap(&sent)
		go func() {
			defer close(sent)
			wait(before)
			s(e)
		}()
	}, func() { wait(last.Load()) }
}
