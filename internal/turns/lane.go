package turns

import (
	"context"
	"slices"
	"sync"
	"time"
)

// A lane is driven by one goroutine, which shares nothing with any other lane but the clock.
type lane struct {
	table *Table
	index int

	mu       sync.Mutex
	changed  sync.Cond
	turn     int64         // counts its turns
	start    time.Time     // of the latest
	decodeBy time.Time     // after this, what was received waits for the next turn
	running  bool          // it may compute now
	waiting  chan struct{} // closed when it next may; nil if nothing waits for that
	dials    []dial
	limits   []*limit
	actors   []*Actor
	conns    []*conn
	ending   bool // its steps are done
	ended    bool
}

// A dial waits to open a connection, or to look up a name.
type dial struct {
	ctx     context.Context
	seat    *Seat
	allowed chan struct{}
}

type limit struct {
	turns  int64
	expire context.CancelCauseFunc
}

func newLane(t *Table, index int) *lane {
	l := &lane{table: t, index: index}
	l.changed.L = &l.mu
	return l
}

// change does f under the lock, and has the driver look again.
func (l *lane) change(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
	l.changed.Signal()
}

func (l *lane) has(f func() bool) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return f()
}

func (l *lane) await(ctx context.Context) {
	var reached chan struct{}
	l.change(func() {
		if !l.running && !l.ended {
			if l.waiting == nil {
				l.waiting = make(chan struct{})
			}
			reached = l.waiting
		}
	})
	if reached != nil {
		select {
		case <-reached:
		case <-ctx.Done():
		}
	}
}

// awaitWork sleeps through the turns in which the lane has nothing to do. It reports false at the lane's end.
func (l *lane) awaitWork() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.limits)+len(l.actors)+len(l.conns)+len(l.dials) == 0 && l.waiting == nil {
		if l.ended = l.ending; l.ended {
			return false
		}
		l.changed.Wait()
	}
	return true
}

// next returns the start of the lane's first turn from now on.
func (l *lane) next(now time.Time) time.Time {
	first, round := l.table.began.Add(time.Duration(l.index)*Length), time.Duration(len(l.table.lanes))*Length
	return first.Add((max(now.Sub(first), 0) + round - 1) / round * round)
}

// drive takes the lane's turns. Whatever a service can date is done exactly on time.
func (l *lane) drive(clock Clock) {
	defer clock.Close()
	for l.awaitWork() {
		start := l.next(time.Now())
		clock.Before(start)
		clock.At(start)
		came := l.receive()
		if came {
			clock.Before(start.Add(runAt + early))
		}
		l.change(func() { l.run(start) })

		clock.Before(start.Add(pauseAt + early))
		if l.change(l.pause); !came && l.has(l.onlyWaits) {
			continue // most turns are such, and their wakes would cost more than the tasks do
		}

		if clock.Before(start.Add(connectAt)); l.has(func() bool { return len(l.dials) > 0 }) {
			clock.At(start.Add(connectAt))
			l.change(l.connect)
		}
		clock.Before(start.Add(sendAt))
		clock.At(start.Add(sendAt)) // even with nothing to send yet, since a request may be nearly ready
		l.change(func() { l.send(time.Now().Add(lastSend - sendAt)) })
	}
}

// run ends the limits that are used up, and then lets the lane compute.
func (l *lane) run(start time.Time) {
	l.turn, l.start = l.turn+1, start
	for _, lim := range l.limits {
		if lim.turns--; lim.turns < 0 {
			lim.expire(context.DeadlineExceeded)
		}
	}
	for _, c := range l.conns {
		if c.fresh && len(c.in) > 0 { // so how much the task sees depends on the host's speed
			c.seat.fill()
		}
	}
	if l.running = true; l.waiting != nil {
		close(l.waiting)
		l.waiting = nil
	}
	for _, a := range l.actors {
		a.run()
	}
}

// onlyWaits reports whether the lane's tasks have slept through this turn, and it has nothing to open, send or close.
func (l *lane) onlyWaits() bool {
	return len(l.actors) > 0 && len(l.dials) == 0 &&
		!slices.ContainsFunc(l.actors, func(a *Actor) bool { return a.wake == nil || a.woke.Equal(l.start) }) &&
		!slices.ContainsFunc(l.conns, func(c *conn) bool { return len(c.out) > 0 || c.closed })
}

func (l *lane) pause() {
	l.running = false
	for _, a := range l.actors {
		a.pause()
	}
}

// connect lets the first few dials go ahead.
func (l *lane) connect() {
	left := Connects
	l.dials = slices.DeleteFunc(l.dials, func(d dial) (gone bool) {
		switch {
		case d.ctx.Err() != nil:
		case left == 0:
			d.seat.fill()
			return false
		default:
			left--
			close(d.allowed)
		}
		return true
	})
}

// receive reads up to the quota, and reports whether there is anything new to decode.
func (l *lane) receive() (came bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	left := Quota
	l.decodeBy = time.Now().Add(pauseAt)
	for _, c := range l.conns {
		left -= c.receive(left)
		came = came || c.fresh
	}
	if len(l.conns) > 1 { // so that a busy connection does not starve the others
		l.conns = append(l.conns[1:], l.conns[0])
	}
	return came
}

// send writes up to the quota, until it is too late.
func (l *lane) send(last time.Time) {
	left := Quota
	l.conns = slices.DeleteFunc(l.conns, func(c *conn) (gone bool) {
		if time.Now().Before(last) {
			left -= c.send(left)
			if c.closed {
				_ = c.Conn.Close() // its user has left, and can be told nothing
				return true
			}
		}
		if len(c.out) > 0 {
			c.seat.fill()
		}
		return false
	})
}
