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

	mu         sync.Mutex
	changed    sync.Cond
	turn       int64     // counts its turns
	start      time.Time // of the latest
	running    point
	connecting point
	limits     []*limit
	actors     []*Actor
	conns      []*conn
	ending     bool // its steps are done
	ended      bool
}

// A point is a part of the turn that work waits for.
type point struct {
	open    bool
	waiting chan struct{} // nil if nothing is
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

func (l *lane) await(ctx context.Context, p *point) {
	var reached chan struct{}
	l.change(func() {
		if !p.open && !l.ended {
			if p.waiting == nil {
				p.waiting = make(chan struct{})
			}
			reached = p.waiting
		}
	})
	if reached != nil {
		select {
		case <-reached:
		case <-ctx.Done():
		}
	}
}

func (p *point) reach() {
	if p.waiting != nil {
		close(p.waiting)
		p.waiting = nil
	}
}

// awaitWork sleeps through the turns in which the lane has nothing to do. It reports false at the lane's end.
func (l *lane) awaitWork() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for len(l.limits)+len(l.actors)+len(l.conns) == 0 && l.running.waiting == nil && l.connecting.waiting == nil {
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
		if clock.At(start); l.receive() {
			clock.Before(start.Add(runAt + early))
		}
		l.change(func() { l.run(start) })

		clock.Before(start.Add(pauseAt + early))
		l.change(l.pause)

		if clock.Before(start.Add(connectAt)); l.has(func() bool { return l.connecting.waiting != nil }) {
			clock.At(start.Add(connectAt))
			l.change(l.connecting.reach)
		}
		if clock.Before(start.Add(sendAt)); l.has(func() bool { return slices.ContainsFunc(l.conns, (*conn).pending) }) {
			clock.At(start.Add(sendAt))
			l.change(func() { l.send(time.Now().Add(lastSend - sendAt)) })
		}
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
	l.running.open = true
	l.running.reach()
	for _, a := range l.actors {
		a.run()
	}
}

func (l *lane) pause() {
	l.running.open = false
	for _, a := range l.actors {
		a.pause()
	}
}

// receive reads up to the quota, and reports whether anything came.
func (l *lane) receive() (came bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	left := Quota
	for _, c := range l.conns {
		n, ended := c.receive(left)
		left, came = left-n, came || n > 0 || ended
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
	if len(l.conns) > 1 { // so that a busy connection does not starve the others
		l.conns = append(l.conns[1:], l.conns[0])
	}
}
