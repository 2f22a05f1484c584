package turns

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

const round = 3 * Length

// A rig is a timetable of three lanes, on a false clock, and a seat in the second.
type rig struct {
	*testing.T
	*Seat
	table *Table
	first time.Time // the start of the seat's first turn
}

func in(t *testing.T, batch bool, test func(r rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		table := Start(3, batch, nil)
		test(rig{t, table.Seat(1), table, table.began.Add(Length)})
		if !table.closed.Load() {
			table.Close()
		}
	})
}

func (r rig) now() time.Duration { return time.Since(r.first) }

// until returns once all that happens up to a moment has happened.
func (r rig) until(d time.Duration) {
	time.Sleep(d - r.now())
	synctest.Wait()
}

func (r rig) equal(got, want any) {
	r.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		r.Errorf("at %v: got %v, want %v", r.now(), got, want)
	}
}

// A spy is a Task that notes what is done to it.
type spy struct {
	mu   sync.Mutex
	did  []string
	news bool
}

func (s *spy) note(what string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.did = append(s.did, what)
}

func (s *spy) take() (did []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	did, s.did = s.did, nil
	return did
}

func (s *spy) swapNews(news bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	news, s.news = s.news, news
	return news
}

func (s *spy) Pause()        { s.note("pause") }
func (s *spy) Resume()       { s.note("resume") }
func (s *spy) Commit()       { s.note("commit") }
func (s *spy) Refresh() bool { return s.swapNews(false) }

func TestALaneHasOnlyItsOwnTurnsThoughOthersAreIdle(t *testing.T) {
	for asked, want := range map[time.Duration]time.Duration{
		-Length: runAt, -1: runAt, pauseAt: round + runAt, Length: round + runAt, 100*round + Length: 101*round + runAt,
	} {
		in(t, false, func(r rig) {
			r.until(asked)
			r.Await(r.Context())
			r.equal(r.now() <= want && r.now() >= want-runAt, true)
			r.equal(r.Now().Sub(r.first), want-runAt)
			at := r.now()
			r.Await(r.Context())
			r.equal(r.now(), at)
		})
	}
}

func TestConnectionsOpenAtOnePointAndOnlySoMany(t *testing.T) {
	in(t, false, func(r rig) {
		gone, cancel := context.WithCancel(r.Context())
		cancel()
		r.equal(r.Connect(gone), context.Canceled)
		opened := make(chan time.Duration)
		for range Connects + 1 {
			go func() {
				r.equal(r.Connect(r.Context()), nil)
				opened <- r.now()
			}()
		}
		for range Connects {
			r.equal(<-opened, connectAt)
		}
		r.equal(<-opened, round+connectAt)
		r.equal(r.FullTurns(), 1)
	})
}

func TestATaskThatIsStillComputingIsPaused(t *testing.T) {
	in(t, false, func(r rig) {
		task := new(spy)
		a, clock := r.Attach(r.Context(), task)
		r.equal(clock.Sub(r.first), time.Duration(0))
		r.until(pauseAt - 1)
		r.equal(task.take(), "[]")
		r.until(pauseAt)
		r.equal(task.take(), "[pause commit]")
		r.until(round - 1)
		r.equal(task.take(), "[]")
		r.until(round + runAt)
		r.equal(task.take(), "[resume]")
		r.until(round + pauseAt)
		a.Detach()
		r.equal(task.take(), "[pause commit resume]")
		r.equal([]int64{r.FullTurns(), r.table.Seat(1).FullTurns()}, "[2 0]")
	})
}

func TestATaskThatIsCutShortStaysPaused(t *testing.T) {
	for _, at := range []time.Duration{pauseAt - 1, Length} {
		in(t, false, func(r rig) {
			task := new(spy)
			ctx, cancel := context.WithCancel(r.Context())
			a, _ := r.Attach(ctx, task)
			r.until(at)
			cancel()
			a.Sleep(time.Hour)
			r.until(2 * round)
			a.Detach()
			if did := task.take(); slices.Contains(did, "resume") || did[len(did)-1] != "pause" {
				r.Errorf("got %v", did)
			}
		})
	}
}

func TestATaskWakesOnlyAtTheStartOfATurn(t *testing.T) {
	in(t, false, func(r rig) {
		task := new(spy)
		a, _ := r.Attach(r.Context(), task)
		defer a.Detach()
		r.equal(a.Sleep(0).Sub(r.first), round)
		r.until(round + pauseAt - 1) // its own speed does not move the next
		r.equal(a.Sleep(2*round).Sub(r.first), 3*round)
		r.equal(a.Sleep(round+1).Sub(r.first), 5*round)
		task.swapNews(true)
		r.equal(a.Sleep(time.Hour).Sub(r.first), 6*round)
		r.equal([]any{task.take(), r.FullTurns()}, "[[commit commit commit commit] 0]")

		task.swapNews(true) // what comes while it computes is not lost
		r.until(8*round + runAt)
		r.equal(a.Sleep(time.Hour).Sub(r.first), 8*round)
	})
}

func TestALimitCountsOnlyTheLanesTurnsAndEndsBetweenThem(t *testing.T) {
	for _, limit := range []time.Duration{1, usable, time.Second, 10 * time.Second} {
		in(t, false, func(r rig) {
			r.Await(r.Context())
			began := time.Now()
			ctx, cancel := r.Limit(r.Context(), limit)
			defer cancel()
			<-ctx.Done()
			computed := r.now() / round * (pauseAt - runAt)
			if !errors.Is(context.Cause(ctx), context.DeadlineExceeded) || r.now()%round > runAt || computed < limit || time.Since(began) > Stretch(limit, 3) {
				r.Errorf("a limit of %v ended at %v, after %v of computing: %v", limit, r.now(), computed, context.Cause(ctx))
			}
		})
	}
}

func TestCleanUpWaits(t *testing.T) {
	in(t, false, func(r rig) {
		done := 0
		r.Later(func() { done++ })
		r.until(10 * round)
		r.equal(done, 0)
		r.table.Close()
		r.equal(done, 1)
		r.Later(func() { done++ })
		r.equal([]any{done, From(With(r.Context(), r.Seat)) == nil, r.Connect(r.Context())}, "[2 true <nil>]")
	})
	in(t, true, func(r rig) {
		turn := time.Duration(-1)
		r.until(Length)
		r.Later(func() { turn = r.now() / Length })
		r.equal(int(turn), 3)
	})
}

func TestANilSeatNeverWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, done, s := time.Now(), false, From(t.Context())
		s.Await(t.Context())
		s.Later(func() { done = true })
		ctx, cancel := s.Limit(t.Context(), time.Second)
		defer cancel()
		if <-ctx.Done(); !done || s.Now().Sub(start) != time.Second || s.FullTurns() != 0 {
			t.Errorf("done is %v after %v", done, time.Since(start))
		}
	})
}

func TestARealClockIsNeverEarly(t *testing.T) {
	for _, clock := range []Clock{Exact(), coarse{}} {
		for _, d := range []time.Duration{-time.Second, early / 2, Length} {
			moment := time.Now().Add(d)
			clock.Before(moment)
			before := time.Until(moment)
			if clock.At(moment); before > early || time.Until(moment) > 0 {
				t.Errorf("%T woke %v before a moment that was %v away", clock, before, d)
			}
		}
		clock.Close()
	}
}
