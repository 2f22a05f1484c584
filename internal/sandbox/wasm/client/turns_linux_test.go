package client

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/turns"
)

// cpuTime is what all of a process's threads have used.
func cpuTime(e *executor) time.Duration {
	var used unix.Timespec
	_ = unix.ClockGettime(int32(^e.cmd.Process.Pid<<3|2), &used) // 0 once it is gone
	return time.Duration(used.Nano())
}

func stopped(e *executor) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", e.cmd.Process.Pid))
	for _, path := range threads {
		if stat, _ := os.ReadFile(path); !bytes.Contains(stat, []byte(") T ")) {
			return false
		}
	}
	return len(threads) > 0
}

// staysStopped waits for every thread to stop, and then reports whether none runs.
func staysStopped(e *executor) bool {
	for last, giveUp := time.Duration(-1), time.Now().Add(time.Minute); !stopped(e) || cpuTime(e) != last; time.Sleep(time.Millisecond) {
		if last = cpuTime(e); time.Now().After(giveUp) {
			return false
		}
	}
	before := cpuTime(e)
	time.Sleep(2 * turns.Length)
	return stopped(e) && before > 0 && cpuTime(e) == before
}

// A heldClock lets a test hold its lane up: between its turns, and before the end of each.
type heldClock struct {
	turns.Clock
	between func()
	during  func(length time.Duration)
	start   time.Time // of the turn, until its end
}

func (c *heldClock) At(moment time.Time) {
	c.between()
	c.Clock.At(moment)
	c.start = moment
}

func (c *heldClock) Before(moment time.Time) {
	if !c.start.IsZero() {
		c.during(moment.Sub(c.start))
		c.start = time.Time{}
	}
	c.Clock.Before(moment)
}

func TestAPausedTaskIsReallyStopped(t *testing.T) {
	pools := map[string]*Pool{"random bytes": warm(t, `(module
		(import "wasi_snapshot_preview1" "random_get" (func $random (param i32 i32) (result i32)))
		(memory (export "memory") 512)
		(func (export "_start") (loop (drop (call $random (i32.const 0) (i32.const 0x2000000))) (br 0))))`),
		"a log": warm(t, wat("", `(call $flood (i32.const 2))`)),
	}
	for what, body := range map[string]string{
		"a loop":      "",
		"the clock":   `(drop (call $now))`,
		"memory.grow": `(drop (memory.grow (i32.const 1))) (memory.fill (i32.const 4096) (i32.const 1) (i32.const 4096))`,
	} {
		for kind, p := range clocked(t, `(loop `+body+` (br 0))`) {
			pools[what+" in a "+kind] = p
		}
	}
	for what, p := range pools {
		e, checks := p.idle[0], 0
		ctx, cancel := context.WithCancel(t.Context())
		last := cpuTime(e)
		between := func() {
			if ctx.Err() != nil || cpuTime(e) < last+turns.Length { // it must also be resumed, each time
				return
			}
			if checks++; !staysStopped(e) {
				t.Errorf("%s: it runs between its turns", what)
			}
			if last = cpuTime(e); checks == 2 || t.Failed() {
				cancel()
			}
		}
		table := turns.Start(2, false, func() turns.Clock {
			return &heldClock{Clock: turns.Exact(), between: between, during: func(time.Duration) {}}
		})
		if err := inTurns(ctx, p, table, time.Minute); fault.CauseOf(err) != fault.Cancelled || !staysStopped(e) {
			t.Errorf("%s: once cut short, it is not left stopped: %v", what, err)
		}
		table.Close()
		cancel()
		<-e.exited
	}
}

// On a busy machine, each turn is held open until the task has had the processor for that long.
// With so many lanes, a limit that ran by the wall clock would be far too short.
func TestComputingFitsItsLimitWithTurns(t *testing.T) {
	for kind, p := range clocked(t, repeat(5e7, `(i32.store (i32.const 4096) (local.get $n))`)) {
		e := p.idle[0]
		before := cpuTime(e)
		want42(t, p)
		alone := cpuTime(e) - before
		var done atomic.Bool
		during := func(length time.Duration) {
			giveUp := time.Now().Add(time.Second)
			for enough := cpuTime(e) + length; cpuTime(e) < enough && !done.Load() && time.Now().Before(giveUp); {
				time.Sleep(100 * time.Microsecond)
			}
		}
		table := turns.Start(12, false, func() turns.Clock { return &heldClock{Clock: turns.Exact(), between: func() {}, during: during} })
		err := inTurns(t.Context(), p, table, 2*alone) // processor time varies too
		done.Store(true)
		if table.Close(); err != nil {
			t.Errorf("%s, which takes %v alone: %v", kind, alone, err)
		}
	}
}
