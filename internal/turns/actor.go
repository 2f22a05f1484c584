package turns

import (
	"context"
	"time"
)

// A Task is running code, as its lane controls it. The methods must not block.
type Task interface {
	// Pause stops it wherever it is, and Resume lets it go on.
	Pause()
	Resume()
	// Refresh shows it what has arrived since the last turn, and reports whether anything has.
	Refresh() bool
	// Commit acts on all that it has asked for in this turn.
	Commit()
}

// An Actor is a Task on the timetable. It sees the world change only at the start of
// a turn, and changes it only once it waits or is paused, so that nothing can race with it.
type Actor struct {
	ctx  context.Context
	seat *Seat
	task Task

	// Under the lane's lock.
	paused, news bool
	woke, due    time.Time
	wake         chan struct{} // set while it sleeps
}

// Attach puts a task that is about to compute on the timetable, until Detach or the
// end of ctx. It returns the time of the turn, which is the task's clock.
func (s *Seat) Attach(ctx context.Context, task Task) (*Actor, time.Time) {
	s.Await(ctx)
	l, a := s.lane, &Actor{ctx: ctx, seat: s, task: task}
	l.change(func() {
		if l.actors, a.woke = append(l.actors, a), l.start; !l.running {
			a.pause()
		}
	})
	return a, a.woke
}

// Detach follows the task's end. If ctx has ended, it leaves the task paused for good.
func (a *Actor) Detach() {
	l := a.seat.lane
	l.change(func() {
		l.actors = without(l.actors, a)
		if a.resume(); a.ctx.Err() != nil {
			a.task.Pause()
		}
	})
}

// Sleep is for a task that is blocked until d has passed on its clock, or anything
// has arrived. It returns the time of the turn in which the task wakes.
func (a *Actor) Sleep(d time.Duration) time.Time {
	l := a.seat.lane
	wake := make(chan struct{})
	l.change(func() {
		a.task.Commit()
		if a.wake, a.due = wake, a.woke.Add(d); a.news && l.running {
			a.rouse()
		}
	})
	select {
	case <-wake:
		return a.woke
	case <-a.ctx.Done():
		return time.Time{}
	}
}

func (a *Actor) rouse() {
	a.news, a.woke = false, a.seat.lane.start
	close(a.wake)
	a.wake = nil
}

func (a *Actor) resume() {
	if a.paused && a.ctx.Err() == nil {
		a.paused = false
		a.task.Resume()
	}
}

func (a *Actor) run() {
	a.resume()
	if a.news = a.task.Refresh() || a.news; a.wake != nil && (a.news || !a.seat.lane.start.Before(a.due)) {
		a.rouse()
	}
}

func (a *Actor) pause() {
	if a.wake == nil {
		a.paused = true
		a.task.Pause()
		a.task.Commit()
		a.seat.fill()
	}
}
