// Package turns keeps the lanes of a call apart in time, so that they can overlap
// without sensing each other.
//
// Lanes take turns of a fixed length, on a timetable that depends only on their
// number and on when it began. A lane receives, computes and sends only at fixed
// points of its own turn, and that turn is never given to another.
package turns

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A turn, by the time since its start.
const (
	// At the start, what has arrived on the lane's connections is read.
	runAt     = 600 * time.Microsecond  // by now the host has decoded it, and tasks wake
	pauseAt   = 4300 * time.Microsecond // tasks that are still computing are stopped
	connectAt = 4500 * time.Microsecond // connections are opened, and names looked up
	sendAt    = 5450 * time.Microsecond // bytes are sent, and connections closed
	lastSend  = 5800 * time.Microsecond // any that are left wait for the next turn
	Length    = 6 * time.Millisecond

	// Quota is the most bytes that a lane sends in a turn, and the most that it receives.
	Quota = 256 << 10
	// Connects is the most connections that a lane opens in a turn, lookups of names included.
	Connects = 8

	// usable is what a turn counts for against a time limit: less than a task can compute in it.
	usable = 3 * time.Millisecond
	// spare turns are added to each limit, for the first request's rounding up to turns.
	spare = 8
)

func turnsIn(limit time.Duration) int64 { return int64((limit+usable-1)/usable) + spare }

// Stretch returns how long a step with this time limit may take, among so many lanes.
func Stretch(limit time.Duration, lanes int) time.Duration {
	return time.Duration(turnsIn(limit)+1) * time.Duration(lanes) * Length
}

// A Table is the timetable of one call or batch.
type Table struct {
	began   time.Time
	lanes   []*lane
	batch   bool
	drivers sync.WaitGroup
	closed  atomic.Bool

	mu    sync.Mutex
	later []func()
}

// Start begins a timetable. newClock, which may be nil, gives each lane its clock.
func Start(lanes int, batch bool, newClock func() Clock) *Table {
	t := &Table{batch: batch}
	var clocks []Clock
	for i := range lanes {
		var clock Clock = plain{}
		if newClock != nil {
			clock = newClock()
		}
		t.lanes, clocks = append(t.lanes, newLane(t, i)), append(clocks, clock)
	}
	t.began = time.Now().Add(2 * early) // in time for the first lane's steps to ask for their turn
	for i, l := range t.lanes {
		t.drivers.Go(func() { l.drive(clocks[i]) })
	}
	return t
}

// Close follows the last step of every lane. It waits for their connections to be
// closed, each in its own turn, and then does the clean-up that was put off.
func (t *Table) Close() {
	for _, l := range t.lanes {
		l.change(func() { l.ending = true })
	}
	t.drivers.Wait()
	t.mu.Lock()
	t.closed.Store(true)
	t.mu.Unlock()
	for _, f := range t.later {
		f()
	}
}

// A Seat is one step's place in its lane. A nil Seat has no timetable, and never waits.
type Seat struct {
	lane           *lane
	full, lastFull int64 // under the lane's lock
}

// Seat returns a new place in a lane.
func (t *Table) Seat(lane int) *Seat { return &Seat{lane: t.lanes[lane], lastFull: -1} }

type seatKey struct{}

// With returns a context for the work of s's step.
func With(ctx context.Context, s *Seat) context.Context { return context.WithValue(ctx, seatKey{}, s) }

// From returns the Seat whose timetable the work of ctx must keep to, or nil.
func From(ctx context.Context) *Seat {
	if s, _ := ctx.Value(seatKey{}).(*Seat); s != nil && !s.lane.table.closed.Load() {
		return s
	}
	return nil
}

// Await returns when the lane may compute, or ctx ends. Long work on the host calls it now and then.
func (s *Seat) Await(ctx context.Context) {
	if s != nil {
		s.lane.await(ctx)
	}
}

// Connect returns at the lane's next point for opening a connection or looking up a name.
func (s *Seat) Connect(ctx context.Context) error {
	l, d := s.lane, dial{ctx, s, make(chan struct{})}
	l.change(func() {
		if l.ended {
			close(d.allowed)
		} else {
			l.dials = append(l.dials, d)
		}
	})
	select {
	case <-d.allowed:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// Now returns the start of the lane's latest turn, which does not show how fast it has computed since.
func (s *Seat) Now() time.Time {
	if s == nil {
		return time.Now()
	}
	s.lane.mu.Lock()
	defer s.lane.mu.Unlock()
	return s.lane.start
}

// Limit returns a context that ends once the step has had its time, with the cause
// context.DeadlineExceeded. Only its lane's turns count, and it ends only between them.
func (s *Seat) Limit(ctx context.Context, d time.Duration) (context.Context, context.CancelFunc) {
	if s == nil {
		return context.WithTimeout(ctx, d)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	l, lim := s.lane, &limit{turnsIn(d), cancel}
	l.change(func() { l.limits = append(l.limits, lim) })
	return ctx, func() {
		l.change(func() { l.limits = without(l.limits, lim) })
		cancel(nil)
	}
}

// Later does clean-up that another lane could sense, such as freeing memory: at the
// end of a call, or in a batch, which cannot wait so long, in the lane's own turn.
func (s *Seat) Later(cleanUp func()) {
	if s == nil || !s.lane.table.postpone(cleanUp) {
		s.Await(context.Background())
		cleanUp()
	}
}

func (t *Table) postpone(f func()) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.batch || t.closed.Load() {
		return false
	}
	t.later = append(t.later, f)
	return true
}

// FullTurns counts the turns in which the step was still computing when it had to
// stop, or left bytes undecoded or unsent, or connections unopened. In those its own speed can show.
func (s *Seat) FullTurns() int64 {
	if s == nil {
		return 0
	}
	s.lane.mu.Lock()
	defer s.lane.mu.Unlock()
	return s.full
}

func (s *Seat) fill() {
	if s.lastFull != s.lane.turn {
		s.full, s.lastFull = s.full+1, s.lane.turn
	}
}

func without[T comparable](all []T, one T) []T {
	return slices.DeleteFunc(all, func(other T) bool { return other == one })
}
