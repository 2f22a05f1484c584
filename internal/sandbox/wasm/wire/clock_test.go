package wire

import (
	"bytes"
	"testing"
	"time"
)

var epoch = time.Unix(1e9, 0)

// coarseWith returns a clock whose host wakes it in turns at these times, and what it asks of that host.
func coarseWith(t *testing.T, turns ...time.Duration) (*Clock, *bytes.Buffer) {
	var replies, asked bytes.Buffer
	for _, turn := range turns {
		if err := NewConn(nil, &replies).Send(Frame{Kind: Reply, B: epoch.Add(turn).UnixNano()}); err != nil {
			t.Fatal(err)
		}
	}
	return Coarse(NewConn(&replies, &asked), Frame{Kind: Turns, A: epoch.UnixNano()}), &asked
}

func TestACoarseClockMovesByTicksAndTurnsAndNeverBack(t *testing.T) {
	c, _ := coarseWith(t)
	for i, step := range []struct{ heard, want time.Duration }{
		{0, tick}, {-time.Hour, 2 * tick}, {tick, 3 * tick}, {time.Second, time.Second + tick}, {time.Second, time.Second + 2*tick},
	} {
		if c.Hear(Frame{B: epoch.Add(step.heard).UnixNano()}); c.Now().Sub(epoch) != step.want {
			t.Errorf("reading %d is %v, want %v", i, c.now.Sub(epoch), step.want)
		}
	}
}

func TestShortSleepsShareATurn(t *testing.T) {
	c, asked := coarseWith(t, time.Second)
	for range 3 {
		if err := c.Sleep(nap / 3); err != nil || asked.Len() > 0 {
			t.Fatalf("it waited for a turn: %v", err)
		}
	}
	if err := c.Sleep(1); err != nil || c.now.Sub(epoch) != time.Second {
		t.Errorf("it woke at %v: %v", c.now.Sub(epoch), err)
	}
}

func TestASleepOutlastsAnEarlyWaking(t *testing.T) {
	c, _ := coarseWith(t, time.Second, time.Minute-nap)
	if err := c.Sleep(time.Minute); err != nil || c.now.Sub(epoch) != time.Minute {
		t.Errorf("it woke at %v: %v", c.now.Sub(epoch), err)
	}
	if err := c.Sleep(time.Second); err == nil {
		t.Error("it slept with no host")
	}
}

func TestTheZeroClockIsReal(t *testing.T) {
	var c Clock
	began := time.Now()
	c.Hear(Frame{B: began.Add(time.Hour).UnixNano()})
	if err := c.Sleep(time.Millisecond); err != nil || c.IsCoarse() || c.Now().Sub(began) < time.Millisecond || c.Now().After(time.Now()) {
		t.Errorf("it reads %v after %v: %v", c.Now(), began, err)
	}
}
