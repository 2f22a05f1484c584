package wire

import "time"

const (
	// tick is what each reading adds to a coarse clock, so that a task that watches it sees it move.
	tick = time.Microsecond
	// nap is how far a coarse clock moves on by itself, for sleeps too short to wait a turn for.
	nap = 3 * time.Millisecond
)

// A Clock is the time as one call's task sees it. The zero Clock is the real one.
//
// A task that takes turns has a coarse one: the time of the turn in which it last
// woke, plus a tick for each reading. So it cannot measure its own speed.
type Clock struct {
	conn      *Conn // set if it is coarse
	woke, now time.Time
}

// Coarse returns the clock for the call that follows a Turns frame.
func Coarse(conn *Conn, turns Frame) *Clock {
	return &Clock{conn, time.Unix(0, turns.A), time.Unix(0, turns.A)}
}

// IsCoarse reports whether the call takes turns.
func (c *Clock) IsCoarse() bool { return c.conn != nil }

// Now returns the time.
func (c *Clock) Now() time.Time {
	if !c.IsCoarse() {
		return time.Now()
	}
	c.now = c.now.Add(tick)
	return c.now
}

// Hear takes the time from the host's Reply to an HTTP operation, if it has one.
func (c *Clock) Hear(reply Frame) {
	if turn := time.Unix(0, reply.B); c.IsCoarse() && turn.After(c.woke) {
		if c.woke = turn; turn.After(c.now) {
			c.now = turn
		}
	}
}

// Sleep returns once d has passed. An error means that the wire broke.
func (c *Clock) Sleep(d time.Duration) error {
	if !c.IsCoarse() {
		time.Sleep(d)
		return nil
	}
	due := c.now.Add(d)
	for c.now.Before(due) && due.Sub(c.woke) > nap {
		if err := c.conn.Send(PackHTTP(OpWait, uint32(min(due.Sub(c.woke)-nap+time.Millisecond, time.Hour).Milliseconds()), nil)); err != nil {
			return err
		}
		reply, err := c.conn.Receive()
		if err != nil {
			return err
		}
		c.Hear(reply)
	}
	if due.After(c.now) {
		c.now = due
	}
	return nil
}
